"""What a trace did not see. "Clean" is only ever said about what it did."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.libraries.known import ROLES
from rngtrace.model.jobs import jobs_of
from rngtrace.model.trace import Process, Trace
from rngtrace.words import listing, plural


class Ground(Enum):
    EXIT_STATUS = auto()  # the program ran to an end of its own, but reported a failure
    CUT_SHORT = auto()
    NO_DRAW = auto()
    OTHER = auto()


class Doubt(NamedTuple):
    """Why the lack of a finding proves nothing."""

    text: str
    ground: Ground = Ground.OTHER
    run: int | None = None  # counted from 1, if it does not hold for all the runs

    @property
    def is_about_the_end(self) -> bool:
        return self.ground in (Ground.EXIT_STATUS, Ground.CUT_SHORT)

    def __str__(self) -> str:
        return self.text if self.run is None else f"in run {self.run}, {self.text}"


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _failure(status: int) -> Doubt:
    if status >= 0:
        return Doubt(f"the program exited with status {status}", Ground.EXIT_STATUS)
    return Doubt(f"the program was killed by {signal_name(-status)}", Ground.CUT_SHORT)


def _unfinished(trace: Trace) -> Iterator[Doubt]:
    if trace.hung and trace.ending:
        yield Doubt(
            f"the program seemed to hang, and was stopped after {trace.ending.seconds:,.0f} s", Ground.CUT_SHORT
        )
    if trace.stopped:
        return
    if trace.ending and trace.ending.status:
        yield _failure(trace.ending.status)
        return
    for process in trace.processes:
        if process.is_top and process.failed:
            yield Doubt(f"{process.name} failed before its end", Ground.CUT_SHORT)
        elif process.is_top and not (process.ended or process.fault):
            yield Doubt(f"{process.name} was cut off, or is still running", Ground.CUT_SHORT)


def _empty(trace: Trace) -> Iterator[Doubt]:
    if not trace.processes:
        yield Doubt("nothing was traced: the command ran no Python that has rngtrace installed")
    elif not any(stream.slots or stream.first_use for stream in trace.streams):
        yield Doubt("no draw was seen", Ground.NO_DRAW)


def _lost(trace: Trace) -> Iterator[str]:
    yield from (f"tracing stopped early in {p.name}: {p.fault}" for p in trace.processes if p.fault)
    if lost := [p.name for p in trace.processes if not (p.ended or p.has_tail or p.is_top or p.fault)]:
        yield f"the last draws of {listing(lost)} are missing: copy the .tail files with the run"
    yield from (f"{name} could not be traced: {reason}" for name, reason in trace.blind.items())


def _untraced_children(trace: Trace) -> Iterator[str]:
    launches = [launch for launch in trace.launches if not (launch.joined or launch.void)]
    if foreign := [launch.name or "a command" for launch in launches if launch.foreign]:
        yield f"{listing(foreign)} ran untraced, in a Python that did not load rngtrace"
    expected = (launch for launch in launches if not (launch.foreign or launch.how in ROLES))
    if absent := [launch.name for launch in expected if launch.name]:
        yield f"{listing(absent)} left no trace: its file is missing or empty, or it had not started yet"


def _missing_roles(trace: Trace) -> Iterator[str]:
    """Some workers start on another machine or before tracing does, so only their total absence says anything."""
    launches = [launch for launch in trace.launches if not launch.joined]
    present = {process.role for process in trace.processes}
    for role in ROLES.values():
        missing = [launch.name or "?" for launch in launches if launch.how == role.name]
        if missing and role.untraced_reason and role not in present:
            yield f"{listing(missing)} ran untraced: {role.untraced_reason}"


def _started_by_the_user(process: Process) -> bool:
    """As a program of its own. Workers, and libraries' helpers, are ended by a signal as a matter of course."""
    launch = process.launch
    if launch is None or launch.how not in ("subprocess", "fork"):
        return False
    return next((frame.user for frame in launch.stack if frame.module != "subprocess"), False)


def _outlived(trace: Trace) -> Iterator[str]:
    if trace.ending and trace.ending.left is not None:
        if trace.ending.left:
            yield f"{listing(trace.ending.left)} outlived the program; have the program wait for what it starts"
    elif running := [p.name for p in trace.processes if p.cut_off and p.has_tail and _started_by_the_user(p)]:
        yield f"{listing(running)} was killed, or is still running"


def _damaged(trace: Trace) -> Iterator[str]:
    if trace.damage:
        more = f", and {plural(len(trace.damage) - 1, 'more line')}" if len(trace.damage) > 1 else ""
        yield f"the trace is damaged at {trace.damage[0]}{more}"


def blind_spots(trace: Trace) -> list[Doubt]:
    """The doubts that lie with the trace, not with the program."""
    return [
        *_empty(trace),
        *map(
            Doubt,
            (*_lost(trace), *_untraced_children(trace), *_missing_roles(trace), *_outlived(trace), *_damaged(trace)),
        ),
    ]


def doubts(trace: Trace) -> list[Doubt]:
    return [*_unfinished(trace), *blind_spots(trace)]


def _of_probes(trace: Trace) -> Iterator[str]:
    if unread := [name for probe in trace.probes for name in probe.unread]:
        yield f"probed but not read, being on a device, without memory or of an unknown type: {listing(unread)}"
    measured = [name for probe in trace.probes for name in probe.may_be_noise]
    if measured and not (trace.ending and trace.ending.notes):
        yield f"probed but not compared, since only a check can tell them from timings: {listing(measured)}"


def _of_ranks(trace: Trace) -> Iterator[str]:
    ranks = (rank for job in jobs_of(trace) for rank in job.values())
    if any(not optimizer.parameters for rank in ranks for optimizer in rank.training.optimizers.values()):
        yield "the ranks' weights were not compared; `check` does that, as does a run with --results"


def caveats(trace: Trace) -> list[str]:
    """What any verdict on this trace leaves out."""
    found = [f"{where.rpartition(': ')[0]} is cut off; the file was read up to there" for where in trace.cut_lines]
    workers = [p for p in trace.processes if p.cut_off and not p.is_top]
    if trace.ending and trace.ending.early:
        found.append("the program was stopped once its result differed")
    elif trace.ending and trace.ending.steps:
        steps, behind = plural(trace.ending.steps, "step"), trace.ending.behind
        short = f", though {plural(behind, 'process', 'processes')} had come to a halt after fewer" if behind else ""
        found.append(f"the program was stopped after {steps}{short}; what came after was not seen")
    elif trace.stopped and not trace.hung:
        found.append("the program was stopped at the time limit; what came after was not seen")
    elif cut := [p.name for p in workers if any(stream.draws for stream in p.streams.values())]:
        found.append(
            f"{listing(cut)} {'was' if len(cut) == 1 else 'were'} cut off at work; what came after was not seen"
        )
    if not trace.counts_draws:
        found.append("level `seeds` does not check the count, order or arguments of draws")
    if trace.unseen:
        found.append(f"not traced: {listing(trace.unseen, 10)}")
    return [*found, *_of_ranks(trace), *_of_probes(trace)]
