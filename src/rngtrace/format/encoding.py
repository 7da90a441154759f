"""Turn events into lines."""

from __future__ import annotations

from typing import Any

import orjson

from rngtrace.format.events import Event
from rngtrace.format.frames import Frame, Location
from rngtrace.format.record import Record, Word

OBJECT_TUPLES = (Frame, Location)  # stored as objects; every other named tuple is an array
_SCALARS = frozenset((str, int, float, bool, type(None)))


def as_json(value: Any) -> Any:
    """Done beforehand, and not by orjson's `default`: that would swallow an exception from a signal handler."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Word):
        return value._value_
    if type(value) is Location:  # in every seeding, so it is spelt out
        return {"file": value.file, "line": value.line, "function": value.function}
    if isinstance(value, Frame):
        defaults = value._field_defaults
        fields = zip(value._fields, value, strict=True)
        return {name: as_json(item) for name, item in fields if item != defaults.get(name, ...)}
    if isinstance(value, dict | Record):
        return {name: as_json(item) for name, item in (value if isinstance(value, dict) else vars(value)).items()}
    return list(map(as_json, value)) if isinstance(value, list | tuple) else value


def line_fields(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The kind comes first, so that a reader can find a header in the middle of a damaged line."""
    line = {"event": kind}
    for name, value in fields.items():
        if value is not None:
            line[name] = value if type(value) in _SCALARS else as_json(value)
    return line


def dumps(value: object, **ignored: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def encode_event(event: Event) -> bytes:
    return dumps(line_fields(event.kind, vars(event)))
