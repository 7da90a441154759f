"""Turn events into lines."""

from __future__ import annotations

from typing import Any

import orjson

from rngtrace.format.events import Event
from rngtrace.format.frames import Frame, Location
from rngtrace.format.record import Record

OBJECT_TUPLES = (Frame, Location)  # stored as objects; every other named tuple is an array


def _as_json(value: Any) -> Any:
    if type(value) is Location:  # in every seeding, so it is spelt out
        return {"file": value.file, "line": value.line, "function": value.function}
    if isinstance(value, Frame):
        defaults = value._field_defaults
        return {name: item for name, item in zip(value._fields, value, strict=True) if item != defaults.get(name, ...)}
    return vars(value) if isinstance(value, Record) else list(value)


def without_blanks(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The kind comes first, so that a reader can find a header in the middle of a damaged line."""
    return {"event": kind, **{name: value for name, value in fields.items() if value is not None}}


def dumps(value: object, **ignored: object) -> bytes:
    return orjson.dumps(value, default=_as_json, option=orjson.OPT_APPEND_NEWLINE)


def encode_event(event: Event) -> bytes:
    return dumps(without_blanks(event.kind, vars(event)))
