"""Read the source that a trace points at."""

from __future__ import annotations

import ast
import linecache
import os
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from rngtrace.format.frames import Location
from rngtrace.usercode.notebooks import cell_source, split_cell_file
from rngtrace.usercode.patched import as_patched
from rngtrace.usercode.syntax import nodes_of

_MAX_BYTES = 10 << 20


def _is_source(file: str) -> bool:
    """A trace may come from anyone, so it must not get other files quoted. A script may have any name."""
    try:
        if not (os.path.isfile(file) and os.path.getsize(file) < _MAX_BYTES):
            return False
        return file.endswith(".py") or _imports_something(file, os.path.getmtime(file))
    except (OSError, ValueError):
        return False


@lru_cache(64)
def _imports_something(file: str, modified: float) -> bool:
    """A file of settings or secrets may well be valid Python too, but it has no import."""
    nodes = nodes_of(Path(file).read_text("utf-8-sig", "replace"))
    return any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)


def _source_lines(file: str) -> list[str]:
    if cell := cell_source(file):
        return [f"{line}\n" for line in cell.split("\n")]
    file = as_patched(file)
    entry = linecache.cache.get(file)
    is_cell = entry is not None and len(entry) == 4 and entry[1] is None  # notebooks put their cells there
    if not is_cell:
        if not _is_source(file):
            return []
        linecache.checkcache(file)
    return linecache.getlines(file)


def source_line(location: Location) -> str | None:
    return "".join(_source_lines(location.file)[location.line - 1 : location.line]).rstrip() or None


def source_as_run(file: str, recorded: dict[str, str]) -> str:
    """The whole file, or nothing if it is gone or has been edited since."""
    return "" if is_edited(file, recorded) else "".join(_source_lines(file))


def is_edited(file: str, recorded: dict[str, str]) -> bool:
    if file in recorded and split_cell_file(file)[1]:
        return xxh3_64_hexdigest(cell_source(file).encode(errors="replace")) != recorded[file]
    if file not in recorded or not _is_source(file):
        return False
    try:
        with open(as_patched(file), "rb") as source:
            return xxh3_64_hexdigest(source.read()) != recorded[file]
    except OSError:
        return True
