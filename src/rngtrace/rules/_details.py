"""Lines of context that several rules give."""

from __future__ import annotations

from collections.abc import Iterable

from rngtrace.format.events import UNSEEN, Action
from rngtrace.format.frames import Location
from rngtrace.model import blame
from rngtrace.model.trace import Slot, Stream, Trace
from rngtrace.report.findings import Detail
from rngtrace.words import in_scope

ASYNCHRONOUS_HELP = "this training is asynchronous by design, so its order of work varies and no seed will fix it"
POOL_HELP = "a pool hands its tasks to whichever worker is free: give each task a seed, not each worker"
LEFTOVER_HELP = (
    "only the first run differed, as when it fills a cache or a kept path that later runs find: "
    "do the same draws either way"
)
_VERBS = {Action.NEW: "made", Action.COPY: "copied", Action.SPAWN: "spawned"}


def first_draw(slot: Slot, label: str = "first draw") -> Detail:
    if slot.method == UNSEEN and slot.stream and slot.stream.is_key:
        return Detail(label, None, "not seen: compiled code may have used it")
    if slot.method == UNSEEN:
        return Detail(label, None, "not seen: C code, or a method bound before tracing, moved the state")
    return Detail(label, blame.acting(slot.stack).location, slot.method + in_scope(slot.scope))


def started_at(stream: Stream, label: str | None = None, text: str = "") -> Detail:
    return Detail(label or f"{_VERBS.get(stream.action, 'seeded')} at", blame.acting(stream.stack).location, text)


def construction(stream: Stream) -> Location | None:
    """The line that made the generator, if the stream began there."""
    return blame.acting(stream.stack).location if stream.action is Action.NEW else None


def surroundings_by_name(first: Trace, second: Trace) -> dict[str, str]:
    """Return a sentence for each version or setting that differs between two runs."""
    one, other = ({"Python": trace.header.python, **trace.versions, **trace.settings} for trace in (first, second))
    names = (name for name in one if one[name] != other.get(name, one[name]))
    return {name: f"{name} is {one[name]} in one run and {other[name]} in the other" for name in names}


def other_surroundings(first: Trace, second: Trace) -> list[str]:
    return list(surroundings_by_name(first, second).values())


def also_at(places: Iterable[blame.Place]) -> list[Detail]:
    """A few of the lines after the first."""
    return [Detail("also at", location) for location in list(dict.fromkeys(place.location for place in places))[1:4]]
