"""Hand a program the seeds and states that an earlier run had. The file is plain JSON, and only read as data."""

from __future__ import annotations

from collections import Counter
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from rngtrace.record.system import read_file


class Pins:
    """A seeding is known by its functions and its turn among their seedings, so moved lines don't matter."""

    def __init__(self, path: str | None = None, process: str = "") -> None:
        self._turns: Counter[str] = Counter()
        stored = orjson.loads(read_file(path)) if path else {}
        self._values: dict[str, Any] = stored.get("values", {}).get(process, {})
        self._seen = {place: set(map(str, seeds)) for place, seeds in stored.get("seen", {}).items()}

    def next_key(self, *place: str) -> str:
        name = xxh3_64_hexdigest("|".join(place).encode())[:12]
        self._turns[name] += 1
        return f"{name}#{self._turns[name]}"

    def value(self, key: str, given: object = None) -> Any:
        """What to use at this seeding instead of `given`, or None."""
        # A seed that the recording had here at another turn is a pool's task that went to another worker.
        if given is not None and str(given) in self._seen.get(key.partition("#")[0], ()):
            return None
        return self._values.get(key)
