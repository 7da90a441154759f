"""Give the members of a set an order that is the same in every run, without running the program's code."""

from __future__ import annotations

from enum import Enum
from itertools import islice
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType
from typing import Any
from weakref import WeakKeyDictionary

# For objects that hold nothing to tell them apart by, such as futures: how many were made before.
birth_numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
numbered_types: list[type] = []

_NUMBERS = (int, bool, float, complex)
_PLAIN = (*_NUMBERS, str, bytes, type(None))
_MAX_PARTS = 16


def holds_only_numbers(items: list[Any]) -> bool:
    """Their hashes, and so their order, are the same in every run."""
    return all(
        type(item) in _NUMBERS or (type(item) is tuple and all(type(part) in _NUMBERS for part in item))
        for item in items
    )


def holds_text(value: object) -> bool:
    """Return whether its hash follows the hash seed."""
    if isinstance(value, tuple | frozenset):
        return any(map(holds_text, value))
    return isinstance(value, str | bytes)


def attributes_of(value: object) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        found.update(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        pass
    for cls in type(value).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(member) is MemberDescriptorType:
                try:
                    found[name] = member.__get__(value)
                except AttributeError:
                    pass
    return found


def _parts(value: Any) -> list[Any]:
    for kind in (tuple, list):
        if issubclass(type(value), kind):
            return list(islice(kind.__iter__(value), _MAX_PARTS))
    if type(value) is dict:
        return list(islice(value.values(), _MAX_PARTS))
    cached = (item for name, item in attributes_of(value).items() if "hash" not in str(name))
    return list(islice(cached, _MAX_PARTS))


def stable_key(value: Any, depth: int = 3) -> str:
    kind = type(value)
    if issubclass(kind, str):
        return str.__str__(value)
    if kind in _PLAIN or kind.__module__ in ("datetime", "decimal"):
        return hex(value) if kind is int else repr(value)
    if issubclass(kind, tuple(numbered_types)):
        return f"{birth_numbers.get(value, 0):12}"
    if issubclass(kind, Enum):
        return str(value._name_)
    if issubclass(kind, PurePath):
        return PurePath.__str__(value)
    if issubclass(kind, type | FunctionType | BuiltinFunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    if kind.__module__ == "numpy" and hasattr(kind, "tobytes"):
        return str(value.flat[:_MAX_PARTS].tolist()) if not value.dtype.hasobject else ""
    if kind is frozenset:
        return ",".join(sorted(stable_key(item, depth - 1) for item in value))
    parts = [stable_key(part, depth - 1) for part in _parts(value)] if depth > 0 else []
    return f"{kind.__name__}({','.join(parts)})"
