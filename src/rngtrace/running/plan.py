"""One run as a value: the plan for it, and the trial that came of the plan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rngtrace.format.pins import Pins
from rngtrace.model.trace import Trace
from rngtrace.running import pinning
from rngtrace.running.holds import Hold

Condition = Callable[[Trace], bool]  # on what there is so far of a run that is under way


class WhenToStop(NamedTuple):
    """When to stop a run before its end. By default it is never stopped."""

    once: Condition | None = None  # it has shown all that was asked
    within: float = 0  # seconds, after which that is no longer asked, since it is about to end anyway
    limit: float | None = None  # seconds, after which it is taken to hang
    is_shown: bool = True  # the user sees its output, and hears if it fails


def unless_it_hangs(*ended: Trace, slowdown: int = 1) -> WhenToStop:
    """Stop a run only if it takes far longer than these did."""
    seconds = max((run.ending.seconds for run in ended if run.ending and not run.hung), default=0)
    return WhenToStop(limit=4 * slowdown * seconds + 30)


class Plan(NamedTuple):
    """One way to run the program."""

    purpose: str  # the user is told this
    hold: Hold = Hold()
    recording: Trace | None = None  # the run that the held streams are from
    stop: WhenToStop = WhenToStop()
    program: Any = None  # a command or a function, in place of the runner's own
    leaves_files: bool = False  # the next run goes on with the files that this one has written

    def pins(self) -> Pins | None:
        pins = pinning.build(self.recording, self.hold.streams) if self.recording else None
        if self.hold.sources:
            pins = pins or Pins(values={}, seen={}, draws={})
            pins.sources = self.hold.sources
        return pins


class Trial(NamedTuple):
    """A plan that has been run."""

    plan: Plan
    trace: Trace
    raised: str | None = None  # the type of the exception that ended a function
