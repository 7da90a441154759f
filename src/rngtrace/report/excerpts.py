"""Read the source lines that a trace points at."""

from __future__ import annotations

import linecache
import os

from xxhash import xxh3_64_hexdigest

from rngtrace.format.frames import Location

_MAX_BYTES = 10 << 20


def _is_source(file: str) -> bool:
    """A trace may come from anyone, so it must not get other files quoted."""
    try:
        return file.endswith(".py") and os.path.isfile(file) and os.path.getsize(file) < _MAX_BYTES
    except (OSError, ValueError):
        return False


def source_line(location: Location) -> str | None:
    entry = linecache.cache.get(location.file)
    is_cell = entry is not None and len(entry) == 4 and entry[1] is None  # notebooks put their cells there
    if not is_cell:
        if not _is_source(location.file):
            return None
        linecache.checkcache(location.file)
    return linecache.getline(location.file, location.line).rstrip() or None


def is_edited(file: str, recorded: dict[str, str]) -> bool:
    if file not in recorded or not _is_source(file):
        return False
    try:
        with open(file, "rb") as source:
            return xxh3_64_hexdigest(source.read()) != recorded[file]
    except OSError:
        return True
