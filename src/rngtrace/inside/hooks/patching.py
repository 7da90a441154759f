"""Replace attributes, and put them back."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from rngtrace.inside.hooks import internals
from rngtrace.inside.hooks.internals import MISSING
from rngtrace.inside.hooks.stand_ins import StandIn, stand_in
from rngtrace.inside.hooks.stand_ins import like as like
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.speedups import speedups
from rngtrace.isolation import stdlib

_homes: dict[int, tuple[type, str]] = {}  # by the id of each Cython method that has been replaced


def _reduce_cython_function(function: Any) -> Any:
    """A method that was bound before a block no longer is what its name leads to, which pickle would refuse."""
    return (getattr, _homes[id(function)]) if id(function) in _homes else function.__reduce__()


class _RedirectedClassMethod:
    """A built-in class method, such as `datetime.now`, is a new function each time that it is looked up."""

    def __init__(self, original: Any, wrapper: Any) -> None:
        like(original, self)
        self._original, self._wrapper = original, wrapper
        self._functions: dict[int, Any] = {}  # by the id of the class, which each keeps alive

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        function = self._original.__get__(instance, owner)
        key = id(function.__self__)
        if key not in self._functions:
            internals.redirect(function, self._wrapper)
        return self._functions.setdefault(key, function)


class Patches:
    """The changes made to one library."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self.settings: Callable[[], None] | None = None  # records the library's settings when a trace ends
        self._waiting: list[tuple[Callable[[], object], Callable[[], object]]] = []

    def once(self, is_needed: Callable[[], object], patch: Callable[[], object]) -> None:
        """For what only a check or a rank needs, so that plain tracing neither pays for it nor shows it."""
        self._waiting.append((is_needed, patch))

    def once_results_count(self, patch: Callable[[], object]) -> None:
        self.once(lambda: recorder.context.results, patch)

    def catch_up(self) -> None:
        """Make the patches that have come to be needed."""
        for each in [each for each in self._waiting if each[0]()]:
            self._waiting.remove(each)
            each[1]()

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()

    def replace(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        """Replace `owner.name`, in a class or a module, by `make(original)`."""
        put: Callable[[Any, str, Any], None] = internals.set_attribute if isinstance(owner, type) else setattr
        self._swap(owner, name, make(vars(owner)[name]), put)

    def wrap(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        """Like `replace`, for a function."""
        original = vars(owner)[name]
        wrapper = like(original, make(original))
        is_cython_method = isinstance(owner, type) and type(original).__name__ == "cython_function_or_method"
        if is_cython_method:
            self._keep_picklable(original, owner, name)
        if type(wrapper) is FunctionType and (
            is_cython_method or type(original) in (FunctionType, MethodDescriptorType)
        ):
            wrapper = stand_in(original, wrapper)
        self.replace(owner, name, lambda _: wrapper)

    def _keep_picklable(self, function: Any, owner: type, name: str) -> None:
        _homes[id(function)] = owner, name
        self.on_undo(lambda: _homes.pop(id(function), None))
        if type(function) not in copyreg.dispatch_table:
            copyreg.pickle(type(function), _reduce_cython_function)
            self.on_undo(lambda: copyreg.dispatch_table.pop(type(function), None))

    def wrap_built_in_class_method(self, cls: type, name: str, make: Callable[[Any], Any]) -> None:
        self.replace(cls, name, lambda original: _RedirectedClassMethod(original, make(original)))

    def add(self, cls: type, name: str, value: Any) -> None:
        self._swap(cls, name, value, internals.set_attribute)

    def wrap_constructor(self, cls: type, make: Callable[[Any], Any]) -> None:
        original = cls.__init__  # type: ignore[misc]
        self._swap(cls, "__init__", like(original, make(original)), internals.set_special_method)
        self.set_slot(cls, internals.FAST_CONSTRUCTOR, None)

    def wrap_calls(self, cls: type, make: Callable[[Any], Any]) -> None:
        """Wrap the calls of a class's instances."""
        original = next(vars(base)["__call__"] for base in cls.__mro__ if "__call__" in vars(base))
        allowed = internals.allow_fast_calls(cls, False)
        self.on_undo(lambda: vars(cls).get("__call__") is original and internals.allow_fast_calls(cls, allowed))
        self._swap(cls, "__call__", like(original, make(original)), internals.set_special_method)

    def set_slot(self, cls: type, name: str, address: int | None) -> None:
        original = internals.swap_slot(cls, name, address)
        self.on_undo(lambda: internals.swap_slot(cls, name, original))

    def wrap_built_in_special(self, cls: type, name: str, make: Callable[[Any], Any]) -> None:
        self.replace(cls, name, lambda original: stand_in(original, make(original)))
        self.set_slot(cls, name, internals.slot_that_looks_up(name))

    def wrap_everywhere(self, makers: Mapping[Any, Callable[[Any], Any]]) -> None:
        """Wrap functions: a built-in one in place, and any other under every name that a module has for it."""
        pairs = []
        for function, make in makers.items():
            if isinstance(function, BuiltinFunctionType):
                untraced = internals.untraced_twin(function)
                _substitute({id(function): untraced}, [stdlib.os, stdlib.time])
                self.on_undo(internals.redirect(function, like(untraced, make(untraced))))
            else:
                pairs.append((function, stand_in(function, make(function))))
        if pairs:
            _substitute({id(old): new for old, new in pairs}, _modules())
            self.on_undo(lambda: _substitute({id(new): old for old, new in pairs}, _modules()))

    def _swap(self, owner: Any, name: str, value: Any, put: Callable[[Any, str, Any], None]) -> None:
        original = vars(owner).get(name, MISSING)
        put(owner, name, value)
        # What someone else has patched over ours stays; our wrapper below it then only passes calls on.
        self.on_undo(lambda: vars(owner).get(name) is value and put(owner, name, original))  # type: ignore[func-returns-value]

    def rebind(self, instance: object, homes: list[ModuleType], everywhere: bool) -> None:
        """Point names such as `random.random`, bound to `instance` before its class was patched, at the patches."""
        traced: dict[int, Any] = {}
        untraced: dict[int, Any] = {}
        for value in [value for home in homes for value in vars(home).values()]:
            if type(value) not in (MethodType, BuiltinFunctionType) or value.__self__ is not instance:
                continue
            method = getattr(type(instance), value.__name__, None)
            if id(value) in traced or not isinstance(method, StandIn) or getattr(value, "__func__", None) is method:
                continue
            bound = getattr(instance, value.__name__)
            # This one is not equal to the untraced one, so numba would not know it.
            if speedups.Hook and value.__qualname__ == "Random.random" and "numba" not in sys.modules:
                bound = speedups.bind_random(method, value) if type(value) is BuiltinFunctionType else bound
            traced[id(value)], untraced[id(bound)] = bound, value
        _substitute(traced, _modules() if everywhere else homes)

        def undo() -> None:
            # If numba came since, it has learnt the traced name, and would not know the other.
            kept = [id(new) for new in traced.values() if new != untraced[id(new)] and "numba" in sys.modules]
            _substitute({key: old for key, old in untraced.items() if key not in kept}, _modules())
            traced.clear()  # held until now, so that the ids in `untraced` stay theirs

        self.on_undo(undo)


def _modules() -> list[ModuleType]:
    return [module for module in list(sys.modules.values()) if issubclass(type(module), ModuleType)]


def _substitute(replacements: dict[int, Any], modules: list[ModuleType]) -> None:
    wanted = replacements.keys()
    for module in modules:
        namespace = object.__getattribute__(module, "__dict__")  # a lazy module must not be woken
        if not wanted.isdisjoint(map(id, list(namespace.values()))):
            for name, value in list(namespace.items()):
                if id(value) in wanted:
                    namespace[name] = replacements[id(value)]
