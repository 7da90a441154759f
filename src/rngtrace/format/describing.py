"""One readable line for an event, as the live log and `rngtrace log` show it."""

from __future__ import annotations

from rngtrace.format.codec import decode_seed, show_seed
from rngtrace.format.events import Action, Origin, SlotEvent, StreamEvent
from rngtrace.format.frames import Location


def _at(caller: Location) -> str:
    return f" at {caller.file.rpartition('/')[2]}:{caller.line} {caller.function}"


def describe_stream(event: StreamEvent) -> str:
    if event.source is Origin.STATE:
        origin = "state is taken from " + ("the parent process" if event.action is Action.FORK else "another stream")
    elif event.source is Origin.NEVER_SEEDED:
        origin = "never seeded"
    elif event.seed is None:
        origin = "origin is unknown"
    else:
        value = event.text or show_seed(decode_seed(event.seed))
        origin = f"seed is {'OS entropy ' if event.source is Origin.ENTROPY else ''}{value}"
    path = f" {tuple(event.path)}" if event.path else ""
    return f"{event.action}{_at(event.caller) if event.caller else ''}, {origin}{path}"


def describe_slot(event: SlotEvent) -> str:
    return f"draws{_at(event.caller or Location('?', 0, '?'))}, {event.method}"
