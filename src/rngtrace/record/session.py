"""Start and stop tracing: patch on the first entry, undo on the last exit, and follow forks."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import RLock
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rngtrace import hooks
from rngtrace.events import CONTEXT_VARIABLE
from rngtrace.record import labels, results
from rngtrace.record.context import Context, current_rank
from rngtrace.record.draws import record_unseen_draws
from rngtrace.record.pins import Pins
from rngtrace.record.recorder import P, T, guarded, recorder, thread_name, thread_state
from rngtrace.record.stacks import current_stack
from rngtrace.record.streams import LIBRARIES
from rngtrace.record.system import real
from rngtrace.record.writer import TraceFile

_UNSEEN_LIBRARIES = ("numba", "jax", "tensorflow", "cupy")

_holders = 0  # open blocks, plus one if the whole process is traced
_blocks_lock = RLock()  # threads may open and close blocks at once
_whole_process = False
_variable_before: str | None = None


def hold(fresh: bool = False) -> None:
    """Switch the hooks on. `fresh` says that no program code has run yet, so nothing has been seeded."""
    global _holders
    _holders += 1
    if _holders == 1:
        recorder.on = not recorder.failed
        labels.active = results
        hooks.install(fresh)


def release() -> None:
    global _holders
    _holders -= 1
    if _holders:
        return
    recorder.on = recorder.failed = False
    labels.active = None
    hooks.undo()
    recorder.facts.clear()
    for library in LIBRARIES:
        library.forget_all()


def context_for_children(**fields: Any) -> Context:
    name = recorder.files[-1].name if recorder.files else "main"
    unnamed: dict[str, Any] = {
        "launch": None,
        "name": None,
        "role": None,
        "prefix": "" if name == "main" else f"{name}/",
    }
    runs = [file.folder for file in recorder.files]
    return replace(recorder.context, runs=runs, parent=recorder.process_id, rank=current_rank(), **unnamed | fields)


def _advertise() -> None:
    """Let children that are started unseen, by a shell or from C, join the run too."""
    value = context_for_children().dumps() if recorder.files else _variable_before
    if value is None:
        os.environ.pop(CONTEXT_VARIABLE, None)
    else:
        os.environ[CONTEXT_VARIABLE] = value


def _switch(keep: list[TraceFile], folders: list[str], context: Context, **how: bool) -> None:
    global _variable_before
    if folders and not recorder.files:
        _variable_before = os.environ.get(CONTEXT_VARIABLE)
    try:
        if recorder.failed:
            for file in recorder.files:
                if file not in keep:
                    file.close()
            recorder.files = keep
        else:
            _take_stock()
            recorder.set_files(keep, folders, context, **how)
            recorder.on_draw = None
            if context.debug and folders:
                from rngtrace.record.follow import Follower

                recorder.on_draw = Follower(str(context.pins), recorder.files[-1].name)
    except Exception as error:
        recorder.fail(error)
    _advertise()


@guarded
def _take_stock() -> None:
    record_unseen_draws()
    hooks.record_settings()
    for name in _UNSEEN_LIBRARIES:
        if name in sys.modules:
            recorder.state_fact("unseen", name)


def join(context: Context, fresh: bool = False) -> None:
    """Trace this whole process from now on, under the name and into the runs that `context` gives."""
    global _whole_process
    if _whole_process and context == recorder.context:
        return
    _switch([], context.runs, context)
    if not _whole_process:
        _whole_process = True
        atexit.register(finish)
        hold(fresh)


def finish(failed: bool = False) -> None:
    """The process is about to exit."""
    if recorder.on and recorder.pid == real.getpid():
        uncaught = hasattr(sys, "last_value") and not hasattr(sys, "ps1") and "_pytest" not in sys.modules
        _switch([], [], recorder.context, failed=failed or uncaught)
        recorder.on = False


def _one_at_a_time(function: Callable[P, T]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with _blocks_lock:
            return function(*args, **kwargs)

    return call


@dataclass
class Block:
    """An open `trace()` block, and what to go back to."""

    file: TraceFile | None
    outer: Context
    outer_pins: Pins
    outer_launches: Any


@_one_at_a_time
def open_block(folder: str, context: Context) -> Block:
    outer = recorder.context if recorder.files else Context()
    block = Block(None, outer, recorder.pins, recorder.launches)
    if recorder.files:  # the runs around this one must lose nothing
        context = replace(
            context,
            level="draws" if "draws" in (context.level, outer.level) else "seeds",
            results=context.results or outer.results,
            strict=context.strict or outer.strict,
            log=context.log or outer.log,
        )
    before = list(recorder.files)
    _switch(before, [folder], replace(context, name="main"), block=True)
    if len(recorder.files) > len(before):
        block.file = recorder.files[-1]
    if before and not context.pins:
        recorder.pins = block.outer_pins
    hold()
    hooks.announce_running_children()
    return block


@_one_at_a_time
def close_block(block: Block, failed: bool) -> None:
    # In a forked child the block's file is the parent's; the child's own is the one in the same run.
    folder = block.file and block.file.folder
    _switch([file for file in recorder.files if file.folder != folder], [], block.outer, failed=failed)
    recorder.pins, recorder.launches = block.outer_pins, block.outer_launches
    release()


@guarded
def record_launch(
    how: str, label: str | None, role: str | None = None, numbered: bool = True, **fields: Any
) -> Context:
    """Name a child that is about to start, by what it runs and its turn among the children that run the same."""
    context = context_for_children(launch=next(recorder.ids), role=role)
    if label is not None:
        turn = recorder.launches[label]
        recorder.launches[label] += 1
        suffix = f"[{turn + 1}]" if how == "actor" else f"-{turn}" if numbered else f"#{turn + 1}" if turn else ""
        context.name = f"{context.prefix}{label}{suffix}"
    stack = recorder.stack_id(current_stack())
    recorder.emit("launch", id=context.launch, how=how, name=context.name, stack=stack, thread=thread_name(), **fields)
    return context


_forking: dict[int, Context | None] = {}


def _before_fork() -> None:
    if recorder.on and recorder.context.role != "forkserver":
        _forking[thread_state.number] = thread_state.launch or record_launch("fork", "fork")


def _after_fork_in_parent() -> None:
    _forking.pop(thread_state.number, None)


def _after_fork_in_child() -> None:
    global _blocks_lock
    if recorder.pid == real.getpid():
        return
    context = _forking.pop(thread_state.number, None)
    thread_state.launch, _blocks_lock = None, RLock()
    try:
        recorder.become_child()
    except Exception as error:
        recorder.fail(error)
    if not recorder.on:
        return
    if context is not None and context.role == "exec":
        recorder.on = False
    elif context is not None:  # a fork server's child learns its name later, from its start-up data
        try:
            recorder.set_files([], context.runs, context)
        except Exception as error:
            recorder.fail(error)
        _advertise()


recorder.on_fork = _after_fork_in_child
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
