"""Objects that take the place of a method or a function, and look, compare and pickle like it.

pickle, cloudpickle, dill and joblib each treat a built-in method unlike one that is written in Python, and caches are
keyed by the bytes that they give. So a plain function won't do in the place of `random.Random.random`.
"""

from __future__ import annotations

import sys
from operator import getitem
from types import BuiltinMethodType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

from rngtrace.inside.hooks import internals
from rngtrace.inside.record.speedups import speedups
from rngtrace.isolation.stdlib import functools


def _is_built_in(method: object) -> bool:
    return type(method) in (MethodDescriptorType, WrapperDescriptorType)


def _is_found_by_name(function: Any) -> bool:
    """Whether pickle can refer to a function by its module and name."""
    found = sys.modules.get(getattr(function, "__module__", None) or "")
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function


def like(original: Any, wrapper: Any) -> Any:
    """Give `wrapper` the name, docstring and signature of `original`."""
    functools.update_wrapper(wrapper, original)
    wrapper._torchdynamo_disable = True  # torch.compile would not have looked inside the original either
    return wrapper


def _untraced(bound: Any) -> Any:
    method, (instance,) = (object.__getattribute__(bound, name) for name in ("func", "args"))
    return method.__wrapped__.__get__(instance)


@internals.called_quickly
class _BoundBuiltIn(speedups.Bound or functools.partial):  # type: ignore[misc]
    """Such as `rng.random`. Only its calls are traced; everything else is asked of the real one."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        untraced = _untraced(self)
        # `deepcopy` shares a built-in method, which it knows by its type, and does not copy its generator.
        if name == "__call__" or (name == "__deepcopy__" and type(untraced) is BuiltinMethodType):
            return object.__getattribute__(self, name)
        if name in ("func", "args", "keywords") and not speedups.Bound:  # `inspect` sees that it is a partial
            return object.__getattribute__(self, name)
        return getattr(untraced, name)

    def __eq__(self, other: object) -> bool:
        return bool(_untraced(self) == other)

    def __hash__(self) -> int:
        return hash(_untraced(self))

    def __repr__(self) -> str:
        return repr(_untraced(self))

    def __copy__(self, memo: object = None) -> _BoundBuiltIn:
        return self

    __deepcopy__ = __copy__


class StandIn:
    """For a method or a function. It is equal to the untraced one, because numba looks functions up by equality."""

    __slots__ = ()
    __wrapped__: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `inspect` and `mock` take it for. cloudpickle copies a function that it can't find by its name."""
        return type(self.__wrapped__ if _is_built_in(self.__wrapped__) or _is_found_by_name(self) else self)

    def __getattr__(self, name: str) -> Any:
        """Such as `__code__`, by whose names dill chooses the globals to pickle with a function that calls this one."""
        return getattr(vars(self).get("__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        """The program may still hold this one after its block has ended. It then travels as the untraced one."""
        if _is_built_in(self.__wrapped__):
            return self.__wrapped__.__reduce__()
        return self.__wrapped__.__qualname__ if _is_found_by_name(self) else (getitem, ([self.__wrapped__], 0))


@internals.called_like_a_method
class _InPython(StandIn, functools.partial):  # type: ignore[type-arg]
    """A partial adds no frame."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self._bind(self, instance)


def stand_in(original: Any, wrapper: Any) -> Any:
    """Return what to put in the place of `original` so that its calls go to `wrapper`."""
    made = like(original, _InPython(like(original, wrapper)))
    made._bind = _BoundBuiltIn if _is_built_in(original) else MethodType
    return made


if speedups.Hook:

    @internals.called_like_a_method
    class _Compiled(StandIn, speedups.Hook):  # type: ignore[misc]
        __slots__ = ()


def compiled_stand_in(original: Any, wrapper: Any, owner: type, digest: Any, selects: bool) -> Any:
    """Like `stand_in`, for a draw method whose settled call sites the C shortcut logs by itself."""
    bound_type = _BoundBuiltIn if _is_built_in(original) else None
    return like(original, _Compiled(original, like(original, wrapper), owner, digest, selects, bound_type))
