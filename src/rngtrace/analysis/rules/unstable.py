"""`unstable-seed`: a seed that differs between runs."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Hashable

from rngtrace import events
from rngtrace.analysis import blame
from rngtrace.analysis.findings import Detail, Finding, Location, plural
from rngtrace.analysis.model import Frame, Stream, Trace

_LOOKS = {
    "clock": ("the clock", "take the seed from your configuration, not from the clock"),
    "pid": ("the process id", "use the worker's or the task's index, not the process id"),
    "hash": ("hash(), which changes for strings in every run", "use a stable hash, such as zlib.crc32(text.encode())"),
    "address": ("an object's address", "use an index or a name, not id()"),
    "entropy": ("OS entropy", "take the seed from your configuration"),
}
_SLACK_S = 3


def _is_the_time(stream: Stream) -> bool:
    started = stream.process.header["time"]
    if stream.text and re.search(r"\d\d:\d\d:\d\d\.\d", stream.text):
        return True
    frame = _reading_frame(stream)
    if frame and frame.reads and frame.reads[0] == "clock":  # a literal may well be today's date
        days = {time.strftime("%Y%m%d", convert(stream.time)) for convert in (time.localtime, time.gmtime)}
        coarse = {int(stream.time // unit) for unit in (60, 3600, 86400)}
        if any(word in coarse or (word < 10**20 and str(word)[:8] in days) for word in stream.seed_words):
            return True
    values = [word for word in stream.seed_words if word < 1 << 70]
    if stream.text and re.fullmatch(r"\d{1,12}\.\d+", stream.text):
        values = [int(float(stream.text))]
    scales = (1, 10**3, 10**6, 10**9)
    return any(started - _SLACK_S <= value / scale <= stream.time + 1 for value in values for scale in scales)


def _reading_frame(stream: Stream) -> Frame | None:
    return next((frame for frame in blame.own_frames(stream.stack) if frame.reads), None)


def looks_like(stream: Stream, other: Stream | None = None) -> str | None:
    """What the seed seems to come from, going by its value in one or two runs and by the code around it."""
    both = [stream] if other is None else [stream, other]
    if all(map(_is_the_time, both)):
        return "clock"
    if other is not None:
        pids = [[link.header.get("pid", 0) for link in each.process.lineage()] for each in both]
        steps = {b - a for a, b in zip(stream.seed_words, other.seed_words, strict=False)} - {0}
        if steps & {b - a for a, b in zip(*pids, strict=False)}:
            return "pid"
    frame = _reading_frame(stream)
    if frame and frame.reads:
        return frame.reads[0]
    if other is not None and any(0 < step <= other.time - stream.time + 1 for step in steps):
        return "clock" if max(stream.seed_words) > 10**9 else None
    return None


def evidence(stream: Stream, other: Stream) -> Hashable | None:
    """Something that marks this as a cause of its own; seeds with the same evidence have one cause."""
    frame, kind = _reading_frame(stream), looks_like(stream, other)
    if frame and frame.reads:
        return frame.file, frame.reads[1]
    return (kind, stream.seed, other.seed) if kind else None


def describe(pairs: list[tuple[Stream, Stream | None]]) -> Finding:
    stream, other = pairs[0]
    depth = blame.seeding_depth(stream.stack)
    kind = looks_like(stream, other)
    source, help = _LOOKS.get(kind or "", ("", "derive the seed from one that is fixed, or make it a setting"))
    what = stream.title if stream.label or stream.name else "a generator"
    subject = f"{plural(len(pairs), 'stream')} are" if len(pairs) > 1 else f"{what} is"
    if stream.seed is None:
        message = f"{subject} given a state that differs between runs"
        label = "the state is set here"
        help = "if the program resumes from its own checkpoint, give each run its own folder; see RNGTRACE_ATTEMPT"
    else:
        values = [each.text or events.show_seed(each.seed or 0) for each in (stream, other) if each]
        differs = "a value that differs between runs" if other else "a value that won't be the same next time"
        message = f"{subject} seeded with {differs}" + (f"; it looks like {source}" if source else "")
        label = "the seed was " + ", then ".join(values)
    details = []
    frame = _reading_frame(stream)
    if frame and frame.reads and (frame.file, frame.reads[1]) != stream.stack[depth][:2]:
        details.append(Detail("taken in at", Location(frame.file, frame.reads[1], frame.function)))
    places = dict.fromkeys(blame.locate(s.stack[blame.seeding_depth(s.stack)]) for s, _ in pairs if s.stack)
    details += [Detail("also at", place) for place in list(places)[1:4]]
    if stream.first_use:
        details.append(blame.first_draw(stream.first_use))
    processes = [each.process for each, _ in pairs]
    severity = "error" if other else "warning"
    finding = blame.new_finding(
        "unstable-seed", severity, message, help, stream.stack, depth, processes, details, label, stream.scope
    )
    finding._streams = [each for each, _ in pairs]
    return finding


def find_in_one_run(trace: Trace) -> list[Finding]:
    """One run can only show a seed that is plainly the time at which it was used."""
    groups: dict[Hashable, list[tuple[Stream, Stream | None]]] = {}
    seeded = [stream for stream in trace.streams if stream.source == events.SEED and stream.first_use]
    timed = [stream for stream in seeded if not stream.parent and _is_the_time(stream)]
    made, hits = (Counter(id(stream.stack) for stream in streams) for streams in (seeded, timed))
    for stream in timed:
        if 2 * hits[id(stream.stack)] > made[id(stream.stack)]:  # among a million drawn seeds, one is the time
            frame = _reading_frame(stream)
            cause = (frame.file, frame.reads[1]) if frame and frame.reads else stream.seed
            groups.setdefault(cause, []).append((stream, None))
    return [describe(pairs) for pairs in groups.values()]
