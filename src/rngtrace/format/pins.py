"""The file that hands a run the seeds and states of an earlier one. It is plain JSON, and only read as data."""

from __future__ import annotations

from typing import Any

import orjson

from rngtrace.format.codec import EncodedSeed
from rngtrace.format.record import Record


class ExpectedDraws(Record):
    """A process's draws in order, for a replay to follow as it runs."""

    sites: list[str]  # signatures; `order` holds indices into them
    count: int
    order: str
    digests: str


class Pins(Record):
    values: dict[str, dict[str, Any]]  # for each process and key, an encoded seed or a snapshot
    seen: dict[str, list[EncodedSeed]]  # for each place, every seed that the recording had there
    draws: dict[str, ExpectedDraws]  # for each process, if the replay is to break where it leaves them


def decode_pins(text: bytes) -> Pins:
    stored = orjson.loads(text)
    draws = {process: ExpectedDraws(**fields) for process, fields in stored["draws"].items()}
    return Pins(values=stored["values"], seen=stored["seen"], draws=draws)


def make_key(place: str, occurrence: int) -> str:
    return f"{place}#{occurrence}"


def place_of(key: str) -> str:
    return key.partition("#")[0]
