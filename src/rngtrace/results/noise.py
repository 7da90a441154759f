"""The parts of a line of output that differ in every run of a correct program.

Each pattern needs more than a number: a unit, a label, or a shape that no result has. A bare number or a digest is
never noise here.
"""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from rngtrace.format.record import Word
from rngtrace.usercode.evaluation import words_of

NUMBER = r"[-+]?(?:\d[\d,_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_START = r"(?<![\w.])"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1}
_SECONDS |= {"millisecond": 1e-3, "microsecond": 1e-6, "msec": 1e-3, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_TIME_UNIT = "|".join(sorted(_SECONDS, key=len, reverse=True))
_DAY = 86400
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DURATIONS = {"time", "times", "elapsed", "duration", "dur", "took", "runtime", "walltime", "seconds", "secs", "sec"}
_DURATIONS |= {"latency", "timer", "ms", "dt"}
_GAUGES = {"fps", "sps", "throughput", "eta", "remaining", "timestamp", "pid", "port", "rss", "memory", "mem"}
_NOT_DURATIONS = {"step", "steps", "limit", "horizon"}  # `time_step` counts


class RunFacts(NamedTuple):
    """What is known of the run that printed a line. It tells its own timings from results that are times."""

    start: float
    seconds: float
    pids: frozenset[int] = frozenset()

    def allows(self, seconds: float) -> bool:
        """CPU time adds up over the cores."""
        return abs(seconds) <= (self.seconds + 0.05) * (os.cpu_count() or 1)


def _value(text: str) -> float:
    return float(text.replace(",", "").replace("_", ""))


def measures_the_run(label: str, value: str, run: RunFacts) -> bool:
    """Whether a number under this label is a timing, a rate or the like."""
    words = words_of(label)
    if _GAUGES.intersection(words) or re.search(r"(per[_ ]|/)s(ec|econd)?\b", label):
        return True
    is_duration = _DURATIONS.intersection(words) and words[-1] not in _NOT_DURATIONS
    return bool(is_duration) and run.allows(_value(value) * (1e-3 if "ms" in words else 1))


def _is_a_duration(match: re.Match[str], run: RunFacts) -> bool:
    return run.allows(_value(match["noise"]) * _SECONDS[match["unit"]])


def _is_now(match: re.Match[str], run: RunFacts) -> bool:
    return abs(int(match["noise"][:10]) - run.start) <= run.seconds + 60


def _is_today(match: re.Match[str], run: RunFacts) -> bool:
    """In any time zone. Another day's date is data, even if the program computed it from today's."""
    moments = range(int(run.start) - _DAY, int(run.start + run.seconds) + _DAY + 1, _DAY // 2)
    return re.sub(r"\D", "", match["day"]) in {time.strftime("%Y%m%d", time.gmtime(moment)) for moment in moments}


class NoiseKind(Word):
    IDENTIFIERS = "identifiers"
    TEMPORARY_PATHS = "temporary paths"
    ADDRESSES = "addresses"
    DATES = "dates"
    RATES = "rates"
    TIMINGS = "timings"
    MEMORY_USE = "memory use"
    MEASUREMENTS = "measurements"
    PADDING = "padding"
    ORDER = "the order of workers' lines"


class Noise(NamedTuple):
    kind: NoiseKind
    pattern: re.Pattern[str]  # its group `noise`, or else all of it
    holds: Callable[[re.Match[str], RunFacts], bool] = lambda match, run: True


@cache
def _temporary_paths() -> Noise:
    """Not at import, which may happen inside a user's program: `gettempdir` writes a file and fixes its answer."""
    folders = "|".join(map(re.escape, {tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"}))
    pattern = rf"(?:{folders})/(?P<noise>(?:pytest-of-\w+/)?[\w.-]+)|\btmp[a-z0-9_]{{8}}"
    return Noise(NoiseKind.TEMPORARY_PATHS, re.compile(pattern))


_NOISES = (
    Noise(
        NoiseKind.IDENTIFIERS,
        re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}\b"),
    ),
    Noise(
        NoiseKind.IDENTIFIERS,
        re.compile(
            r"(?i)\b(?:(?:run|job|trial|session|experiment|study|request|trace|actor|node|thread)[ _-]?(?:id|name)|run|job|session)"
            r"[\"']?[ :=#]+[\"']?(?P<noise>(?=[\w-]*[a-z-])(?=[\w-]*\d)[\w-]{5,}|\d{5,})(?![\w.])"
        ),
    ),
    Noise(
        NoiseKind.IDENTIFIERS, re.compile(r"(?<![\w.])\d{3,7}(?![\w.])"), lambda match, run: int(match[0]) in run.pids
    ),
    Noise(
        NoiseKind.ADDRESSES,
        re.compile(
            r"(?i)(?<= at )0x[0-9a-f]{6,}|\b0x(?:7f|55|56)[0-9a-f]{10}\b|(?:localhost|\b\d+\.\d+\.\d+\.\d+):\d+"
        ),
    ),
    Noise(
        NoiseKind.DATES,
        re.compile(
            r"(?<!\d)(?P<day>20\d\d([-/_.]?)[01]\d\2[0-3]\d)"
            r"[-T_ ]?[0-2]\d([-:_.]?)[0-5]\d(?:\3[0-6]\d(?:[.,_-]\d+)?)?(?!\d)"
        ),
        _is_today,
    ),
    Noise(
        NoiseKind.DATES,
        re.compile(rf"{_MONTH}\d\d_\d\d-\d\d-\d\d|(?<![\d:])(?<![-/]\d\d[-/]\d\d[T ])\d+:[0-5]\d:[0-6]\d(?:[.,]\d+)?"),
    ),
    Noise(NoiseKind.DATES, re.compile(r"(?<![\d.])(?P<noise>\d{10}(?:\.\d+|\d{3}|\d{6}|\d{9})?)(?!\d)"), _is_now),
    Noise(
        NoiseKind.RATES,
        re.compile(rf"{_START}{NUMBER} ?(?:[\w-]* ?(?:/ ?|per )s(?:ec|econd)?|(?:{_TIME_UNIT})/\w+|[fF][pP][sS]|Hz)\b"),
    ),
    Noise(
        NoiseKind.TIMINGS,
        re.compile(rf"{_START}(?:\d+m ?)?(?P<noise>{NUMBER}) ?(?P<unit>{_TIME_UNIT})s?\b"),
        _is_a_duration,
    ),
    Noise(NoiseKind.MEMORY_USE, re.compile(rf"{_START}{NUMBER} ?[kKMGT]i?B\b")),
    Noise(
        NoiseKind.MEASUREMENTS,
        re.compile(
            rf"(?<![\w/])(?P<label>[A-Za-z][A-Za-z_/]*(?: [A-Za-z]+)?(?: ?\(\w+\))?)"
            rf"[\"']?(?: *[:=|] *| +)(?:\w+\.float\d+\(|[\"'])?(?P<noise>{NUMBER})"
        ),
        lambda match, run: measures_the_run(match["label"], match["noise"], run),
    ),
)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08")
_PROGRESS_BAR = re.compile(r"^.*?(?:\d+%\|[^|]*\| *\S+/\S+|\d+\w+) \[[\d:]+[<,][^\]]*\]")
_PADDING = re.compile(r"([ \t=_─━-])\1+")
_LONGEST = 5000


def as_shown(line: str) -> str:
    """What stays on the screen, less any progress bar: how often that is redrawn is up to the clock."""
    if "\r" not in line and "\x1b" not in line:
        return line
    redraws = [_PROGRESS_BAR.sub("", text) for text in _ESCAPES.sub("", line).split("\r")]
    return next((text for text in reversed(redraws) if text.strip()), "")


def without_noise(line: str, run: RunFacts) -> tuple[str, dict[NoiseKind, list[str]]]:
    """The line with a mark for each noisy part, and those parts by their kind."""
    found: dict[NoiseKind, list[str]] = {}
    for noise in (_temporary_paths(), *_NOISES) if len(line) <= _LONGEST else ():

        def mark(match: re.Match[str], noise: Noise = noise) -> str:
            if not noise.holds(match, run):
                return match[0]
            found.setdefault(noise.kind, []).append(match[0])
            before = match.start("noise") - match.start() if "noise" in match.re.groupindex and match["noise"] else 0
            return f"{match[0][:before]}\0"

        line = noise.pattern.sub(mark, line)
    return _PADDING.sub(r"\1", line).strip(), found  # a table's columns widen with what is in them
