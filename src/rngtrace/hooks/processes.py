"""Carry the trace into child processes, give them stable names, and notice when they are idle or exit."""

from __future__ import annotations

import os
import re
import shutil
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from rngtrace.events import CONTEXT_VARIABLE
from rngtrace.hooks.patching import Patches, like
from rngtrace.record import session
from rngtrace.record.context import Context, program_name
from rngtrace.record.imports import hide_frame
from rngtrace.record.recorder import guarded, recorder, thread_name, thread_state

_POOL_MODULES = ("multiprocessing.pool", "concurrent.futures.process", "joblib.", "loky.")
_PYTHON = re.compile(r"python[\d.]*t?(\.exe)?")


def install_os(module: ModuleType, patches: Patches, fresh: bool) -> None:
    """Forked children leave through `os._exit`, which skips `atexit`."""
    original = module._exit

    def _exit(status: int) -> None:
        if isinstance(status, int):
            session.finish(failed=status != 0)
        original(status)

    like(original, _exit)
    for owner in (module, sys.modules[original.__module__]):  # both, so that it still pickles
        patches.replace(owner, "_exit", lambda _: _exit)


@guarded
def _name_worker(process: Any) -> Context | None:
    target, arguments = vars(process).get("_target"), vars(process).get("_args", ())
    module, name = str(getattr(target, "__module__", "")), getattr(target, "__name__", type(process).__name__)
    if module == "torch.utils.data._utils.worker":
        worker = arguments[target.__code__.co_varnames.index("worker_id")]
        return session.record_launch("multiprocessing", f"dataloader-worker-{worker}", "dataloader", numbered=False)
    if module == "torch.multiprocessing.spawn":
        return session.record_launch("multiprocessing", f"rank-{arguments[1]}", "rank", numbered=False)
    if module.startswith(_POOL_MODULES):
        return session.record_launch("multiprocessing", "pool-worker", "pool")
    if module.startswith(("gymnasium.vector", "gym.vector", "stable_baselines3.common.vec_env")):
        name = "env-worker"
    elif module == "multiprocessing.managers":
        name = "manager"
    return session.record_launch("multiprocessing", str(name).strip("_<>") or "process")


def install_process(module: ModuleType, patches: Patches, fresh: bool) -> None:
    def wrap(original: Any) -> Any:
        def start(self: Any) -> Any:
            context = thread_state.launch = _name_worker(self)
            before = os.environ.get(CONTEXT_VARIABLE)
            if context:
                os.environ[CONTEXT_VARIABLE] = context.dumps()
            try:
                return original(self)
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                thread_state.launch = None
                if context and before:
                    os.environ[CONTEXT_VARIABLE] = before

        return start

    patches.wrap(module.BaseProcess, "start", wrap)


def join_from_start_up_data(context: str) -> None:
    session.join(Context.loads(context))


class _Invitation:
    """Joins the run when a child unpickles it. A fork server's children get no variable from their parent."""

    def __init__(self, context: Context) -> None:
        self._context = context.dumps()

    def __reduce__(self) -> Any:
        return join_from_start_up_data, (self._context,)


def install_spawn(module: ModuleType, patches: Patches, fresh: bool) -> None:
    def wrap(original: Any) -> Any:
        def get_preparation_data(name: str) -> Any:
            try:
                data = original(name)
            except BaseException as error:
                hide_frame(error)
                raise
            same_python = os.fsdecode(module.get_executable()) == sys.executable
            if thread_state.launch and same_python:
                data["rngtrace"] = _Invitation(thread_state.launch)
            return data

        return get_preparation_data

    patches.wrap(module, "get_preparation_data", wrap)


def _idle_inside(original: Any) -> Any:
    def waiting(*args: Any, **kwargs: Any) -> Any:
        outermost = recorder.on and recorder.context.parent and not thread_state.waiting and thread_name() is None
        if outermost:
            thread_state.waiting = True
            recorder.set_idle(True)
        message = None
        try:
            message = original(*args, **kwargs)
            return message
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if outermost:
                thread_state.waiting = False
                # A pool dismisses a worker with None, and may then end it at any moment.
                recorder.set_idle(message is None and recorder.context.role == "pool")

    return waiting


def _idle_from_here(original: Any) -> Any:
    """A pool can end its worker between the sending of its last result and its next wait."""

    def put(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe().f_back
        if recorder.on and caller and str(caller.f_globals.get("__name__")).startswith(_POOL_MODULES):
            recorder.set_idle(recorder.context.role == "pool")
        try:
            return original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return put


def install_connection(module: ModuleType, patches: Patches, fresh: bool) -> None:
    for name in ("recv", "recv_bytes", "poll"):
        patches.wrap(module._ConnectionBase, name, _idle_inside)


def install_queues(module: ModuleType, patches: Patches, fresh: bool) -> None:
    for cls in (module.Queue, module.SimpleQueue):
        patches.wrap(cls, "get", _idle_inside)
    patches.wrap(module.SimpleQueue, "put", _idle_from_here)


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
        return session.record_launch("subprocess", program_name(command), foreign=foreign or None)
    return session.record_launch("subprocess", None)


def install_subprocess(module: ModuleType, patches: Patches, fresh: bool) -> None:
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
                thread_state.launch = replace(context, role="exec")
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
