"""Carry the trace into `multiprocessing`'s workers, give them stable names, and notice when they are idle."""

from __future__ import annotations

import sys
from sys import _getframe
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.context import Context
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_name, thread_state
from rngtrace.inside.tracing.launches import counted_if_repeated, has_started, record_launch, record_no_start
from rngtrace.inside.tracing.session import session
from rngtrace.isolation.stdlib import os
from rngtrace.libraries.known import WORKERS
from rngtrace.libraries.multiprocessing.profile import LAUNCH
from rngtrace.libraries.profile import POOL

_POOL_MODULES = tuple(target for worker in WORKERS if worker.role is POOL for target in worker.targets)
_children: WeakKeyDictionary[Any, Context] = WeakKeyDictionary()  # by the `Popen` of each process


@guarded
def _name_worker(process: Any) -> Context | None:
    target, arguments = vars(process).get("_target"), vars(process).get("_args", ())
    module = str(getattr(target, "__module__", ""))
    worker = next((worker for worker in WORKERS if module.startswith(worker.targets)), None)
    if worker is None:
        return record_launch(LAUNCH, str(getattr(target, "__name__", type(process).__name__)).strip("_<>") or "process")
    role = worker.role.name if worker.role else None
    if worker.number is None:
        return record_launch(LAUNCH, worker.name, role)
    number = arguments[target.__code__.co_varnames.index(worker.number)]
    return record_launch(LAUNCH, f"{worker.name}-{number}", role, counted_if_repeated)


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
                if context:
                    record_no_start(context)
                hide_frame(error)
                raise
            finally:
                thread_state.launch = None
                if context and (popen := vars(self).get("_popen")) is not None:
                    _children[popen] = context
                if context and before:
                    os.environ[CONTEXT_VARIABLE] = before

        return start

    patches.wrap(module.BaseProcess, "start", wrap)


@guarded
def _before_signal(popen: Any, *number: int) -> None:
    """A pool ends its workers when its work is done, even those that are still starting."""
    if (child := _children.get(popen)) and child.runs and not has_started(child):
        record_no_start(child)


def install_signals(module: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap(module.Popen, "_send_signal", observe(_before_signal))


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
                recorder.set_idle(message is None and recorder.context.role == POOL.name)

    return waiting


def _idle_from_here(original: Any) -> Any:
    """A pool can end its worker between the sending of its last result and its next wait."""

    def put(*args: Any, **kwargs: Any) -> Any:
        caller = _getframe().f_back
        if recorder.on and caller and str(caller.f_globals.get("__name__")).startswith(_POOL_MODULES):
            recorder.set_idle(recorder.context.role == POOL.name)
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


def _allowing_a_late_socket(original: Any) -> Any:
    """Let it pass that a queue's thread makes a socket in the folder which its exiting process is removing.

    By itself that hardly ever happens, but a check pauses each change to a file. The keeper removes what is left.
    """

    def remove(*args: Any) -> None:
        try:
            original(*args)
        except OSError as error:
            if not recorder.context.keeper:
                hide_frame(error)
                raise

    return remove


def install_util(module: ModuleType, patches: Patches, fresh: bool) -> None:
    if hasattr(module, "_remove_temp_dir"):
        patches.wrap(module, "_remove_temp_dir", _allowing_a_late_socket)
