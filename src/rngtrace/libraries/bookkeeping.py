"""Which draws are a library's own business, and so a note at most."""

from __future__ import annotations

from collections.abc import Iterable

from rngtrace.format.frames import Frame
from rngtrace.libraries.known import BOOKKEEPING, BOOKKEEPING_WITHIN, LAYERED, lookup


def reason_for_draw(frames: Iterable[Frame]) -> str | None:
    """Why a draw with these frames, innermost first, is bookkeeping."""
    direct = in_library = True
    for frame in frames:
        module, function = frame.qualified_function
        in_library = in_library and not frame.user
        if in_library and function == "<module>" and not module.endswith("main__"):
            return f"importing {frame.package}"
        if reason := lookup(BOOKKEEPING_WITHIN, module, function):
            return reason
        if direct and in_library and (reason := lookup(BOOKKEEPING, module, function)):
            return reason
        direct = direct and module in LAYERED
    return None
