"""Recognise a run's own dates, names and addresses, by what is known of that very run. This needs no experiment."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

from rngtrace.format.notes import ID_DIGITS
from rngtrace.model.produced import Notes
from rngtrace.model.trace import Ending, Trace
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.tokens import Form, Token

MARK = "\x04"  # stands for one of them in a line
_SLACK_S = 2
_DAY_S = 86400
_SMALLEST_PID = 100  # below that, as in a container, too many counts are equal to one
_NEAR = 1 << 36  # two addresses in one region of memory
_FEW = 20  # among so many identifiers, four digits tell one
_MOST_NAMES = 2000
_FRACTION = r"(?:\.\d+|[,_:-](?:\d{6}|\d{3})(?!\d|\.\d)|\d{6}|\d{3})?"
_DAY_FORMATS = (
    "%Y %m %d",
    "%y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %m %y",
    "%m %d %y",
    "%m %d",
    "%d %m",
    "%b %d",
    "%d %b",
)
_ANOTHER_DAY = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]$")
_HEX = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])(?<!\d\.)[0-9a-f]{4,}", re.IGNORECASE)
_NAMES_SOMETHING = re.compile(r"(?i)(?:/[\w.-]*|(?:id|name|run|job|session|tag)\W{0,4})$")
_WORKER = re.compile(r"(?:Thread(?:PoolExecutor)?|Process|Worker)-\d+(?:[_:]\d+)?")


def _either(options: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(set(options), reverse=True))})"


class OwnMarks:
    """Of one run."""

    def __init__(self, trace: Trace) -> None:
        ending = trace.ending or Ending(0)
        self._notes, self._has_workers = ending.notes or Notes(since=ending.time - ending.seconds), trace.has_workers
        self._since, self._until = self._notes.since - _SLACK_S, ending.time + _SLACK_S
        self._pids = {process.header.pid for process in trace.processes}
        self.seconds, self._began = ending.seconds, trace.header.time if trace.processes else 0

    def _moments(self, every: int, margin: int = 0) -> Iterator[time.struct_time]:
        until = min(self._until, self._since + 2 * _DAY_S) + margin  # by then every minute of the day has come
        for moment in (*range(int(self._since) - margin, int(until), every), self._until):
            yield from (time.localtime(moment), time.gmtime(moment))

    @cached_property
    def _minutes(self) -> set[tuple[int, int]]:
        return {(hour, at.tm_min) for at in self._moments(60) for hour in (at.tm_hour, at.tm_hour % 12 or 12)}

    @cached_property
    def _dates(self) -> re.Pattern[str]:
        """A time of day during the run; without separators or seconds, or in another zone, only after its date."""
        days = (time.strftime(each, at) for at in self._moments(_DAY_S // 2, _DAY_S) for each in _DAY_FORMATS)
        day = _either(re.escape(each).replace(r"\ ", "[-/_. ]?") for each in days)
        minute = _either(f"{minute:02}" for _, minute in self._minutes)
        times = _either(f"{f'0?{hour}' if hour < 10 else hour}[-:_.]{minute:02}" for hour, minute in self._minutes)
        dated = rf"{day}\W?[T_\W]{{0,2}}[0-2]\d[-:_.h]?{minute}(?:[-:_.m]?[0-6]\d{_FRACTION})?"
        return re.compile(rf"(?<!\d)(?:{dated}|(?P<bare>{times}[-:_.][0-6]\d{_FRACTION}))(?!\d)")

    @cached_property
    def _temporary_names(self) -> re.Pattern[str] | None:
        names = list(self._notes.names)
        if len(names) > _MOST_NAMES:
            return re.compile(r"(?<=tmp)\w{8}")
        return re.compile(_either(map(re.escape, names))) if names else None

    @cached_property
    def _ends(self) -> tuple[set[str], set[str]]:
        """How its UUIDs begin and end, and how its other random bytes begin."""
        uuids, tokens = self._notes.uuids, self._notes.tokens
        sizes = range(4 if len(uuids) + len(tokens) <= _FEW else ID_DIGITS, ID_DIGITS + 1)
        ends = {end for first, last in uuids for size in sizes for end in (f"{first[:size]}<", f">{last[-size:]}")}
        return ends, {f"{first[:size]}<" for first in tokens for size in sizes}

    def _is_an_identifier(self, match: re.Match[str]) -> bool:
        digits, (of_uuids, of_tokens) = match[0].lower(), self._ends
        if f"{digits[:ID_DIGITS]}<" in of_uuids or f">{digits[-ID_DIGITS:]}" in of_uuids:
            return True
        # Random bytes may as well be data.
        before = match.string[max(match.start() - 60, 0) : match.start()]
        return f"{digits[:ID_DIGITS]}<" in of_tokens and bool(_NAMES_SOMETHING.search(before))

    def _is_a_date(self, match: re.Match[str]) -> bool:
        return not (match["bare"] and _ANOTHER_DAY.search(match.string[max(match.start() - 11, 0) : match.start()]))

    def masked(self, line: str) -> tuple[str, dict[NoiseKind, list[str]]]:
        """Return the line with a mark for each of the run's own dates and names, and those by their kind."""
        found: dict[NoiseKind, list[str]] = {}
        for kind, pattern, holds in (
            (NoiseKind.TEMPORARY_PATHS, self._temporary_names, bool),
            (NoiseKind.IDENTIFIERS, _HEX if any(self._ends) else None, self._is_an_identifier),
            (NoiseKind.IDENTIFIERS, _WORKER if self._has_workers else None, bool),
            (NoiseKind.DATES, self._dates, self._is_a_date),
        ):
            for match in reversed(list(pattern.finditer(line))) if pattern else ():
                if holds(match):
                    found.setdefault(kind, []).append(match[0])
                    line = line[: match.start()] + MARK + line[match.end() :]
        return line, found

    def _is_now(self, token: Token, number: float) -> bool:
        if token.form is Form.CLOCK_FACE:
            return tuple(map(float, token.text.split(":"))) in self._minutes
        if len(token.text) == 6 and token.text.isdigit() and divmod(int(number) // 100, 100) in self._minutes:
            return int(number) % 100 <= 60
        return any(self._since <= number / scale <= self._until for scale in (1, 1e3, 1e6, 1e9))

    def kind_of(self, token: Token) -> NoiseKind | None:
        """Return what the value is, if it is one of the run's own times, addresses or pids."""
        if token.form not in (Form.NUMBER, Form.CLOCK_FACE, Form.ADDRESS) or (number := token.number) is None:
            return None
        if number > _NEAR and any(abs(number - address) < _NEAR for address in self._notes.addresses):
            return NoiseKind.ADDRESSES
        if self._is_now(token, number):
            return NoiseKind.DATES
        return NoiseKind.IDENTIFIERS if number >= _SMALLEST_PID and self._whole(token) in self._pids else None

    def _whole(self, token: Token) -> int | None:
        """Return its digits as a number. A file's name may have a pid, a dot and a count."""
        digits = token.text.partition(".")[0]
        return int(digits) if digits.isdigit() and len(token.text) < len(digits) + 4 and len(digits) < 10 else None

    def may_be_an_id(self, token: Token) -> bool:
        """Return whether the system gave this number to some process or thread during the run."""
        return min(self._pids, default=0) <= (self._whole(token) or -1) <= max((self._notes.last_pid, *self._pids))

    def seconds_ahead(self, token: Token) -> float | None:
        """Return how long after the run's start this time of day comes, if it is one."""
        if token.form is not Form.CLOCK_FACE or token.text.count(":") != 2:
            return None
        start = time.localtime(self._began)
        return (token.seconds - 3600 * start.tm_hour - 60 * start.tm_min - start.tm_sec) % _DAY_S

    def may_be_an_uptime(self, token: Token) -> bool:
        return bool(self._notes.boot) and self._since <= (token.number or 0) + self._notes.boot <= self._until


_marks: WeakKeyDictionary[Trace, OwnMarks] = WeakKeyDictionary()


def marks_of(trace: Trace) -> OwnMarks:
    if trace not in _marks:
        _marks[trace] = OwnMarks(trace)
    return _marks[trace]
