"""Reasons for letting a difference pass. Each use is kept, for the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from rngtrace.model import blame
from rngtrace.model.trace import Process, Slot, Trace

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Excuse(Generic[T]):
    name: str
    applies: Callable[[T], bool]
    reason: str  # why that makes it no fault, in words for the report


def first_excuse(excuses: Iterable[Excuse[T]], case: T) -> Excuse[T] | None:
    return next((excuse for excuse in excuses if excuse.applies(case)), None)


class Shortfall(NamedTuple):
    """One run lacks draws or results at the end of a process, which the other run has."""

    trace: Trace  # the run that lacks them
    process: Process | None  # None if it lacks the whole process
    thread: str | None = None
    last_line: Slot | None = None  # where the other run went on drawing, on a stream that both have


def _pool_was_cut_off(gap: Shortfall) -> bool:
    may_be_a_task = gap.process is None or gap.process.pooled
    return may_be_a_task and any(worker.pooled and worker.cut_off for worker in gap.trace.processes)


def _daemon_was_running(gap: Shortfall) -> bool:
    return gap.process is not None and not gap.process.pooled and gap.thread in gap.process.running


def _fills_a_queue(gap: Shortfall) -> bool:
    slot = gap.last_line
    if slot is None:
        return False
    in_background = slot.thread is not None or (slot.process.parent is not None and not slot.process.pooled)
    return in_background and any(frame.feeds for frame in blame.own_frames(slot.stack))


INTERRUPTED: Excuse[Shortfall] = Excuse(
    "interrupted", lambda gap: gap.trace.interrupted, "the program did not get to its end"
)
SHORTFALLS: tuple[Excuse[Shortfall], ...] = (
    INTERRUPTED,
    Excuse("cut-off", lambda gap: bool(gap.process and gap.process.cut_off), "it was stopped at work"),
    Excuse("pool-cut-off", _pool_was_cut_off, "its task may have gone to a worker that was stopped at work"),
    Excuse(
        "reads-ahead",
        lambda gap: bool(gap.process and gap.process.role.reads_ahead),
        "such a worker reads ahead for as long as it happens to live",
    ),
    Excuse("daemon", _daemon_was_running, "a daemon thread runs for as long as its process happens to live"),
    Excuse("fills-a-queue", _fills_a_queue, "what fills a queue gets as far as it happens to before it is stopped"),
)


class Excused(NamedTuple):
    excuse: Excuse[Any]
    process: str
