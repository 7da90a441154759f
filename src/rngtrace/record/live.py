"""Send events, as they happen, to the program's own `logging` or structlog set-up."""

from __future__ import annotations

import importlib
import sys
import threading

from rngtrace.events import Event, describe_stream

_publishing = threading.local()


def publish(target: str, event: str, fields: Event) -> None:
    # A handler that draws would come straight back here.
    if event not in ("stream", "slot") or getattr(_publishing, "now", False):
        return
    fields = {name: value for name, value in fields.items() if value is not None and name != "snapshot"}
    if event == "stream":
        message = describe_stream(fields)
    else:
        caller = fields.get("caller", {"file": "?", "line": 0, "function": "?"})
        place = f"{caller['file'].rpartition('/')[2]}:{caller['line']} {caller['function']}"
        message = f"draws at {place}, {fields['method']}"
    _publishing.now = True
    try:
        if target == "logging":
            logger = importlib.import_module("logging").getLogger("rngtrace")
            logger.info("%s", message, extra={"rngtrace": {"event": event, **fields}})
        elif hasattr(sys.modules.get("structlog"), "get_logger"):
            sys.modules["structlog"].get_logger("rngtrace").info(message, kind=event, **fields)
    finally:
        _publishing.now = False
