"""Short lines, for a place that makes one generator after another.

After a place's first lines, one is marked as a `pattern`. Later ones name it in `like`, and give only what is their
own. docs/format.md has the layout.
"""

from __future__ import annotations

from typing import Any

from orjson import OPT_APPEND_NEWLINE, dumps

from rngtrace.format.encoding import as_json
from rngtrace.format.events import SlotEvent, StreamEvent
from rngtrace.format.pins import make_key, place_of

WHOLE_LINES = 100  # for each place, so that most traces have no short line
OWN_FIELDS = frozenset(("seed", "path", "call", "state", "parent", "given", "text", "scope", "population", "generator"))
_UNSHARED = OWN_FIELDS | {"id", "at", "time", "key", "stream", "pattern"}
_MICROSECOND = 1e-6


def _shared(event: StreamEvent | SlotEvent) -> dict[str, Any]:
    return {name: value for name, value in event.__dict__.items() if name not in _UNSHARED}


class Pattern:
    """A whole line, and the position and time of the last line that was like it. Writer and reader each keep one."""

    def __init__(self, event: StreamEvent | SlotEvent) -> None:
        self.kind, self.id, self.at, self.time = event.kind, event.id, event.at, event.time
        self.shared = _shared(event)
        self.place = place_of(event.key or "") if isinstance(event, StreamEvent) else ""

    def fits(self, event: StreamEvent) -> bool:
        return _shared(event) == self.shared and place_of(event.key or "") == self.place

    def line(self, id: int, at: int, time: float, rest: tuple[Any, ...], own: dict[str, Any]) -> bytes:
        """`own` must be JSON data."""
        steps = round((time - self.time) / _MICROSECOND)
        line = {"event": self.kind, "like": (self.id, id, at - self.at, steps, *rest), **own}
        self.at = at
        self.time += steps * _MICROSECOND
        return dumps(line, option=OPT_APPEND_NEWLINE)

    def fields(self, id: int, draws: int, steps: int, number: int, *state: str) -> dict[str, Any]:
        """The inverse of `line`: the fields that `like` stands for."""
        if not all(type(each) is int for each in (id, draws, steps, number)):
            raise TypeError
        self.at += draws
        self.time += steps * _MICROSECOND
        fields: dict[str, Any] = {"id": id, "at": self.at, "time": self.time}
        if self.kind == SlotEvent.kind:
            fields["stream"], fields["state"] = id - number, state[0]
        else:
            fields["generator"] = id
            if number:
                fields["key"] = make_key(self.place, number)
        return fields


def parts_of(event: StreamEvent) -> tuple[tuple[int], dict[str, Any]]:
    """`rest` and `own` for its short line."""
    fields = event.__dict__
    own = {name: as_json(fields[name]) for name in OWN_FIELDS.intersection(fields) if fields[name] is not None}
    if event.generator == event.id:
        del own["generator"]
    return (int(event.key.partition("#")[2]) if event.key else 0,), own
