"""The wrappers that the adapters share. Each leaves its own frame out of the program's tracebacks."""

from __future__ import annotations

from collections.abc import Callable
from sys import _getframe
from typing import Any, TypeVar

from rngtrace.record.draws import Method, begin_draw, finish_draw
from rngtrace.record.imports import hide_frame
from rngtrace.record.recorder import recorder
from rngtrace.record.stacks import WRAPPERS

F = TypeVar("F", bound=Callable[..., Any])


def outermost(wrapper: F) -> F:
    """Mark a wrapper: whatever the library does directly inside it is part of the same event."""
    WRAPPERS.add(wrapper.__code__)
    return wrapper


def is_nested() -> bool:
    """Whether the calling wrapper was reached straight from inside an `outermost` one."""
    caller = _getframe(1).f_back
    return caller is not None and caller.f_code in WRAPPERS


def draw(method: Method, inner: str | None = None) -> Callable[[Any], Any]:
    """Wrap a draw method. `inner` names the attribute that holds the state, if `self` does not."""

    def make(original: Any) -> Any:
        @outermost
        def traced(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                slot = None
                if recorder.on:
                    generator = getattr(self, inner, self) if inner else self
                    slot = begin_draw(method, generator, id(generator), args, kwargs)
                result = original(self, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if slot is not None:
                finish_draw(slot, method, args, kwargs, result)
            return result

        return traced

    return make


def observe(
    before: Callable[..., object] | None = None, after: Callable[..., object] | None = None
) -> Callable[[Any], Any]:
    """Wrap a function so that `before(*args)` and, if it returns, `after(result, *args)` are told of it."""

    def make(original: Any) -> Any:
        def traced(*args: Any, **kwargs: Any) -> Any:
            wanted = recorder.on and not is_nested()
            if wanted and before:
                before(*args)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if wanted and after:
                after(result, *args)
            return result

        return traced

    return make
