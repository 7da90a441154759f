"""Replay a command, and say what was pinned and whether it really was a replay."""

from __future__ import annotations

import os
import tempfile

from rngtrace import folders
from rngtrace.diagnosis.comparison import find_divergences
from rngtrace.diagnosis.rulebook import cause_of
from rngtrace.errors import RngtraceError
from rngtrace.format.codec import decode_seed, show_seed
from rngtrace.format.events import Level, SourceKind
from rngtrace.format.frames import Frame
from rngtrace.inside.record.context import configure
from rngtrace.model import blame, coverage
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.text import file_line
from rngtrace.running import holds, pinning
from rngtrace.running.launch import launch
from rngtrace.streams.divergence import Divergence, OtherInheritance, OtherSeed, Stage
from rngtrace.streams.folding import fold
from rngtrace.streams.runs import RunPair
from rngtrace.words import listing, plural


def _at_frame(frame: Frame | None) -> str:
    return f" at {file_line(*frame.file_line)}" if frame else ""


def _at(stream: Stream) -> str:
    return _at_frame(blame.seeding(stream.stack).frame)


def _mismatches(recording: Trace, replay: Trace) -> list[str]:
    lines = []
    programs = [trace.header.program for trace in (recording, replay)]
    if programs[0] != programs[1]:
        lines.append(f"the recording is of {programs[0]}, but this ran {programs[1]}")
    versions = [{"Python": t.header.python, **t.versions} for t in (recording, replay)]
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
        given, recorded = show_seed(decode_seed(stream.given or [])), stream.shown_seed
        more = f" (and {len(others)} more there)" if others else ""
        lines.append(f"pinned the seed{place} to the recorded {recorded}; the program gave {given}{more}")
    return lines


def _sources(recording: Trace) -> list[str]:
    lines = []
    if replayed := [site for site in recording.sites if site.slot.count]:
        kinds, count = listing(site.kind for site in replayed), len({site.key for site in replayed})
        lines.append(f"pinned what {plural(count, 'line')} read: {kinds}")
    frames = (site.slot.stack[site.depth] for site in recording.sites if site.kind is SourceKind.ENTROPY)
    if secret := [_at_frame(frame) for frame in frames if frame.user]:
        lines.append(f"OS entropy is never stored, so it was not replayed{listing(secret).replace('  ', ' ')}")
    return lines


def _departure(divergence: Divergence, runs: RunPair) -> str:
    where = f" in {divergence.process.name}" if divergence.process.parent else ""
    if isinstance(divergence, OtherSeed | OtherInheritance):
        stream = divergence.pair[1] if isinstance(divergence, OtherSeed) else divergence.stream
        return f"left the recording{_at(stream)}{where}: it has no matching seed for {stream.title}"
    cause = cause_of([divergence], runs)
    return f"left the recording{_at_frame(cause.place.site)}{where}: {cause.wording().message}"


def describe_replay(recording: Trace, replay: Trace) -> list[str]:
    if not replay.processes:
        return ["this was no replay: the command ran no Python that has rngtrace installed"]
    lines = _mismatches(recording, replay) + _pinned(replay) + _sources(recording)
    runs = RunPair(recording, replay)
    divergences = [d for d in fold(find_divergences(runs), runs).divergences if not d.undone_by_pin]
    # A crash is often the very thing being replayed, so it does not count against the replay.
    doubts = [reason for trace in (recording, replay) for reason in coverage.blind_spots(trace)]
    if divergences:
        lines.append(_departure(divergences[0], runs))
        if divergences[0].stage is Stage.DRAW and recording.level is not Level.SOURCES:
            sets = "" if recording.header.hash_seed else ", or with --pin-hash-seed if only sets are involved"
            lines.append(f"to replay clocks and orders too, record with --level sources{sets}")
    elif doubts:
        lines.append(f"cannot tell whether this was a replay: {doubts[0]}")
    elif not recording.counts_draws:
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


def replay_command(recording: Trace, command: list[str], output: str | None, debug: bool) -> tuple[int, list[str]]:
    """Return the command's status, and the lines that describe the replay."""
    pins, context = pinning.for_replay(recording), configure(recording.level)
    context.debug, context.strict = debug, False
    if debug:
        pins.draws = {process.name: pinning.expected_draws(process) for process in recording.processes}
    hash_seed = holds.recorded_hash_seed(recording)
    variables = hash_seed.variables if hash_seed else {}
    lines = [f"pinned {name} to the recorded {value}" for name, value in variables.items()]
    with tempfile.TemporaryDirectory(prefix="rngtrace-", ignore_cleanup_errors=True) as scratch:
        context.runs = [folders.claim_run(output or os.path.join(scratch, "run"))]
        context.pins = pinning.write(pins, os.path.join(scratch, "pins"))
        status = launch(command, context, variables).status
        try:
            lines += describe_replay(recording, read_trace(context.runs[0]))
        except RngtraceError as error:
            lines.append(f"cannot tell whether this was a replay: {error}")
    return status, lines
