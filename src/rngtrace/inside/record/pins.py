"""Hand a program the seeds and states that an earlier run had."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from typing import Any

from orjson import loads
from xxhash import xxh3_64_hexdigest

from rngtrace.format import pins
from rngtrace.format.pins import ExpectedDraws, ProcessPins, SourcePins, make_key, place_of
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.system import read_file
from rngtrace.isolation.stdlib import os


class PinLookup:
    """A seeding is known by its functions and its number among their seedings, so moved lines don't matter."""

    def __init__(self, folder: str | None = None, process: str = "") -> None:
        self._seedings: dict[str, int] = {}
        self._folder, self.process = folder or "", process
        self.sources, own = SourcePins(), ProcessPins()
        if folder:
            self.sources = SourcePins(**loads(self._read(pins.SOURCES_FILE)))
            with Passing(FileNotFoundError):
                own = ProcessPins(**loads(self._read(pins.file_for(process))))
        self._values, self.has_values, self.readings = own.values, bool(own.values), own.readings
        self.expected_draws = ExpectedDraws(**own.draws) if own.draws else None

    def _read(self, name: str) -> bytes:
        return read_file(os.path.join(self._folder, name))

    @cached_property
    def _seen(self) -> memoryview:
        return memoryview(self._read(pins.SEEN_FILE)).cast("Q")

    def _was_seen(self, place: str, seed: object) -> bool:
        index = bisect_left(self._seen, digest := pins.seen_digest(place, seed))
        return index < len(self._seen) and self._seen[index] == digest

    def next_key(self, *place: str) -> str:
        name = xxh3_64_hexdigest("|".join(place).encode())[:12]
        return make_key(name, self.next_number(name))

    def next_number(self, place: str) -> int:
        self._seedings[place] = number = self._seedings.get(place, 0) + 1
        return number

    def value(self, key: str, given: object = None) -> Any:
        """What to use at this seeding instead of `given`, or None."""
        pin = self._values.get(key)
        if pin is None or given is None:
            return pin
        # A seed that the recording had here at another time is a pool's task that went to another worker.
        return None if given == pin or self._was_seen(place_of(key), given) else pin
