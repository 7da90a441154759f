"""The two ways out of a process that skip `atexit`: `os._exit`, which forked children take, and `os.exec*`."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.format.events import EXEC
from rngtrace.hooks.patching import Patches, like
from rngtrace.record.context import Context
from rngtrace.record.imports import hide_frame
from rngtrace.record.recorder import guarded, recorder
from rngtrace.stdlib import os
from rngtrace.tracing.commands import starts_python
from rngtrace.tracing.launches import record_launch
from rngtrace.tracing.session import session


def _wrap_exit(original: Any) -> Any:
    def _exit(status: int) -> None:
        if isinstance(status, int):
            session.finish(failed=status != 0)
        original(status)

    return _exit


@guarded
def _before_exec(path: Any, words: Any) -> Context | None:
    """`execvp` tries each folder on the path in turn, and most of those calls fail."""
    if not (recorder.files and isinstance(path, str | bytes | os.PathLike) and os.access(path, os.X_OK)):
        return None
    arguments = [word for word in words[1:] if isinstance(word, str)] if isinstance(words, list | tuple) else []
    is_python = starts_python([os.fsdecode(path), *arguments])
    session.take_stock()
    context = record_launch(EXEC, None, foreign=is_python)
    return context if is_python else None


def _wrap_exec(original: Any) -> Any:
    def execute(*args: Any, **kwargs: Any) -> Any:
        context = _before_exec(*args[:2]) if len(args) >= 2 else None
        if context and len(args) == 3 and hasattr(args[2], "keys"):
            args = (*args[:2], {**args[2], CONTEXT_VARIABLE: context.dumps()})
        elif context:
            os.putenv(CONTEXT_VARIABLE, context.dumps())
        try:
            return original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return execute


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    for name, wrap in (("_exit", _wrap_exit), ("execv", _wrap_exec), ("execve", _wrap_exec)):
        original = getattr(module, name)
        wrapper = like(original, wrap(original))
        for owner in (module, sys.modules[original.__module__]):  # both, so that it still pickles
            patches.replace(owner, name, lambda _, wrapper=wrapper: wrapper)  # type: ignore[misc]
