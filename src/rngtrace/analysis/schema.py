"""What each event must look like. Checking here lets the rest of the analysis trust its input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rngtrace.events import BLOCK_DRAWS, LEVELS, Event

Check = Callable[[Any], bool]
MAX_FRAMES = 1000


def _is(*types: type) -> Check:
    return lambda value: type(value) in types


def _list_of(check: Check, most: int = 1 << 20) -> Check:
    return lambda value: type(value) is list and len(value) <= most and all(map(check, value))


def _pair(first: Check, second: Check) -> Check:
    return lambda value: type(value) is list and len(value) == 2 and first(value[0]) and second(value[1])


def _count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 63


def _id(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 32


def _hex(value: Any) -> bool:
    try:
        return type(value) is str and int(value, 16) is not None
    except ValueError:
        return False


def _time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e11


def _seed(value: Any) -> bool:
    return _hex(value) or _list_of(_hex)(value)


def _fault_in(fields: Any, required: dict[str, Check], optional: dict[str, Check]) -> str | None:
    for name, check in required.items():
        if name not in fields or not check(fields[name]):
            return name
    for name, value in fields.items():
        if name in optional and not optional[name](value):
            return str(name)
    return None


_text, _flag = _is(str), _is(bool)
_texts = _list_of(_text)
_PLACE = {"file": _text, "line": _count, "function": _text}
_FRAME = {"module": _text, "user": _flag, "reads": _pair(_text, _count), "timer": _count, "feeds": _flag}


def _frame(value: Any) -> bool:
    return type(value) is dict and not _fault_in(value, _PLACE, _FRAME)


def _each(check: Check, names: str) -> dict[str, Check]:
    return dict.fromkeys(names.split(), check)


_WHEN = {"at": _count, "time": _time}
# A field means the same in every event that has it.
_OPTIONAL: dict[str, Check] = {
    **_each(_text, "name role thread state found key text parameter label hash_seed script program python run output"),
    **_each(_flag, "block tail derived forked inherited pinned evaluation failed foreign stopped"),
    **_each(_count, "launch call blame owner pid stack"),
    **_each(_texts, "scope running unread lines"),
    "seed": _seed,
    "given": _seed,
    "caller": _frame,
    "population": lambda value: _texts(value) and len(value) == 3,
}
_SPECIAL: dict[str, dict[str, Check]] = {
    "process": {"parent": _text},
    "stream": {"parent": _pair(_text, _id), "path": _list_of(lambda part: _count(part) or _hex(part))},
}
_REQUIRED: dict[str, dict[str, Check]] = {
    "command": {"format": _count, "status": _is(int), "time": _time},
    "process": {"format": _count, "id": _text, "name": _text, "level": lambda value: value in LEVELS},
    "block": {"stack": _id},
    "stack": {"id": _id, "frames": _list_of(_frame, MAX_FRAMES)},
    "source": {"file": _text, "digest": _text},
    "stream": {"id": _id, "generator": _id, **_each(_text, "action source library type")},
    "label": {"stream": _id, "label": _text},
    "slot": {"id": _id, "stream": _id, "method": _text, "stack": _id},
    "watch": {"id": _id, "name": _text, "stack": _id},
    "draws": {
        "first": _count,
        "count": lambda value: _count(value) and value <= 64 * BLOCK_DRAWS,
        "order": _text,
        "digests": _text,
        "counts": lambda value: type(value) is dict and all(map(_count, value.values())),
    },
    "save": {"stream": _id, "state": _text},
    "resume": {"stream": _id},
    "values": {"stream": _id, "values": _list_of(_hex)},
    "scope": {"path": _texts},
    "probe": {
        "name": _text,
        "stack": _id,
        "values": lambda value: type(value) is dict and all(map(_pair(_text, _text), value.values())),
    },
    "launch": {"id": _id, "how": _text, "stack": _id},
    "library": {"name": _text, "version": _text},
    "setting": {"name": _text, "value": _is(bool, int, str)},
    "blind": {"name": _text, "reason": _text},
    "unseen": {"name": _text},
    "fault": {"reason": _text},
    "tick": {},
    "end": {},
}
_RULES = {
    kind: (required if kind == "command" else {**_WHEN, **required}, {**_OPTIONAL, **_SPECIAL.get(kind, {})})
    for kind, required in _REQUIRED.items()
}


def check_event(event: Event) -> None:
    """Raises ValueError. Fields that this version does not know are let through."""
    kind = event["event"]
    if kind not in _RULES:
        raise ValueError(f"an unknown event, {kind[:40]!r}")
    if name := _fault_in(event, *_RULES[kind]):
        raise ValueError(f"a {kind} event with a missing or bad {name!r}")
