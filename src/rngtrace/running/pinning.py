"""Turn streams of a recording into the pins that another run is handed."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson

from rngtrace.errors import RngtraceError
from rngtrace.format import encoding
from rngtrace.format.codec import encode_seed, pack
from rngtrace.format.events import Origin
from rngtrace.format.frames import signature
from rngtrace.format.pins import (
    SEEN_FILE,
    SOURCES_FILE,
    ExpectedDraws,
    Pins,
    ProcessPins,
    SourcePins,
    file_for,
    place_of,
    reading_key,
    seen_digest,
)
from rngtrace.model.trace import Process, SourceSite, Stream, Trace, unpack_block


def place(stream: Stream) -> str:
    return place_of(stream.key or "")


def _encoded(stream: Stream) -> Any:
    if stream.inherited or stream.seed is None:
        return stream.snapshot
    return encode_seed(stream.seed)


def build(trace: Trace, streams: Iterable[Stream]) -> Pins:
    """Return the pins for these streams. An explicit seed is pinned together with all others from the same place."""
    chosen = dict.fromkeys(stream for stream in streams if stream.can_be_pinned)
    places = {place(stream) for stream in chosen if stream.source is Origin.SEED and not stream.inherited}
    seen: dict[str, list[Any]] = {each: [] for each in places}
    for stream in trace.streams:
        if place(stream) in places and stream.can_be_pinned:
            chosen[stream] = None
            seen[place(stream)].append(_encoded(stream))
    values: dict[str, dict[str, Any]] = {}
    for stream in chosen:
        values.setdefault(stream.process.name, {})[str(stream.key)] = _encoded(stream)
    return Pins(values=values, seen=seen, draws={})


def is_bookkeeping(stream: Stream) -> bool:
    """Return whether it only gave temporary names and the like. Those must stay fresh, or two runs would collide."""
    return bool(stream.slots) and stream.first_use is None


def from_outside(trace: Trace) -> list[Stream]:
    """Return the streams whose state the program did not choose."""
    outside = (s for s in trace.streams if s.inherited or (s.unseeded and s.parent is None))
    return [stream for stream in outside if not is_bookkeeping(stream)]


def for_replay(trace: Trace) -> Pins:
    """Return pins for all seeds, since one recording can't tell which of them are unstable."""
    seeded = (s for s in trace.streams if s.source is Origin.SEED and not is_bookkeeping(s))
    pins = build(trace, [*from_outside(trace), *seeded])
    pins.sources = SourcePins(readings=readings(trace), starter=os.getpid())
    return pins


def readings(trace: Trace, is_wanted: Callable[[SourceSite], bool] = bool) -> dict[str, dict[str, tuple[int, str]]]:
    found: dict[str, dict[str, tuple[int, str]]] = {}
    for site in filter(is_wanted, trace.sites):
        if numbers := site.readings:
            key = reading_key(site.key, site.slot.thread)
            found.setdefault(site.slot.process.name, {})[key] = len(numbers), pack(numbers)
    return found


def expected_draws(process: Process) -> ExpectedDraws:
    sites: dict[str, int] = {}
    numbers = {}
    for slot in process.slots.values():
        if slot.stream and not slot.bookkeeping:
            numbers[slot.id] = sites.setdefault(signature(slot.stack), len(sites))
    order, digests = array("I"), array("H")
    for block in process.blocks:
        for number, digest in zip(*unpack_block(block), strict=True):
            if number in numbers:
                order.append(numbers[number])
                digests.append(digest)
    return ExpectedDraws(sites=list(sites), count=len(order), order=pack(order), digests=pack(digests))


def _by_process(pins: Pins) -> dict[str, ProcessPins]:
    shares = {
        name: ProcessPins(
            values=pins.values.get(name, {}),
            draws=vars(pins.draws[name]) if name in pins.draws else None,
            readings=pins.sources.readings.get(name, {}),
        )
        for name in (*pins.values, *pins.draws, *pins.sources.readings)
    }
    # Earlier releases missed a worker whose rank was the number that its launcher had too.
    for name in list(shares):
        if missed := re.fullmatch(r"launcher-(\d+)/[^/]+-0(/.+)?", name):
            shares.setdefault(f"rank-{missed[1]}{missed[2] or ''}", shares[name])
    # Earlier releases took a Slurm job's only process for rank 0.
    if "rank-0" in pins.values and pins.values.keys().isdisjoint(("main", "rank-1")):
        renamed = {name.removeprefix("rank-0/"): share for name, share in shares.items()}
        return renamed | shares | {"main": shares["rank-0"]}
    return shares


def write(pins: Pins, folder: str) -> str:
    sources = {name: value for name, value in vars(pins.sources).items() if name != "readings"}
    files = {SOURCES_FILE: sources} | {file_for(name): vars(share) for name, share in _by_process(pins).items()}
    seen = array("Q", sorted(seen_digest(place, seed) for place, seeds in pins.seen.items() for seed in seeds))
    try:
        Path(folder).mkdir()
        Path(folder, SEEN_FILE).write_bytes(seen)
        for name, fields in files.items():
            Path(folder, name).write_bytes(encoding.dumps(encoding.as_json(fields)))
    except OSError as error:
        raise RngtraceError(f"cannot write {folder}: {error.strerror}") from None
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise RngtraceError(f"the trace holds a state that can't be replayed: {error}") from None
    return folder
