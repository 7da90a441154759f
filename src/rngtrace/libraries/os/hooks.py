"""The two ways out of a process that skip `atexit`: `os._exit`, which forked children take, and `os.exec*`."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.format.events import EXEC
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.context import Context
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.tracing.commands import starts_python
from rngtrace.inside.tracing.launches import record_launch
from rngtrace.inside.tracing.session import session
from rngtrace.isolation.stdlib import os


def _wrap_exit(original: Any) -> Any:
    def _exit(*args: Any, **kwargs: Any) -> None:
        given = [*args, *kwargs.values()]
        if len(given) == 1 and isinstance(given[0], int):
            session.finish(failed=given[0] != 0)
        try:
            original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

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
    system = sys.modules[module.name]  # a block may be opened under a mock, and those are put in `os`
    patches.wrap_everywhere({system._exit: _wrap_exit, system.execv: _wrap_exec, system.execve: _wrap_exec})
