"""Take any value of the program's apart into leaves that can be digested.

Probes, returned values, an env's results and watched variables all come through here. A library's folder says how to
read its own objects. A result is read in full. A variable is read after every statement, so only roughly: in bounded
time, with none of the user's code run, and without what differs in every run of a correct program.
"""

from __future__ import annotations

import sys
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from xxhash import xxh3_64

from rngtrace.format.sketches import of_numbers
from rngtrace.inside.record.installed import is_installed
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.sources.keys import attributes_of, stable_key
from rngtrace.isolation.stdlib import ctypes, re
from rngtrace.libraries.known import PROFILES
from rngtrace.libraries.reading import HowToRead, Leaf, Unread

Items = Iterable[tuple[object, Any]]
SEQUENCES = (list, tuple, deque)
_LIBRARIES = {package: library for library, profile in PROFILES.items() for package in profile.objects}
_MOST_ROUGH_PARTS, _ROUGH_ITEMS, _LONGEST_LOOK = 400, 32, 100_000
_FLEETING = re.compile(r"\btmp[a-z0-9_]{8}|/tmp/[^/\s]+|0x[0-9a-f]{6,}|\d+:\d\d:\d\d(?:[.,]\d+)?")


@cache
def _reader_for(package: str) -> Any:
    """Return the library's `values.py`. It is loaded on first use, since most programs need none."""
    return import_module(f"rngtrace.libraries.{_LIBRARIES[package]}.values")


def is_array(value: object) -> bool:
    return hasattr(type(value), "shape") and hasattr(type(value), "dtype")


def is_users(kind: type) -> bool:
    module = str(kind.__module__)
    file = getattr(sys.modules.get(module), "__file__", None)
    is_in_a_library = is_installed(file) if isinstance(file, str) else module != "__main__"
    return not is_in_a_library and module.partition(".")[0] not in sys.stdlib_module_names


def _may_ask_for_state(kind: type, how: HowToRead) -> bool:
    """Return whether to call its `state_dict`. That may do anything, so a real run never does."""
    if not (how.may_wait and callable(getattr(kind, "state_dict", None))):
        return False
    if how.at_most and is_users(kind):  # this statement may hold its lock; its attributes have the same state
        return False
    readers = (_reader_for(package) for package in _LIBRARIES if package in sys.modules)
    return not any(reader.waits_for_others() for reader in readers if hasattr(reader, "waits_for_others"))


def reader_of(value: Any) -> Any:
    """Return the `values.py` of the library that an object's class, or a base of it, is from; or None."""
    packages = (str(base.__module__).partition(".")[0] for base in type(value).__mro__)
    package = next(filter(_LIBRARIES.__contains__, packages), None)
    return _reader_for(package) if package else None


def opened(value: Any, how: HowToRead) -> Any:
    """Return the leaf or the plain data that a library's object, or one with a `state_dict`, stands for."""
    kind, data = type(value), value
    with Passing(Exception):
        if reader := reader_of(value):
            data = reader.read(value, how)
        if data is value and _may_ask_for_state(kind, how):
            data = value.state_dict()
        return data if type(data) is kind else opened(data, how)
    return Unread.NO_VALUES


def plain_leaf(value: Any, how: HowToRead) -> Leaf | None:
    """Return the leaf for a number or a text. Text may be private, so only its digest is kept."""
    kind = type(value)
    if issubclass(kind, int) and value.bit_length() > 256:
        return Leaf(hex(value).encode(), "a large integer")
    if value is None or issubclass(kind, int | float | complex):
        has_a_sketch = how.sketches and issubclass(kind, int | float)
        return Leaf(repr(value).encode(), repr(value), sketch=of_numbers([value]) if has_a_sketch else None)
    if issubclass(kind, str):
        text = _FLEETING.sub("", str.__str__(value)) if how.at_most else value
        return Leaf(text.encode(errors="replace"), kind.__name__, in_full=text)
    if not how.at_most and isinstance(value, list | tuple) and all(type(item) in (int, float, bool) for item in value):
        written = repr(value)
        return Leaf(written.encode(), written[:80], in_full=written, sketch=of_numbers(value) if how.sketches else None)
    return Leaf(value, kind.__name__) if issubclass(kind, bytes) else None


