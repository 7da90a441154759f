"""Carry the trace into the programs that `subprocess` starts, and name those that are Python."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.context import ABOUT_TO_EXEC, Context, program_name
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_state
from rngtrace.inside.record.system import absolute
from rngtrace.inside.tracing.commands import is_python, may_start_python, starts_python
from rngtrace.inside.tracing.launches import handing_on, record_launch, record_no_start
from rngtrace.isolation.stdlib import os, shutil

LAUNCH = "subprocess"


def _may_lack_rngtrace(command: list[str], executable: Any) -> bool:
    path = shutil.which(os.fsdecode(executable or command[0])) or ""
    return "-S" in command[1:3] or os.path.dirname(absolute(path)) != os.path.dirname(sys.executable)


def _words(given: Any) -> list[str] | None:
    """None for what `subprocess` is left to judge by itself."""
    words = given if isinstance(given, list | tuple) else [given]
    return list(map(os.fsdecode, words)) if all(isinstance(w, str | bytes | os.PathLike) for w in words) else None


@guarded
def _announce(arguments: dict[str, Any]) -> tuple[Context, bool] | None:
    """The child's context, and whether it must be put into the child's environment."""
    command, env = _words(arguments["args"]), arguments["env"]
    if not command or not recorder.files:
        return None
    if not arguments["shell"] and is_python(command):
        foreign = _may_lack_rngtrace(command, arguments["executable"])
        context, needed = record_launch(LAUNCH, program_name(command), foreign=foreign), True
    else:
        needed = starts_python(command)
        context = record_launch(LAUNCH, None, foreign=needed)
        # An inherited environment has the variable already. Any other is left as it is, unless Python may get it.
        needed = needed or (isinstance(env, Mapping) and (CONTEXT_VARIABLE in env or may_start_python(command)))
    return (context, needed) if context else None


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    def wrap(original: Any) -> Any:
        code = getattr(original, "__wrapped__", original).__code__
        names = code.co_varnames[1 : code.co_argcount]
        env_at = names.index("env")

        def _execute_child(self: Any, *args: Any) -> Any:
            announced, end = _announce(dict(zip(names, args, strict=False))), None
            if announced:
                (context, needed), env = announced, args[env_at]
                if needed and env is None:
                    end = handing_on.begin(context)
                elif needed and isinstance(env, Mapping):
                    value = replace(context, uninvited=CONTEXT_VARIABLE not in env).dumps()
                    args = (*args[:env_at], {**env, CONTEXT_VARIABLE: value}, *args[env_at + 1 :])
                thread_state.launch = replace(context, role=ABOUT_TO_EXEC)
            try:
                return original(self, *args)
            except BaseException as error:
                if announced:
                    record_no_start(announced[0])
                hide_frame(error)
                raise
            finally:
                thread_state.launch = None
                if end:
                    end()

        return _execute_child

    patches.wrap(module.Popen, "_execute_child", wrap)
