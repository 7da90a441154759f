"""Send events, as they happen, to the program's own `logging` or structlog set-up."""

from __future__ import annotations

import importlib
import sys
import threading

import orjson

from rngtrace.format.describing import describe_slot, describe_stream
from rngtrace.format.events import Event, SlotEvent, StreamEvent


class _Outbox(threading.local):
    def __init__(self) -> None:
        self.lines: list[tuple[str, bytes]] = []  # a message, and the event as it was stored
        self.publishing = False


_outbox = _Outbox()


def hold_back(event: Event, line: bytes) -> None:
    """Handlers are the program's code, so they wait until the tracer has let go of its lock."""
    if isinstance(event, StreamEvent | SlotEvent) and not _outbox.publishing:  # a handler may itself draw
        message = describe_stream(event) if isinstance(event, StreamEvent) else describe_slot(event)
        _outbox.lines.append((message, line))


def publish(target: str) -> None:
    lines, _outbox.lines = _outbox.lines, []
    for message, line in lines:
        fields = orjson.loads(line)
        fields.pop("snapshot", None)
        _outbox.publishing = True
        try:
            if target == "logging":
                importlib.import_module("logging").getLogger("rngtrace").info("%s", message, extra={"rngtrace": fields})
            elif hasattr(sys.modules.get("structlog"), "get_logger"):
                sys.modules["structlog"].get_logger("rngtrace").info(message, kind=fields.pop("event"), **fields)
        finally:
            _outbox.publishing = False
