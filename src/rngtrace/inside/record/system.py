"""Files and messages, without the built-in `open` and `sys.stderr`, which a program may have replaced."""

from __future__ import annotations

from rngtrace.inside.record.interruptions import Passing
from rngtrace.isolation.stdlib import os

BINARY: int = getattr(os, "O_BINARY", 0)


def read_file(path: str, limit: int | None = None) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | BINARY)
    try:
        return os.read(descriptor, limit) if limit else b"".join(iter(lambda: os.read(descriptor, 1 << 20), b""))
    finally:
        os.close(descriptor)


def absolute(path: str) -> str:
    """As it is, if the working folder has been deleted."""
    with Passing(OSError):
        return os.path.abspath(path)
    return path


def say(message: str) -> None:
    """Not `warnings.warn`, which a program may have turned into an exception."""
    with Passing(OSError):
        os.write(2, f"rngtrace: {message}\n".encode(errors="backslashreplace"))
