"""Digests of what went into or came out of a draw.

They are bounded, and leave out what differs in every run of a correct program: addresses, timestamps, temporary names.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from enum import Enum
from itertools import islice
from math import frexp
from pathlib import PurePath
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from rngtrace.format.events import Population
from rngtrace.isolation.stdlib import os, re

Digester = Callable[[tuple[Any, ...], dict[str, Any], Any], int]

_HEAD = 8
_MAX_POPULATION = 512
_TEMPORARY = {"tmp", "Temp", os.path.basename(os.environ.get("TMPDIR", "").rstrip("/")) or "tmp"}
_IDENTIFIER = re.compile(r"\btmp[a-z0-9_]{8}|[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}")
_SEQUENCES = (list, tuple, range, deque)


class _PathRule(NamedTuple):
    name: str
    applies: Callable[[list[str]], bool]  # to the last three folders of a path, at most
    parts_kept: int


# How much of a path counts. The first rule that applies decides; otherwise it is the name and the folder above it.
_PATH_RULES = (
    # `mkstemp(prefix=...)` makes names that no pattern tells from chosen ones.
    _PathRule("in a temporary folder", lambda folders: folders[-1] in _TEMPORARY, 0),
    _PathRule("in a folder that was made there", lambda folders: not _TEMPORARY.isdisjoint(folders[-2:]), 1),
    _PathRule("in a folder named by a date or a job", lambda folders: sum(map(str.isdigit, folders[-1])) > 3, 1),
)


def _split(text: str) -> list[str]:
    return text[-200:].replace("\\", "/").rsplit("/", 3)


def _of_parts(parts: list[str]) -> int:
    text = "/".join(parts)
    return xxh3_64_intdigest((_IDENTIFIER.sub("", text) if len(text) >= 11 else text).encode(errors="replace"))


def _parts_kept(parts: list[str]) -> int:
    return next((rule.parts_kept for rule in _PATH_RULES if rule.applies(parts[:-1])), 2)


def _of_text(text: str) -> int:
    """Of a path, only the end: temporary and dated folders differ in every run."""
    parts = _split(text)
    return _of_parts(parts[len(parts) - _parts_kept(parts) :] if len(parts) > 1 else parts)


def _of_member(value: Any) -> int:
    """Unlike a pick, a population can keep names that may be temporary: it only counts if both runs have the same."""
    if type(value) is str or issubclass(type(value), PurePath):
        parts = _split(value if type(value) is str else PurePath.__str__(value))
        if len(parts) > 1 and not _parts_kept(parts):
            return _of_parts(parts[-1:])
    return of_value(value)


def _of_float(value: float) -> int:
    """About three digits, so that drift in the last bits is not blamed on the draw."""
    if not 1e-6 < abs(value) < 1e300:
        return 0
    mantissa, exponent = frexp(value)
    return round(mantissa * 1000) * 4096 + exponent


def _of_object(value: object) -> int:
    """An object's first few names and small numbers: enough to tell agent 3 from agent 4."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return 0
    return hash(
        tuple(
            _of_text(item) if type(item) is str else item
            for item in islice(attributes.values(), 6)
            if type(item) is str or (type(item) is int and abs(item) < 1 << 24)
        )
    )


def _items(value: Any, limit: int) -> list[Any] | None:
    """The first items of a plain sequence or array; None for anything else."""
    kind = type(value)
    if kind in _SEQUENCES:
        return list(islice(value, limit))
    numpy = sys.modules.get("numpy")
    if numpy is not None and kind is numpy.ndarray:
        # Spread over the whole array, so that rows in another order show.
        step = max(value.size // limit, 1) if value.ndim > 1 and limit == _HEAD else 1
        items: list[Any] = value.flat[: step * limit : step].tolist()
        return items
    return None


def of_value(value: Any, depth: int = 2) -> int:
    kind = type(value)
    if kind is int or kind is bool:
        return hash(value)
    if kind is float:
        return _of_float(value)
    if kind is str:
        return _of_text(value)
    if value is None or not depth:
        return 0
    items = _items(value, _HEAD)
    return _of_other(value, depth) if items is None else _of_items(value, items, depth)


def _of_items(value: Any, items: list[Any], depth: int) -> int:
    kind = type(value)
    shape = () if kind is range else (len(value),) if kind in _SEQUENCES else value.shape
    if kind is tuple and not all(type(item) is float for item in items):  # a record, which may hold timings
        items = [item for item in items if type(item) is not float and not (type(item) is int and item >> 30 > 0)]
    return hash((*shape, *[of_value(item, depth - 1) for item in items]))


def _of_other(value: Any, depth: int) -> int:
    kind = type(value)
    if kind is dict:
        return hash(tuple(of_value(item, depth - 1) for item in islice(value.values(), 4) if type(item) is not float))
    if kind is bytes:
        return xxh3_64_intdigest(value[:64])
    if kind.__module__ == "numpy" and issubclass(kind, sys.modules["numpy"].generic):
        return of_value(value.item(), depth - 1)
    if issubclass(kind, PurePath):
        return _of_text(PurePath.__str__(value))
    if issubclass(kind, Enum):
        return _of_text(str(value._name_))
    if issubclass(kind, tuple):
        return of_value(tuple(islice(tuple.__iter__(value), _HEAD)), depth)
    return 0 if issubclass(kind, type) else _of_object(value)


def of_arguments(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
    """For a distribution: its result follows from the state and these."""
    if "out" in kwargs:  # holds the result by now
        kwargs = {name: value for name, value in kwargs.items() if name != "out"}
    return hash((*map(of_value, args), *map(of_value, kwargs.values())))


def of_selection(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
    """For a choice among the program's own items: what was picked. A shuffle picks in place."""
    population: Any = args[0] if args else next(iter(kwargs.values()), None)
    size = len(population) if type(population) in (list, tuple, deque) else population if type(population) is int else 0
    return hash((size, of_value(population if result is None else result, 3)))


def of_population(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Population | None:
    """None unless it is small."""
    digests: list[int] = []
    records = False
    for value in (*args, *kwargs.values()):
        items = _items(value, _MAX_POPULATION + 1) or []
        if len(items) > _MAX_POPULATION:
            return None
        digests += map(_of_member, items)
        records = records or any(not isinstance(item, str | int | float | PurePath) for item in items[:1])
    return Population.of(digests, records) if digests else None


def seed_candidates(result: Any) -> list[int]:
    """The integers in a result that are large enough to recognise if they turn up as a seed."""
    if type(result) is int:
        return [result] if result >= 1000 and result.bit_length() <= 256 else []
    kind = getattr(getattr(result, "dtype", None), "kind", None)
    if kind not in ("i", "u") or result.size > 1024:
        return []
    threshold = 1000 if result.size == 1 else 1 << 24
    return [value for value in result.ravel().tolist() if value >= threshold]
