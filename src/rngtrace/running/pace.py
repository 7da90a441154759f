"""Tell the user how a long run is getting on."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rngtrace.format.tail import COUNT, FIRST, HEADER_BYTES

REPORT_EVERY_S = 30.0
LONG_RUN_S = 180.0
_MOST_REPORTS = 20  # for one run
_ENOUGH_ENTRIES = 100


class Length(NamedTuple):
    """How far a run has got."""

    seconds: float
    entries: int  # in its draw logs, which have one for each draw and each step


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def report_on(number: int, so_far: Length, first: Length | None, logs_alike: bool) -> str:
    """`logs_alike` says that the run logs just what the first did. If not, only the time can be compared."""
    begun = f"run {number}: {_duration(so_far.seconds)} so far"
    if first is None:
        return begun
    by_entries = logs_alike and first.entries >= _ENOUGH_ENTRIES and so_far.entries
    share = so_far.entries / first.entries if by_entries else so_far.seconds / first.seconds
    if share >= 1:
        return f"{begun}, and past where run 1 ended after {_duration(first.seconds)}"
    # Loading and compiling come before the first draws, so an early share says little about this run's pace.
    left = (1 - share) * (so_far.seconds / share if share > 0.5 else first.seconds)
    return f"{begun}, {share:.0%} of the way that run 1 went; about {_duration(left)} left in this run"


class Pace:
    """Is called a few times a second while a run is under way."""

    def __init__(self, run: str, say: Callable[[Length], None], first: Length | None) -> None:
        self._run, self._say = Path(run), say
        self._entries: dict[Path, int] = {}  # a process removes its tail as it ends
        self._began = self._looked = self._said = time.monotonic()
        self._first_seconds = first.seconds if first else 0

    @property
    def length(self) -> Length:
        return Length(time.monotonic() - self._began, sum(self._entries.values()))

    def __call__(self) -> None:
        now = time.monotonic()
        if now > self._looked + REPORT_EVERY_S / 30:
            self._looked = now
            for tail in self._run.glob("*.tail"):
                with suppress(OSError, ValueError, IndexError), tail.open("rb") as file:
                    header = array("Q", file.read(HEADER_BYTES))
                    self._entries[tail] = header[FIRST] + header[COUNT]
        expected = max(self._first_seconds, now - self._began)
        if now > self._said + max(REPORT_EVERY_S, expected / _MOST_REPORTS):
            self._said = now
            self._say(self.length)
