"""Send events, as they happen, to the program's own `logging` or structlog set-up."""

from __future__ import annotations

import importlib
import sys
import threading

from rngtrace.events import Event, describe_stream


class _Outbox(threading.local):
    def __init__(self) -> None:
        self.events: list[tuple[str, Event]] = []
        self.publishing = False


_outbox = _Outbox()


def hold_back(event: str, fields: Event) -> None:
    """Handlers are the program's code, so they wait until the tracer has let go of its lock."""
    if event in ("stream", "slot") and not _outbox.publishing:  # a handler may itself draw
        _outbox.events.append((event, {k: v for k, v in fields.items() if v is not None and k != "snapshot"}))


def _message(event: str, fields: Event) -> str:
    if event == "stream":
        return describe_stream(fields)
    caller = fields.get("caller", {"file": "?", "line": 0, "function": "?"})
    return f"draws at {caller['file'].rpartition('/')[2]}:{caller['line']} {caller['function']}, {fields['method']}"


def publish(target: str) -> None:
    events, _outbox.events = _outbox.events, []
    for event, fields in events:
        _outbox.publishing = True
        try:
            if target == "logging":
                logger = importlib.import_module("logging").getLogger("rngtrace")
                logger.info("%s", _message(event, fields), extra={"rngtrace": {"event": event, **fields}})
            elif hasattr(sys.modules.get("structlog"), "get_logger"):
                sys.modules["structlog"].get_logger("rngtrace").info(_message(event, fields), kind=event, **fields)
        finally:
            _outbox.publishing = False
