"""Hand a program the seeds and states that an earlier run had."""

from __future__ import annotations

from collections import Counter
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.format.pins import Pins, SourcePins, decode_pins, make_key, place_of
from rngtrace.record.system import read_file


class PinLookup:
    """A seeding is known by its functions and its number among their seedings, so moved lines don't matter."""

    def __init__(self, path: str | None = None, process: str = "") -> None:
        self._seedings: Counter[str] = Counter()
        pins = decode_pins(read_file(path)) if path else Pins(values={}, seen={}, draws={}, sources=SourcePins())
        self.process = process
        # Earlier releases took a Slurm job's only process for rank 0.
        if "rank-0" in pins.values and pins.values.keys().isdisjoint((process, "main", "rank-1")):
            process = "rank-0" if process == "main" else f"rank-0/{process}"
        self._values = pins.values.get(process, {})
        self._seen = {place: set(map(str, seeds)) for place, seeds in pins.seen.items()}
        self.expected_draws = pins.draws.get(process)
        self.sources = pins.sources
        self.readings = pins.sources.readings.get(process, {})
        pins.sources.readings = {}  # the other processes' would only take up memory

    def next_key(self, *place: str) -> str:
        name = xxh3_64_hexdigest("|".join(place).encode())[:12]
        self._seedings[name] += 1
        return make_key(name, self._seedings[name])

    def value(self, key: str, given: object = None) -> Any:
        """What to use at this seeding instead of `given`, or None."""
        # A seed that the recording had here at another time is a pool's task that went to another worker.
        if given is not None and str(given) in self._seen.get(place_of(key), ()):
            return None
        return self._values.get(key)
