"""Tell which of the values that differ between two runs only follow from the pid.

A line that may use its pid to reach a process always gets the real one, so it differs in every experiment. That must
not hide another cause. A value counts as following from the pid if it is the same but for the pid, if its statement
reads the pid, or if its statement names a value that follows from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from rngtrace.format.events import SourceKind
from rngtrace.format.values import LineValue
from rngtrace.model.trace import SourceSite, Trace
from rngtrace.search.candidates import sites_of
from rngtrace.search.other_values import Values

_Pair = tuple[LineValue, LineValue]


class PidEffects(NamedTuple):
    rest: Values  # the second run's values, with the first run's in place of those that follow from the pid
    site: SourceSite | None  # the reading that the last of those follows from


def _is_one_variable(pair: _Pair) -> bool:
    return (pair[0].location, pair[0].name) == (pair[1].location, pair[1].name)


def _statements(first: Sequence[LineValue], second: Sequence[LineValue]) -> Iterator[list[_Pair]]:
    """Yield the values of each statement in both runs, for as long as the runs take the same way."""
    pairs = takewhile(_is_one_variable, zip(first, second, strict=False))
    return (list(group) for _, group in groupby(pairs, lambda pair: pair[0].location))


class _Origins:
    """Goes through the statements of two runs, and remembers which reading of the pid each value follows from."""

    def __init__(self, runs: Sequence[Trace], sites: Sequence[SourceSite]) -> None:
        self._first_site = sites[0]
        self._by_line = {site.slot.stack[site.depth].file_line: site for site in sites}
        self._pids = ["|".join(rf"(?<!\d){process.header.pid}(?!\d)" for process in run.processes) for run in runs]
        self._by_digests: dict[tuple[int, int], SourceSite] = {}
        self.last: SourceSite | None = None
        self.last_computed: SourceSite | None = None  # of a value that is more than the pid itself

    def _holds_only_the_pid(self, pair: _Pair) -> bool:
        masked = [re.sub(pids, "", value.text) for value, pids in zip(pair, self._pids, strict=True)]
        return pair[0].text != pair[1].text and masked[0] == masked[1]

    def follows_from_the_pid(self, statement: Sequence[_Pair]) -> bool:
        differing = {(one.digest, other.digest): (one, other) for one, other in statement if one.digest != other.digest}
        bare = sum(map(self._holds_only_the_pid, differing.values()))
        location = statement[0][0].location
        known = (self._by_digests[digests] for digests in differing if digests in self._by_digests)
        origin = self._by_line.get((location.file, location.line)) or next(known, self._first_site if bare else None)
        if not (origin and differing):
            return False
        self._by_digests |= dict.fromkeys(differing, origin)
        self.last = origin
        if bare < len(differing):
            self.last_computed = origin
        return True


def pid_effects(runs: Sequence[Trace], values: Sequence[Values]) -> PidEffects:
    """Take what follows from a pid that was not held out of the second run's values."""
    unheld = [site for site in sites_of(runs[0], SourceKind.PID) if not site.slot.count]
    if not unheld:
        return PidEffects(values[1], None)
    origins, rest = _Origins(runs, unheld), dict(values[1])
    for process in sorted(values[0].keys() & values[1].keys()):
        kept: list[LineValue] = []
        for statement in _statements(values[0][process], values[1][process]):
            is_excused = origins.follows_from_the_pid(statement)
            kept += [one if is_excused else other for one, other in statement]
        rest[process] = [*kept, *values[1][process][len(kept) :]]
    return PidEffects(rest, origins.last_computed or origins.last)
