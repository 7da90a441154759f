"""Every trick that reaches into the interpreter's own structures.

numpy's and torch's generators are immutable C types. Subclasses or proxies would change types and pickles,
and miss generators that already exist, so the types are edited in place.
"""

from __future__ import annotations

from typing import Any

from rngtrace.stdlib import ctypes, gc

_WORD = ctypes.sizeof(ctypes.c_void_p)
_FLAGS_OFFSET = 21 * _WORD  # PyTypeObject.tp_flags
FAST_CONSTRUCTOR = "tp_vectorcall"  # the shortcut by which some classes are built without `__init__`
_SLOT_OFFSETS = {"__iter__": 27 * _WORD, "__init__": 37 * _WORD, FAST_CONSTRUCTOR: 50 * _WORD}  # in PyTypeObject
_IMMUTABLE, _FAST_CALLS = 1 << 8, 1 << 11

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
