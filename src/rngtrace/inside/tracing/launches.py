"""Name the processes that this one starts, and say what they need to join its runs."""

from __future__ import annotations

import sys
from _thread import RLock
from collections.abc import Callable
from dataclasses import replace

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.format.events import LaunchEvent, UnseenEvent
from rngtrace.inside.record.context import Context, rank_to_hand_on
from rngtrace.inside.record.interruptions import PATIENCE_S, Passing
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.stacks import current_stack
from rngtrace.inside.record.writer import stem_for
from rngtrace.isolation.stdlib import os


def context_for_children(name: str | None = None, role: str | None = None, launch: int | None = None) -> Context:
    own = recorder.files[-1].name if recorder.files else "main"
    return replace(
        recorder.context,
        runs=[file.folder for file in recorder.files],
        parent=recorder.process_id,
        rank=rank_to_hand_on(),
        prefix="" if own == "main" else f"{own}/",
        name=name,
        role=role,
        launch=launch,
        uninvited=False,
    )


class _HandingOn:
    """Put a child's context into this process's own environment while the child is started.

    An environment made from `os.environ` would lack what `os.putenv`, C code or a `preexec_fn` has set.
    """

    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self._lock = RLock()

    def begin(self, context: Context) -> Callable[[], None]:
        """Returns what ends it. Threads take turns, but none waits for ever on another's `preexec_fn`."""
        lock = self._lock
        held = lock.acquire(True, PATIENCE_S)
        os.putenv(CONTEXT_VARIABLE, context.dumps())

        def end() -> None:
            try:
                os.putenv(CONTEXT_VARIABLE, os.environ.get(CONTEXT_VARIABLE) or context_for_children().dumps())
            finally:
                if held:
                    lock.release()

        return end


handing_on = _HandingOn()


# What follows a child's label, given how many with that label came before it.
def counted(earlier: int) -> str:
    return f"-{earlier}"


def counted_if_repeated(earlier: int) -> str:
    return f"#{earlier + 1}" if earlier else ""


@guarded
def record_launch(
    how: str, label: str | None, role: str | None = None, suffix: Callable[[int], str] = counted, foreign: bool = False
) -> Context:
    """Name a child that is about to start, by what it runs and its number among the children that run the same."""
    number = next(recorder.ids)
    context = context_for_children(role=role, launch=number)
    if label is not None:
        context.name = f"{context.prefix}{label}{suffix(recorder.launches[label])}"
        recorder.launches[label] += 1
    stack = recorder.stack_id(current_stack())
    recorder.emit(
        LaunchEvent(id=number, how=how, name=context.name, stack=stack, thread=thread_name(), foreign=foreign or None)
    )
    return context


@guarded
def announce_running_children() -> None:
    """Workers that were started before a block are out of its sight."""
    module = sys.modules.get("multiprocessing.process")
    if module is not None and getattr(module, "_children", None) and len(recorder.files) == 1:
        recorder.emit(UnseenEvent(name="processes started before the block"))


def has_started(child: Context) -> bool:
    """Whether the child has written to its file."""
    with Passing(OSError, IndexError):
        return os.stat(f"{stem_for(child.runs[-1], child.name or '')}.jsonl").st_size > 0
    return False


@guarded
def record_no_start(child: Context) -> None:
    """The child failed to start, or is being ended before it has run anything. So it leaves no file, and none is due."""
    if child.launch is not None:
        stack = recorder.stack_id(current_stack())
        recorder.emit(LaunchEvent(id=child.launch, how="", stack=stack, void=True))
