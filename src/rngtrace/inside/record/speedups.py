"""The compiled shortcut for tight loops if it was built, or else stand-ins that leave all to Python."""

from __future__ import annotations

import importlib
from collections import Counter
from types import SimpleNamespace
from typing import Any

from rngtrace.isolation.stdlib import os

# Besides a slot's id, `delegate` takes these.
SKIP_GENERATOR = -1  # log nothing more for this generator
SKIP_SITE = 0  # log nothing more for this call site
PURE_PYTHON = os.environ.get("RNGTRACE_PURE_PYTHON", "") not in ("", "0")


def _load() -> Any:
    if not PURE_PYTHON:
        try:
            return importlib.import_module("rngtrace.inside.record._speedups")
        except ImportError:
            pass
    idle = dict.fromkeys(("delegate", "forget", "set_next_tick", "use_log"), lambda *arguments: None)
    missing = dict.fromkeys(("Bound", "Hook", "append", "call_guarded", "chain_key", "is_nested", "moment", "write_to"))
    return SimpleNamespace(count_slots=Counter, call_redirected=None, redirects={}, **missing, **idle)


speedups = _load()
