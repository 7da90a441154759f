"""Short lines, for a place that makes one generator after another.

After a place's first lines, one is marked as a `pattern`. Later ones name it in `like`, and give only what is their
own. docs/format.md has the layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from orjson import dumps

from rngtrace.format.encoding import as_json
from rngtrace.format.events import Population, SlotEvent, StreamEvent
from rngtrace.format.pins import make_key, place_of

WHOLE_LINES = 100  # for each place, so that most traces have no short line
OWN_FIELDS = frozenset(("seed", "path", "call", "state", "parent", "given", "text", "scope", "population", "generator"))
_UNSHARED = OWN_FIELDS | {"id", "at", "time", "key", "stream", "pattern"}


def _shared(event: StreamEvent | SlotEvent) -> dict[str, Any]:
    return {name: value for name, value in event.__dict__.items() if name not in _UNSHARED}


class Pattern:
    """A whole line, and the position and time of the last line that was like it. Writer and reader each keep one."""

    def __init__(self, event: StreamEvent | SlotEvent) -> None:
        self.kind, self.id, self.at, self.microseconds = event.kind, event.id, event.at, round(event.time * 1e6)
        self._layout = b'{"event":"%b","like":[%d,%%d,%%d,%%d,%%b}\n' % (event.kind.encode(), event.id)
        self.shared = _shared(event)
        self.place = place_of(event.key or "") if isinstance(event, StreamEvent) else ""

    def fits(self, event: StreamEvent) -> bool:
        return _shared(event) == self.shared and place_of(event.key or "") == self.place

    def line(self, id: int, at: int, microseconds: int, rest: bytes) -> bytes:
        """`rest` is from `rest_of_stream` or `rest_of_slot`."""
        line = self._layout % (id, at - self.at, microseconds - self.microseconds, rest)
        self.at, self.microseconds = at, microseconds
        return line

    def fields(self, id: int, draws: int, steps: int, number: int, *state: str) -> dict[str, Any]:
        """The inverse of `line`: the fields that `like` stands for."""
        if not all(type(each) is int for each in (id, draws, steps, number)):
            raise TypeError
        self.at += draws
        self.microseconds += steps
        fields: dict[str, Any] = {"id": id, "at": self.at, "time": self.microseconds / 1e6}
        if self.kind == SlotEvent.kind:
            fields["stream"], fields["state"] = id - number, state[0]
        else:
            fields["generator"] = id
            if number:
                fields["key"] = make_key(self.place, number)
        return fields


def _more(own: dict[str, Any]) -> bytes:
    return b"," + dumps(own)[1:-1] if own else b""


def rest_of_stream(event: StreamEvent) -> bytes:
    fields = event.__dict__
    own = {name: as_json(fields[name]) for name in OWN_FIELDS.intersection(fields) if fields[name] is not None}
    if event.generator == event.id:
        del own["generator"]
    return b"%d]%b" % (int(event.key.partition("#")[2]) if event.key else 0, _more(own))


def rest_of_slot(after_its_stream: int, state: str, population: Population | None, scope: Sequence[str]) -> bytes:
    rest = b'%d,"%b"]' % (after_its_stream, state.encode())
    if population or scope:
        rest += _more({name: list(own) for name, own in (("population", population), ("scope", scope)) if own})
    return rest


REST_OF_PLAIN_STREAM = b'%d],"seed":"%#x"'  # with its number and its seed, if it has no other field of its own
