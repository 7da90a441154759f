"""The wrappers that the adapters share. Each leaves its own frame out of the program's tracebacks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from sys import _getframe, gettrace
from types import FunctionType
from typing import Any, TypeVar

from rngtrace.inside.hooks.stand_ins import compiled_stand_in, stand_in
from rngtrace.inside.record.draws import Method, begin_draw, finish_draw
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.stacks import RELAY_NAME, WRAPPERS, code_of, is_wrapper

F = TypeVar("F", bound=Callable[..., Any])


def outermost(wrapper: F) -> F:
    """Mark a wrapper: whatever the library does directly inside it is part of the same event."""
    WRAPPERS[id(wrapper.__code__)] = wrapper.__code__
    return wrapper


def _is_nested() -> bool:
    """Whether the calling wrapper was reached straight from inside an `outermost` one."""
    caller = _getframe(1).f_back
    return caller is not None and is_wrapper(caller.f_code)


is_nested: Callable[[], bool] = partial(speedups.is_nested, WRAPPERS, RELAY_NAME) if speedups.is_nested else _is_nested
_RELAY = (lambda _function, _args, _kwargs: _function(*_args, **_kwargs)).__code__.replace(co_name=RELAY_NAME)


def warning_as_caller(original: Any) -> Any:
    """Call `original` from a frame with the file, line and globals of the wrapper's caller, so that its warnings
    are shown and filtered as they would be untraced."""

    @outermost
    def relay(*args: Any, **kwargs: Any) -> Any:
        caller = _getframe(1).f_back
        # A debugger or coverage would take the frame for the program's own.
        if caller is None or gettrace() is not None or code_of(caller).ours:
            call = None
        elif (call := code_of(caller).relays.get(caller.f_lasti)) is None:
            place = {"co_filename": caller.f_code.co_filename, "co_firstlineno": caller.f_lineno or 1}
            call = code_of(caller).relays[caller.f_lasti] = _RELAY.replace(**place)  # type: ignore[arg-type]
        try:
            if call and caller:
                return FunctionType(call, caller.f_globals)(original, args, kwargs)
            return original(*args, **kwargs)
        except BaseException as error:
            for _ in range(2 if call else 1):
                hide_frame(error)
            raise

    return relay


def draw(method: Method, owner: type, inner: str | None = None, warns: bool = False) -> Callable[[Any], Any]:
    """Wrap a draw method of `owner`. `inner` names the attribute that holds the state, if `self` does not."""

    def make(untraced: Any) -> Any:
        original = warning_as_caller(untraced) if warns else untraced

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

        if speedups.Hook is None:
            return stand_in(untraced, traced)
        return compiled_stand_in(untraced, traced, owner, method.digest_for_speedups, method.population is not None)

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


def calling(original: Any, translate: Callable[[tuple[Any, ...]], tuple[Any, ...]]) -> Any:
    """Wrap a function so that its positional arguments go through `translate`."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*translate(args), **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return traced


def in_later_runs(**forced: object) -> Callable[[Any], Any]:
    """Wrap a function so that it gets these keywords in each run of a check but the first."""

    def make(original: Any) -> Any:
        def traced(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **(kwargs | forced if recorder.context.scratch else kwargs))
            except BaseException as error:
                hide_frame(error)
                raise

        return traced

    return make
