"""The tracer's own references to the system, which a program's mocks and frozen clocks can't reach."""

from __future__ import annotations

import os
import time
from types import SimpleNamespace

real = SimpleNamespace(
    close=os.close,
    fstat=os.fstat,
    getpid=os.getpid,
    open=os.open,
    read=os.read,
    time=time.time,
    time_ns=time.time_ns,
    urandom=os.urandom,
    write=os.write,
)
BINARY: int = getattr(os, "O_BINARY", 0)


def read_file(path: str) -> bytes:
    descriptor = real.open(path, os.O_RDONLY | BINARY)
    try:
        return b"".join(iter(lambda: real.read(descriptor, 1 << 20), b""))
    finally:
        real.close(descriptor)


def say(message: str) -> None:
    """Not `warnings.warn`, which a program may have turned into an exception."""
    try:
        real.write(2, f"rngtrace: {message}\n".encode(errors="backslashreplace"))
    except OSError:
        pass
