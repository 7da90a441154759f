"""Carry the trace into the programs that `subprocess` starts, and name those that are Python."""

from __future__ import annotations

import os
import re
import shutil
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.hooks.patching import Patches
from rngtrace.record.context import EXEC, Context, program_name
from rngtrace.record.imports import hide_frame
from rngtrace.record.recorder import guarded, recorder, thread_state
from rngtrace.tracing.launches import record_launch

_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")


def _runs_python_unseen(command: list[str], executable: Any) -> bool:
    """Whether the child is a Python that might not load rngtrace."""
    path = shutil.which(os.fsdecode(executable or command[0])) or ""
    return "-S" in command[1:3] or os.path.dirname(os.path.abspath(path)) != os.path.dirname(sys.executable)


@guarded
def _name_command(arguments: dict[str, Any]) -> Context | None:
    words = arguments["args"]
    command = [os.fsdecode(word) for word in words] if isinstance(words, list | tuple) else []
    if command and not arguments["shell"] and _PYTHON.fullmatch(os.path.basename(command[0])):
        foreign = _runs_python_unseen(command, arguments["executable"])
        return record_launch("subprocess", program_name(command), foreign=foreign)
    return record_launch("subprocess", None)


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    def wrap(original: Any) -> Any:
        code = getattr(original, "__wrapped__", original).__code__
        names = code.co_varnames[1 : code.co_argcount]
        env_at = names.index("env")

        def _execute_child(self: Any, *args: Any) -> Any:
            arguments = dict(zip(names, args, strict=False))
            words = arguments["args"]
            readable = not isinstance(words, list | tuple) or all(
                isinstance(w, str | bytes | os.PathLike) for w in words
            )
            context = _name_command(arguments) if readable and recorder.files else None
            if context:
                env = os.environ if args[env_at] is None else args[env_at]
                # A program that was given its own environment keeps it, unless it is Python.
                if CONTEXT_VARIABLE in env or context.name:
                    args = (*args[:env_at], _with_context(env, args[env_at] is None, context), *args[env_at + 1 :])
                thread_state.launch = replace(context, role=EXEC)
            try:
                return original(self, *args)
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                thread_state.launch = None

        return _execute_child

    patches.wrap(module.Popen, "_execute_child", wrap)


def _with_context(env: Any, inherited: bool, context: Context) -> Any:
    if inherited and not context.name:
        return None  # the variable is already there, and so is whatever C code has put in the environment
    return {**env, CONTEXT_VARIABLE: context.dumps()}
