"""Hear of each outermost call of a model, or of every call of a module.

torch's global hooks would do, but they change the path of every call, and `torch.compile` warns of them and traces
them. So the function behind `Module.__call__` gets other code, and has its own back for as long as an outermost call
lasts. It stays the same object, which is all that the compiler looks at, and the layers inside cost nothing
unless they are watched too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, Protocol

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, thread_name
from rngtrace.libraries.torch import graphs

Listener = Callable[[Any, list[Any], bool], None]  # is given the module, its arguments, and whether gradients are on


class CallWatcher(Protocol):
    def enter(self, module: Any, arguments: list[Any], is_outermost: bool) -> str | None:
        """Return the module's name, or None if its output is not wanted."""

    def leave(self, name: str, output: Any, is_outermost: bool) -> None: ...


def _listening(self: Any, *args: Any, **kwargs: Any) -> Any:
    tap: Any = "the tap"  # this runs with torch's globals, so the object is put in as a constant
    is_outermost = tap.begin(self, args, kwargs)
    try:
        name = tap.enter(self, args, kwargs, is_outermost)
        output = tap.untraced(self, *args, **kwargs)
        if name:
            tap.watcher.leave(name, output, is_outermost)
        return output
    except BaseException as error:
        tap.hide_frame(error)
        raise
    finally:
        if is_outermost:
            tap.end()


class _Tap:
    hide_frame = staticmethod(hide_frame)

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self.watcher: CallWatcher | None = None
        self._is_inside = False

    def listen(self, torch: Any, patches: Patches, listener: Listener) -> None:
        if not self._listeners:
            self._torch, self._function = torch, torch.nn.Module._wrapped_call_impl
            self.untraced = FunctionType(self._function.__code__, self._function.__globals__)
            constants = tuple(self if each == "the tap" else each for each in _listening.__code__.co_consts)
            self._code = _listening.__code__.replace(co_consts=constants)
            graphs.skip_only(torch, self._code)
        self._listeners.append(listener)
        self.end()
        patches.on_undo(partial(self._stop, listener))

    def watch_every_call(self, torch: Any, patches: Patches, watcher: CallWatcher) -> None:
        self.listen(torch, patches, lambda *_: None)
        self.watcher = watcher
        patches.on_undo(partial(setattr, self, "watcher", None))

    def enter(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_outermost: bool) -> str | None:
        if self.watcher is None or not self._is_inside or graphs.is_compiling():
            return None
        return self.watcher.enter(module, [*args, *kwargs.values()], is_outermost)

    def _stop(self, listener: Listener) -> None:
        self._listeners.remove(listener)
        self.end()

    def begin(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if self._is_inside or thread_name() is not None or graphs.is_compiling():
            return False
        for listener in self._listeners:
            guarded(listener)(module, [*args, *kwargs.values()], self._torch.is_grad_enabled())
        self._is_inside = True
        if self.watcher is None:
            self._function.__code__ = self.untraced.__code__
        return True

    def end(self) -> None:
        self._is_inside = False
        self._function.__code__ = self._code if self._listeners else self.untraced.__code__


_tap = _Tap()
listen, watch_every_call = _tap.listen, _tap.watch_every_call
