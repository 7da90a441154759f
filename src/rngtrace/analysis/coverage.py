"""What a trace did not see. "Clean" is only ever said about what it did."""

from __future__ import annotations

import signal

from rngtrace.analysis.findings import listing, plural
from rngtrace.analysis.model import Trace

NO_DRAW = "no draw was seen"


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by {next((known.name for known in signal.Signals if known == -status), f'signal {-status}')}"


def reasons(trace: Trace) -> list[str]:
    """Why the lack of a finding proves nothing."""
    found = []
    if trace.command and trace.command["status"] and not trace.stopped:
        found.append(f"the program {_how_it_ended(trace.command['status'])}")
    elif not trace.stopped:
        for process in trace.processes:
            if process.is_top and process.failed:
                found.append(f"{process.name} failed before its end")
            elif process.is_top and not (process.ended or process.fault):
                found.append(f"{process.name} was cut off, or is still running")
    return found + blind_spots(trace)


def blind_spots(trace: Trace) -> list[str]:
    """The reasons that lie with the trace, not with the program."""
    found = []
    if not trace.processes:
        found.append("nothing was traced: the command ran no Python that has rngtrace installed")
    elif not any(slot.stream for process in trace.processes for slot in process.slots.values()):
        found.append(NO_DRAW)
    found += [f"tracing stopped early in {p.name}: {p.fault}" for p in trace.processes if p.fault]
    if lost := [p.name for p in trace.processes if not (p.ended or p.has_tail or p.is_top or p.fault) and p.slots]:
        found.append(f"the last draws of {listing(lost)} are missing: copy the .tail files with the run")
    found += [f"{name} could not be traced: {reason}" for name, reason in trace.facts("blind").items()]
    launches = [launch for process in trace.processes for launch in process.launches.values() if not launch.joined]
    if foreign := [launch.name or "?" for launch in launches if launch.foreign]:
        found.append(f"{listing(foreign)} ran untraced, in a Python that did not load rngtrace")
    actors = [launch.name or "?" for launch in launches if launch.how == "actor"]
    if actors and not any(process.role == "actor" for process in trace.processes):
        found.append(f"{listing(actors)} ran untraced: Ray was started before tracing, or on another machine")
    if trace.damage:
        more = f", and {plural(len(trace.damage) - 1, 'more line')}" if len(trace.damage) > 1 else ""
        found.append(f"the trace is damaged at {trace.damage[0]}{more}")
    return found


def caveats(trace: Trace) -> list[str]:
    """What any verdict on this trace leaves out."""
    found = [f"{where.rpartition(': ')[0]} is cut off; the file was read up to there" for where in trace.cut_lines]
    if trace.stopped:
        found.append("the program was stopped at the time limit; what came after was not seen")
    elif cut := [p.name for p in trace.processes if p.cut_off and p.slots and not p.is_top and _draws(trace, p.name)]:
        found.append(
            f"{listing(cut)} {'was' if len(cut) == 1 else 'were'} cut off at work; what came after was not seen"
        )
    if trace.level == "seeds":
        found.append("level `seeds` does not check the count, order or arguments of draws")
    if unseen := trace.facts("unseen"):
        found.append(f"not traced: {listing(unseen, 10)}")
    if unread := [name for process in trace.processes for probe in process.probes for name in probe.unread]:
        found.append(f"probed but not compared, being timings, on a device or of an unknown type: {listing(unread)}")
    return found


def _draws(trace: Trace, name: str) -> bool:
    return any(stream.draws for stream in trace.by_name[name].streams.values())
