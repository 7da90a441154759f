"""Import an optional dependency, or say how to get it."""

from __future__ import annotations

import importlib
from typing import Any

from rngtrace.errors import RngtraceError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise RngtraceError(f"this needs {module.partition('.')[0]}: pip install 'rngtrace[{extra}]'") from None
