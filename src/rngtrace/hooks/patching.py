"""Replace attributes, and put them back."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from rngtrace.hooks import internals
from rngtrace.hooks.internals import MISSING
from rngtrace.record.speedups import speedups
from rngtrace.stdlib import functools


def like(original: Any, wrapper: Any) -> Any:
    """Give `wrapper` the name, docstring and signature of `original`."""
    functools.update_wrapper(wrapper, original)
    wrapper._torchdynamo_disable = True  # torch.compile would not have looked inside the original either
    return wrapper


class _Twin(functools.partial):  # type: ignore[type-arg]
    """A traced function that is equal to the untraced one, because numba looks functions up by equality."""

    original: Any

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.original == other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __reduce__(self) -> Any:
        return self.original.__reduce__()


class StandIn:
    """For a built-in function. Like one, it does not bind when a class keeps it, and it pickles by its name."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        like(original, self)
        # `__call__` is looked up on the class, and a partial adds no frame.
        self._call, self._original = functools.partial(replacement), original

    __call__ = property(operator.attrgetter("_call"))

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return self._original.__hash__()  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> Any:
        return self._original.__name__


class Patches:
    """The changes made to one library."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self.settings: Callable[[], None] | None = None  # records the library's settings when a trace ends
        self.for_results: list[Callable[[], object]] = []

    def once_results_count(self, patch: Callable[[], object]) -> None:
        """For what only `check` needs, so that plain tracing neither pays for it nor shows it."""
        self.for_results.append(patch)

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
        self.replace(owner, name, lambda original: like(original, make(original)))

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
        self.wrap(cls, name, make)
        self.set_slot(cls, name, internals.slot_that_looks_up(name))

    def wrap_everywhere(self, makers: Mapping[Any, Callable[[Any], Any]], classes: Iterable[type] = ()) -> None:
        """Wrap functions under every name that a module, or one of `classes`, has for them."""
        pairs = [(original, make(original)) for original, make in makers.items()]
        pairs = [(old, like(old, new) if type(old) is FunctionType else StandIn(old, new)) for old, new in pairs]
        traced = {id(old): new for old, new in pairs}
        _substitute(traced, _modules())
        self.on_undo(lambda: _substitute({id(new): old for old, new in pairs}, _modules()))
        for cls in classes:
            for name, value in list(vars(cls).items()):
                if new := traced.get(id(value.__func__ if type(value) is staticmethod else value)):
                    self.add(cls, name, staticmethod(new))

    def _swap(self, owner: Any, name: str, value: Any, put: Callable[[Any, str, Any], None]) -> None:
        original = vars(owner).get(name, MISSING)
        put(owner, name, value)
        # What someone else has patched over ours stays; our wrapper below it then only passes calls on.
        self.on_undo(lambda: vars(owner).get(name) is value and put(owner, name, original))  # type: ignore[func-returns-value]

    def rebind(self, instance: object, homes: list[ModuleType], everywhere: bool) -> None:
        """Point names such as `random.random`, bound to `instance` before its class was patched, at the patches."""
        numba_came_first = "numba" in sys.modules
        traced: dict[int, Any] = {}
        untraced: dict[int, Any] = {}
        for value in [value for home in homes for value in vars(home).values()]:
            if (
                type(value) in (MethodType, BuiltinMethodType)
                and value.__self__ is instance
                and id(value) not in traced
            ):
                wrapper = getattr(type(instance), value.__name__, None)
                if wrapper is None or not hasattr(wrapper, "__wrapped__") or getattr(value, "__func__", 0) is wrapper:
                    continue
                bound: Any = MethodType(wrapper, instance)
                if numba_came_first:
                    bound = _Twin(wrapper, instance)
                    bound.original = value
                elif speedups.Hook and value.__qualname__ == "Random.random" and type(value) is BuiltinMethodType:
                    bound = speedups.bind_random(wrapper, value)
                traced[id(value)], untraced[id(bound)] = bound, value
        _substitute(traced, _modules() if everywhere else homes)

        def undo() -> None:
            # numba has since learnt the traced names, and would not know the others.
            if numba_came_first or "numba" not in sys.modules:
                _substitute(untraced, _modules())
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
