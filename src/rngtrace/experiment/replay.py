"""Say what a replay pinned, and whether it really was one."""

from __future__ import annotations

import os

from rngtrace import events
from rngtrace.analysis import blame, causes, coverage
from rngtrace.analysis.divergence import Divergence
from rngtrace.analysis.findings import listing, plural
from rngtrace.analysis.model import Stream, Trace


def _at(stream: Stream) -> str:
    frame = stream.stack[blame.seeding_depth(stream.stack)] if stream.stack else None
    return f" at {os.path.basename(frame.file)}:{frame.line}" if frame else ""


def _mismatches(recording: Trace, replay: Trace) -> list[str]:
    lines = []
    programs = [trace.processes[0].header.get("program") for trace in (recording, replay)]
    if programs[0] != programs[1]:
        lines.append(f"the recording is of {programs[0]}, but this ran {programs[1]}")
    versions = [{"Python": t.processes[0].header.get("python"), **t.facts("library")} for t in (recording, replay)]
    for name in sorted(versions[0].keys() & versions[1].keys()):
        if versions[0][name] != versions[1][name]:
            lines.append(f"the recording had {name} {versions[0][name]}, not {versions[1][name]}; numbers may differ")
    return lines


def _pinned(replay: Trace) -> list[str]:
    used = [stream for stream in replay.streams if stream.pinned and stream.first_use]
    lines = []
    if outside := [stream for stream in used if stream.given is None]:
        names = listing(f"{stream.title}{'' if stream.inherited else _at(stream)}" for stream in outside)
        lines.append(f"pinned the recorded state of {plural(len(outside), 'stream')}: {names}")
    overridden: dict[str, list[Stream]] = {}
    for stream in used:
        if stream.given is not None:
            overridden.setdefault(_at(stream), []).append(stream)
    for place, (stream, *others) in overridden.items():
        given, recorded = events.show_seed(events.decode_seed(stream.given)), events.show_seed(stream.seed or 0)
        more = f" (and {len(others)} more there)" if others else ""
        lines.append(f"pinned the seed{place} to the recorded {recorded}; the program gave {given}{more}")
    return lines


def _departure(divergence: Divergence) -> str:
    where = f" in {divergence.process.name}" if divergence.process.parent else ""
    if divergence.describe is None or divergence.code in ("unstable-seed", "inherited-state"):
        stream = divergence.streams[-1]
        return f"left the recording{_at(stream)}{where}: it has no matching seed for {stream.title}"
    finding = divergence.describe([divergence])
    place = f" at {os.path.basename(finding.site.file)}:{finding.site.line}" if finding.site else ""
    return f"left the recording{place}{where}: {finding.message}"


def describe_replay(recording: Trace, replay: Trace) -> list[str]:
    if not replay.processes:
        return ["this was no replay: the command ran no Python that has rngtrace installed"]
    lines = _mismatches(recording, replay) + _pinned(replay)
    divergences = [d for d in causes.compare(recording, replay, []).divergences if not d.harmless]
    # A crash is often the very thing being replayed, so it does not count against the replay.
    doubts = [reason for trace in (recording, replay) for reason in coverage.blind_spots(trace)]
    if divergences:
        lines.append(_departure(divergences[0]))
        if divergences[0].code.startswith("draw-") and not recording.processes[0].header.get("hash_seed"):
            lines.append("the recording had no fixed hash seed; if sets are involved, record with --pin-hash-seed")
    elif doubts:
        lines.append(f"cannot tell whether this was a replay: {doubts[0]}")
    elif recording.level == "seeds":
        lines.append("every seed was the recorded one; a recording at level `seeds` has no draws to compare")
    elif recording.draws != replay.draws:
        shorter = "the recording" if recording.draws < replay.draws else "this run"
        lines.append(
            f"followed the recording for {plural(min(recording.draws, replay.draws), 'draw')}, until {shorter} ended"
        )
    else:
        lines.append(
            f"replayed: {'its' if replay.draws == 1 else 'all'} {plural(replay.draws, 'draw')} matched the recording"
        )
    return lines
