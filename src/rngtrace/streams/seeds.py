"""Guess what an unstable seed comes from, by its value and by the code around it."""

from __future__ import annotations

import ast
import re
import time
from collections.abc import Hashable, Iterable

from rngtrace.format.frames import Location
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.usercode.syntax import nodes_of

_SLACK_S = 3
_SMALLEST_PID = 300


def taken_in(stream: Stream) -> tuple[str, Location] | None:
    """What unstable thing the seeding depends on, and the line that took it in."""
    for frame in blame.own_frames(stream.stack):
        if frame.reads:
            return frame.reads.kind, frame.location._replace(line=frame.reads.line)
    return None


def _is_the_date(stream: Stream) -> bool:
    """Or the minute or the hour. Only with the clock in sight: a literal may well be today's date."""
    reading = taken_in(stream)
    if not reading or reading[0] != "clock":
        return False
    days = {time.strftime("%Y%m%d", convert(stream.time)) for convert in (time.localtime, time.gmtime)}
    coarse = {int(stream.time // unit) for unit in (60, 3600, 86400)}
    return any(word in coarse or (word < 10**20 and str(word)[:8] in days) for word in stream.seed_words)


def is_spelt_out(stream: Stream, sources: Iterable[str]) -> bool:
    """A literal is the same tomorrow, whatever it looks like today."""
    literals = (node.value for source in sources for node in nodes_of(source) if isinstance(node, ast.Constant))
    return not set(map(str, stream.seed_words)).isdisjoint(map(str, literals))


def _is_a_timestamp(stream: Stream) -> bool:
    """In seconds or any finer unit, from the time between the process's start and the seeding."""
    values = [word for word in stream.seed_words if word < 1 << 70]
    if stream.text and re.fullmatch(r"\d{1,12}\.\d+", stream.text):
        values = [int(float(stream.text))]
    earliest, scales = stream.process.header.time - _SLACK_S, (1, 10**3, 10**6, 10**9)
    return any(earliest <= value / scale <= stream.time + 1 for value in values for scale in scales)


def is_the_time(stream: Stream) -> bool:
    spells_a_time = stream.text and re.search(r"\d\d:\d\d:\d\d\.\d", stream.text)
    return bool(spells_a_time) or _is_the_date(stream) or _is_a_timestamp(stream)


def _steps(first: Stream, second: Stream) -> set[int]:
    return {after - before for before, after in zip(first.seed_words, second.seed_words, strict=False)} - {0}


def _moves_with_the_pid(first: Stream, second: Stream) -> bool:
    """Two runs' pids lie close, so a small counter moves by as much now and then."""
    lineages = zip(first.process.lineage(), second.process.lineage(), strict=False)
    pids = (after.header.pid - before.header.pid for before, after in lineages)
    return max(first.seed_words, default=0) >= _SMALLEST_PID and not _steps(first, second).isdisjoint(pids)


def _moves_with_the_clock(first: Stream, second: Stream) -> bool:
    """As the time with an offset does."""
    passed = second.time - first.time + 1
    return any(0 < step <= passed for step in _steps(first, second)) and max(first.seed_words) > 10**9


def looks_like(stream: Stream, other: Stream | None = None) -> str | None:
    """A `Reading.kind`. `other` is the same stream in another run."""
    if is_the_time(stream) and (other is None or is_the_time(other)):
        return "clock"
    if other and _moves_with_the_pid(stream, other):
        return "pid"
    if reading := taken_in(stream):
        return reading[0]
    return "clock" if other and _moves_with_the_clock(stream, other) else None


def line_that_took_it_in(stream: Stream) -> tuple[str, int] | None:
    reading = taken_in(stream)
    return (reading[1].file, reading[1].line) if reading else None


def sign(stream: Stream, other: Stream) -> Hashable | None:
    """Return something that marks this as a cause of its own; seeds with the same sign have one cause."""
    kind = looks_like(stream, other)
    return line_that_took_it_in(stream) or ((kind, stream.seed, other.seed) if kind else None)