def _all_items(value: Any, how: HowToRead) -> Items | None:
    kind = type(value)
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    elif isinstance(value, SimpleNamespace | BaseException) or (kind.__module__, kind.__name__) == (
        "argparse",
        "Namespace",
    ):
        value = vars(value)
    if isinstance(value, Mapping):
        return ((key, value[key]) for key in sorted(value, key=str))
    if isinstance(value, set | frozenset):
        return enumerate(sorted(value, key=stable_key))
    if isinstance(value, (*SEQUENCES, range, array, bytearray)):
        return enumerate(value)
    if how.may_wait and is_users(kind) and not issubclass(kind, type):  # only a check reads every object
        return sorted(attributes_of(value).items(), key=lambda item: str(item[0]))
    return None


def _name_for(value: Any) -> Any:
    """Return the plain value that a path, a constant, a class or a function stands for, or else the value itself."""
    if issubclass(type(value), Enum | type | FunctionType | BuiltinFunctionType):
        return stable_key(value)
    return value if (content := content_of(value)) is None else content


def content_of(value: Any) -> Any:
    """Return the text or the number that a path, a date or a C value stands for; None for anything else."""
    kind = type(value)
    if issubclass(kind, ctypes._SimpleCData) and kind is not ctypes.c_void_p:
        return value.value
    if issubclass(kind, PurePath):
        return PurePath.__str__(value)
    return str(value) if kind.__module__ in ("datetime", "decimal", "uuid") else None


def _some_items(value: Any, at_most: int) -> list[Any]:
    kind = type(value)
    if (content := content_of(value)) is not None:
        return [content]
    if issubclass(kind, dict):
        return [part for item in islice(dict.items(value), at_most) for part in item]
    if base := next((each for each in SEQUENCES if issubclass(kind, each)), None):
        items = list(islice(base.__iter__(value), 100 * at_most))
        return [len(items), *items[-at_most:]]  # what was added last
    if issubclass(kind, set | frozenset):
        return sorted(map(stable_key, islice(value, 100 * at_most)))
    if callable(value) or issubclass(kind, ModuleType):  # a compiled function may hold a fresh identifier
        return []
    # A library's object also holds handles, caches and the like. What it learnt is public, and ends in `_`.
    is_theirs = is_users(kind)
    return [item for name, item in attributes_of(value).items() if is_theirs or re.fullmatch(r"[^_].*_", str(name))]


def rough_digest(value: Any) -> tuple[int, int]:
    """Digest what any object holds, in bounded time and by its attributes alone.

    Return also the length of the longest array or sequence in it.
    """
    digest, longest, how = xxh3_64(), 0, HowToRead(may_wait=False, sampled=True)
    waiting = deque([(value, 4)])
    for _ in range(_MOST_ROUGH_PARTS):
        if not waiting:
            break
        part, depth = waiting.popleft()
        kind, items = type(part), list[Any]()
        if is_array(part) and isinstance(leaf := opened(part, how), Leaf):
            digest.update(leaf.data)
            longest = max(longest, leaf.length)
        elif issubclass(kind, dict):
            items = list(islice(dict.values(part), _ROUGH_ITEMS))
        elif base := next((each for each in (*SEQUENCES, range) if issubclass(kind, each)), None):
            longest = max(longest, length := base.__len__(part))
            digest.update(b"%d" % length)
            items = list(
                islice(base.__iter__(part), 0, _LONGEST_LOOK, -(-min(length, _LONGEST_LOOK) // _ROUGH_ITEMS) or 1)
            )
        elif leaf := plain_leaf(_name_for(part), how):
            digest.update(leaf.data)
        elif not issubclass(kind, ModuleType):
            items = list(attributes_of(part).values())
        waiting += ((item, depth - 1) for item in items if depth)
    return digest.intdigest(), longest


def leaves(
    name: str, value: Any, how: HowToRead, depth: int = 12, around: tuple[int, ...] = ()
) -> Iterator[tuple[str, Leaf | Unread]]:
    """Yield each leaf of a value, with a name such as `model/head.weight`. `around` has the ids of what holds it."""
    if id(value) in around:
        return
    data = opened(value, how)
    leaf = data if type(data) in (Leaf, Unread) else plain_leaf(data, how)
    if leaf := leaf or (None if how.at_most else plain_leaf(_name_for(data), how)):
        yield name, leaf
    elif (
        depth
        and (items := enumerate(_some_items(data, how.at_most)) if how.at_most else _all_items(data, how)) is not None
    ):
        for key, item in items:
            yield from leaves(f"{name}/{key}", item, how, depth - 1, (*around, id(value)))
    else:
        yield name, Unread.UNKNOWN
