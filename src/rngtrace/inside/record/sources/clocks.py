"""Record clocks, and hand a run the readings of an earlier one.

A site's record is its steps in nanoseconds, doubled. Where the record runs out, time goes on at its real pace from
the last reading that was handed out, so it never jumps back to the present.

A loop that waits for something real polls more or less often than it did in the recording. So that this shifts no
later reading, a function's readings are grouped in rounds, each begun by a reading at its first site. In a record,
an odd number is twice the round that the following steps belong to, plus one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.sources.sites import LiveSite


class _Rounds:
    """One function's use of one clock."""

    def __init__(self, first: LiveSite) -> None:
        self.first, self.offset = first, 0


class _Track:
    """One site's place in its record, and in the one that it is writing."""

    def __init__(self, site: LiveSite, clock: str) -> None:
        self.rounds = _rounds.setdefault((site.function, clock), _Rounds(site))
        self._site, self.is_first = site, self.rounds.first is site
        self._recalled = self._recalled_round = self._logged = self._logged_round = 0

    @property
    def _round(self) -> int:
        return 0 if self.is_first else self.rounds.first.calls

    def recall(self) -> int | None:
        recorded, now = self._site.recorded, self._round
        while recorded:
            if recorded[0] & 1:
                self._recalled_round = recorded.popleft() >> 1
            elif self._recalled_round > now:
                break
            else:
                self._recalled += recorded.popleft() >> 1
                if self._recalled_round == now:
                    return self._recalled
        return None

    def log(self, reading: int) -> None:
        if self._logged_round != self._round:
            self._logged_round = self._round
            self._site.log(2 * self._round + 1)
        self._site.log(2 * (reading - self._logged))
        self._logged = reading


_rounds: dict[Hashable, _Rounds] = {}
_tracks: dict[LiveSite, _Track] = {}
recorder.on_change += [_rounds.clear, _tracks.clear]


class HeldClock:
    """One clock as the program sees it. A forked child goes on with its parent's."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._offset = self._carried = self._last_real = 0
        self._origin: int | None = None
        self._last: LiveSite | None = None

    @guarded
    def read(self, site: LiveSite, real: int, as_seen: Callable[[int], int] = int) -> int | None:
        """What to return in place of `real`, or None. `as_seen` rounds a time as the program gets it."""
        track = _tracks.get(site) or _tracks.setdefault(site, _Track(site, self._name))
        reading = self._paced(real, site.pins.pace) if site.free else self._held(site, track, real, as_seen)
        track.log(reading)
        return None if reading == real else reading

    def _paced(self, real: int, pace: float) -> int:
        self._origin = self._origin or real
        return real + int((real - self._origin) * (pace - 1))

    def _held(self, site: LiveSite, track: _Track, real: int, as_seen: Callable[[int], int]) -> int:
        if (recalled := track.recall()) is not None:
            if site.pins.stretch > 1:  # rounded first, so that even the shortest duration is stretched exactly
                recalled = as_seen(recalled) * site.pins.stretch
            self._offset = track.rounds.offset = recalled + site.pins.later_by.get(self._name, 0) - real
        elif site.pins.stretch > 1:  # where the record has run out, durations are still stretched
            self._offset += (site.pins.stretch - 1) * (real - (self._last_real or real))
            track.rounds.offset = self._offset
        elif track.is_first:
            track.rounds.offset = self._offset
        self._last_real = real
        shift = site.pins.shifts.get(site.key, 0)
        if site.pins.carry:
            self._carried += shift * (site is not self._last)  # two readings on one line are one moment
            shift, self._last = self._carried, site
        return real + track.rounds.offset + shift
