"""Every trick that reaches into the interpreter's own structures.

numpy's and torch's generators are immutable C types. Subclasses or proxies would change types and pickles,
and miss generators that already exist, so the types are edited in place.
"""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType, MethodType
from typing import Any, TypeVar

from rngtrace.inside.record.speedups import speedups
from rngtrace.isolation.stdlib import ctypes, gc

_WORD = ctypes.sizeof(ctypes.c_void_p)
_FLAGS_OFFSET = 21 * _WORD  # PyTypeObject.tp_flags
FAST_CONSTRUCTOR = "tp_vectorcall"  # the shortcut by which some classes are built without `__init__`
_SLOT_OFFSETS = {"__iter__": 27 * _WORD, "__init__": 37 * _WORD, FAST_CONSTRUCTOR: 50 * _WORD}  # in PyTypeObject
_IMMUTABLE, _SUBCLASSABLE, _FAST_CALLS, _TAKES_ITS_INSTANCE = 1 << 8, 1 << 10, 1 << 11, 1 << 17
_METH_CLASS, _METH_COEXIST = 0x10, 0x40

C = TypeVar("C", bound=type)

MISSING: Any = object()


def _flags(cls: type) -> ctypes.c_ulong:
    """Reading is the self-test: nothing is written to a type that is not laid out as expected."""
    flags = ctypes.c_ulong.from_address(id(cls) + _FLAGS_OFFSET)
    if flags.value != cls.__flags__:
        raise RuntimeError("this interpreter lays out its types in an unknown way")
    return flags


def set_attribute(cls: type, name: str, value: Any) -> None:
    """Set or, given MISSING, delete an attribute of any class, without touching its C slots."""
    namespace = gc.get_referents(cls.__dict__)[0]
    if value is MISSING:
        del namespace[name]
    else:
        namespace[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


def set_special_method(cls: type, name: str, value: Any) -> None:
    """Like `set_attribute`, for a method such as `__init__` that the interpreter calls through a C slot."""
    flags = _flags(cls)
    immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        if value is MISSING:
            type.__delattr__(cls, name)
        else:
            type.__setattr__(cls, name, value)
    finally:
        flags.value |= immutable


def allow_fast_calls(cls: type, allowed: bool) -> bool:
    """Whether its instances are called by vectorcall, which passes `__call__` by. Returns what it was."""
    flags = _flags(cls)
    was = bool(flags.value & _FAST_CALLS)
    flags.value = flags.value & ~_FAST_CALLS | _FAST_CALLS * allowed
    return was


def slot_that_looks_up(name: str) -> int | None:
    """The C function by which the interpreter calls this special method if it is written in Python."""
    example = type("Example", (), {name: lambda self: None})
    _flags(example)
    return ctypes.c_void_p.from_address(id(example) + _SLOT_OFFSETS[name]).value


def swap_slot(cls: type, name: str, address: int | None) -> int | None:
    """Returns the old one. Since 3.12, `type.__setattr__` no longer reaches a built-in type's slots."""
    _flags(cls)
    pointer = ctypes.c_void_p.from_address(id(cls) + _SLOT_OFFSETS[name])
    previous, pointer.value = pointer.value, address
    return previous


def called_quickly(cls: C) -> C:
    """Give a subclass of a C type the vectorcall of its base, which it inherits only since Python 3.12."""
    _flags(cls).value |= _FAST_CALLS | _IMMUTABLE
    return cls


def called_like_a_method(cls: C) -> C:
    """Let `instance.name()` pass the instance to an object of this class, without binding it first."""
    _flags(cls).value |= _TAKES_ITS_INSTANCE
    return called_quickly(cls)


class _Definition(ctypes.Structure):
    """PyMethodDef."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int))


class _Function(ctypes.Structure):
    """PyCFunctionObject."""

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("references", "type", "definition", "self", "module", "weak", "vectorcall")
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
_add_reference = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_calling_types: dict[int, type] = {}  # by definition, for want of the C shortcut


def _fields(function: Any) -> _Function:
    """Reading is the self-test here too."""
    fields = _Function.from_address(id(function))
    if fields.type != id(type(function)) or fields.self != id(function.__self__):
        raise RuntimeError("this interpreter lays out its functions in an unknown way")
    return fields


def untraced_twin(function: Any) -> Any:
    """Return a second object for a built-in function. It runs the same C code, even if time-machine swaps that."""
    fields = _fields(function)
    return _new_function(fields.definition, fields.self, fields.module)


def _calling_type(definition: int) -> type:
    """A subclass of the type of built-in functions, whose instances call the wrapper of this definition."""
    if definition not in _calling_types:
        base, wrappers = BuiltinFunctionType, speedups.redirects
        is_class_method = _Definition.from_address(definition).flags & _METH_CLASS

        def find_wrapper(function: Any) -> Any:
            return MethodType(wrappers[definition], function.__self__) if is_class_method else wrappers[definition]

        namespace = {name: vars(base)[name] for name in ("__doc__", "__module__")}
        namespace |= {"__slots__": (), "__call__": property(find_wrapper), "__class__": property(lambda _: base)}
        _flags(base).value |= _SUBCLASSABLE
        try:
            _calling_types[definition] = type("builtin_function_or_method", (base,), namespace)
        finally:
            _flags(base).value &= ~_SUBCLASSABLE
    return _calling_types[definition]


def redirect(function: Any, wrapper: Callable[..., Any]) -> Callable[[], None]:
    """Send the calls of a built-in function to `wrapper`, and return what undoes that.

    The function stays the same object with the same C code. So it pickles as before, stays in `os.supports_fd`, and
    can be patched by time-machine, which swaps that code. The wrapper of a class method gets the class first.
    """
    fields = _fields(function)
    definition = _Definition.from_address(fields.definition)
    speedups.redirects[fields.definition] = wrapper
    before = fields.type, fields.vectorcall, definition.flags
    if speedups.call_redirected:
        fields.vectorcall = speedups.call_redirected
        # A warmed-up call site goes straight to the C code if it knows the flags. This one means nothing by now.
        definition.flags |= _METH_COEXIST
    else:  # ctypes can't pass an exception on from a callback, but a type's `__call__` can
        _add_reference(calling_type := _calling_type(fields.definition))
        _add_reference(function)  # Python 3.14 would reuse it for another function, and keep its type
        fields.type = id(calling_type)

    def undo(keep_alive: object = function) -> None:
        fields.type, fields.vectorcall, definition.flags = before

    return undo
