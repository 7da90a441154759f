"""While a patch is being tried, patched copies are read in place of some of the user's files, which stay as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rngtrace.isolation.stdlib import os

COPIES: dict[str, str] = {}  # by the real path of the user's file


def as_patched(path: str) -> str:
    """Return the path from which to read one of the user's files."""
    return COPIES.get(os.path.realpath(path), path) if COPIES else path


@contextmanager
def reading_copies(copies: Mapping[str, str]) -> Iterator[None]:
    COPIES.update(copies)
    try:
        yield
    finally:
        COPIES.clear()
