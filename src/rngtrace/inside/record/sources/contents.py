"""A digest and a short text for any value of the program's, leaving out what differs in every run of a correct one."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from types import ModuleType
from typing import Any

from xxhash import xxh3_64

from rngtrace.format.codec import plain
from rngtrace.inside.record.results import read_tensor, read_value
from rngtrace.inside.record.sources.keys import attributes_of, stable_key
from rngtrace.isolation.stdlib import ctypes, re
from rngtrace.libraries.torch import tensors

_MAX_ITEMS, _MAX_LEAVES, _MAX_DEPTH = 1000, 2000, 4
_SHOWN_ITEMS, _SHOWN = 4, 70
_FLEETING = re.compile(r"\btmp[a-z0-9_]{8}|/tmp/[^/\s]+|0x[0-9a-f]{6,}|\d+:\d\d:\d\d(?:[.,]\d+)?")
_SEQUENCES = (list, tuple, deque)


def _unwrapped(value: Any) -> Any:
    """The data that an object stands for, or None if it has none that can be read."""
    kind = type(value)
    if tensors.is_module(value):
        return list(sys.modules["torch"].nn.Module.parameters(value))
    if issubclass(kind, ctypes._SimpleCData):
        return None if kind is ctypes.c_void_p else value.value
    if issubclass(kind, PurePath):
        return PurePath.__str__(value)
    if kind.__module__.startswith(("pandas", "polars")) and hasattr(kind, "to_numpy"):
        return value.to_numpy()
    if kind.__module__ == "numpy" and getattr(value.dtype, "hasobject", False):
        return value.ravel()[:_MAX_ITEMS].tolist()
    if kind.__module__.startswith(("jax", "scipy.sparse")) and hasattr(kind, "shape"):
        return value.data if hasattr(kind, "nnz") else sys.modules["numpy"].asarray(value)
    if kind.__module__ in ("datetime", "decimal", "uuid"):
        return str(value)
    return None


def _inside(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return [part for item in islice(dict.items(value), _MAX_ITEMS) for part in item]
    if base := next((each for each in _SEQUENCES if issubclass(kind, each)), None):
        items = list(islice(base.__iter__(value), 100 * _MAX_ITEMS))
        return [len(items), *items[-_MAX_ITEMS:]]  # what was added last
    if issubclass(kind, set | frozenset):
        return sorted(map(stable_key, islice(value, 100 * _MAX_ITEMS)))
    if callable(value) or issubclass(kind, ModuleType):  # a compiled function may hold a fresh identifier
        return []
    # A library's object also holds handles, caches and the like. What it learnt is public, and ends in `_`.
    file = str(getattr(sys.modules.get(kind.__module__), "__file__", "-packages"))
    is_users = "-packages" not in file and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
    return [item for name, item in attributes_of(value).items() if is_users or re.fullmatch(r"[^_].*_", str(name))]


def _leaves(value: Any, depth: int) -> Iterator[bytes | None]:
    """Yield the bytes of each thing in it, and None for each tensor that can't be read."""
    if issubclass(type(value), str):
        yield _FLEETING.sub("", str.__str__(value)).encode(errors="replace")
    elif read := read_value(value, described=False):
        yield read[0]
    elif tensors.is_tensor(value):
        yield None
    elif depth and (data := _unwrapped(value)) is not None:
        yield from _leaves(data, depth - 1)
    elif depth:
        for item in _inside(value):
            yield from _leaves(item, depth - 1)


def digest_of(value: Any, every_tensor: bool = False) -> int | None:
    """None if it holds nothing that can be read; with `every_tensor`, also if it holds one tensor that can't."""
    digest, read = xxh3_64(), False
    for leaf in islice(_leaves(value, _MAX_DEPTH), _MAX_LEAVES):
        if leaf is not None:
            digest.update(leaf)
            read = True
        elif every_tensor:
            return None
    return digest.intdigest() >> 1 if read else None


def _text(value: Any, depth: int) -> str:
    kind = type(value)
    if kind in (str, bytes):
        return repr(value[:_SHOWN])
    if (data := _unwrapped(value)) is not None:
        return _text(data, depth)
    if tensors.is_tensor(value) and (reading := read_tensor(value, shown=_SHOWN_ITEMS)):
        return repr(reading.first[0]) if reading.is_one_value else f"tensor{reading.shape} {_text(reading.first, 1)}"
    if read := read_value(value, described=True):
        return f"{read[1]} {_text(value.flat[:_SHOWN_ITEMS].tolist(), 1)}" if read[1].startswith("array") else read[1]
    if depth and issubclass(kind, dict):
        pairs = islice(dict.items(value), _SHOWN_ITEMS)
        return "{" + ", ".join(f"{_text(key, 0)}: {_text(item, depth - 1)}" for key, item in pairs) + "}"
    if depth and issubclass(kind, _SEQUENCES):
        shown = [_text(item, depth - 1) for item in islice(value, _SHOWN_ITEMS)]
        return "[" + ", ".join([*shown, "..."] if len(value) > _SHOWN_ITEMS else shown) + "]"
    return kind.__name__


def short_text(value: Any) -> str:
    text = plain(_text(value, 2))
    return text if len(text) <= _SHOWN + 20 else f"{text[: _SHOWN + 20]}..."
