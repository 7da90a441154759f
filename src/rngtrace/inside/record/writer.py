"""One process's file in one run, and the pipeline that turns events into its lines."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from functools import partial
from typing import Any

from rngtrace.format import encoding
from rngtrace.format.events import Event
from rngtrace.inside.record.imports import import_structlog
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.system import BINARY
from rngtrace.isolation.stdlib import os, re

if os.name == "posix":
    from fcntl import F_DUPFD_CLOEXEC, fcntl

_FEW_LINES = 32
_WORD = (1 << 64) - 1  # an inode is wider on Windows
_APPEND = os.O_WRONLY | os.O_APPEND | BINARY


def stem_for(folder: str, name: str) -> str:
    return os.path.join(folder, re.sub(r"[^\w.#\[\]-]", "_", name, flags=re.ASCII)[-150:])


class TraceFile:
    """Unbuffered, so that an event has reached the OS when `write` returns and a fork has nothing to repeat.

    A short process, such as one that looks at its descriptors, has the file open only while it writes. A busy one keeps
    it open, since each close is a round trip on a network file system, but under a number that the program won't get.
    """

    def __init__(self, folder: str, name: str, generation: int, stores: bool = True) -> None:
        self.folder, self.stores = folder, stores
        self.generation = generation
        self._lines, self._descriptor, self._identity = 0, -1, (0, 0)
        # For the C shortcut: the descriptor or 0, its device and inode, and when it was last written to.
        self._shared = memoryview(bytearray(32)).cast("Q")
        self.write = partial(speedups.write_to, self._shared, self._write) if speedups.write_to else self._write
        for number in range(1, 1_000_000):
            # Creating the file claims the name: a second process that wants it becomes `name#2`.
            self.name = name if number == 1 else f"{name}#{number}"
            self.stem = stem_for(folder, self.name)
            try:
                os.close(os.open(f"{self.stem}.jsonl", _APPEND | os.O_CREAT | os.O_EXCL, 0o666))
                break
            except FileExistsError:
                continue

    def _is_open(self) -> bool:
        """A program that closes all its descriptors may have reused ours for a file of its own."""
        try:
            return self._descriptor >= 0 and _identify(self._descriptor) == self._identity
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return False

    def _write(self, line: bytes) -> None:
        if not self.stores:
            return
        if self._is_open():
            return _write_all(self._descriptor, line)
        self._lines += 1
        self._shared[0] = 0
        descriptor = os.open(f"{self.stem}.jsonl", _APPEND)
        try:
            _write_all(descriptor, line)
            if self._lines >= _FEW_LINES:
                self._identity, self._descriptor = _identify(descriptor), _out_of_the_way(descriptor)
                self._shared[1], self._shared[2] = (number & _WORD for number in self._identity)
                self._shared[0] = self._descriptor
        finally:
            os.close(descriptor)

    def close(self) -> None:
        self._shared[0] = 0
        if self._is_open():
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)


def _identify(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _write_all(descriptor: int, line: bytes) -> None:
    while line:
        line = line[os.write(descriptor, line) :]


def _out_of_the_way(descriptor: int) -> int:
    if os.name == "posix":
        with Passing(OSError):
            return fcntl(descriptor, F_DUPFD_CLOEXEC, min(os.sysconf("SC_OPEN_MAX"), 1024) * 7 // 8)
    return os.dup(descriptor)


class _Lines:
    def msg(self, line: bytes) -> bytes:
        return line


class Pipeline:
    """A private structlog logger: the program's own structlog configuration neither sees nor shapes it."""

    def __init__(self) -> None:
        structlog = import_structlog()
        render = structlog.processors.JSONRenderer(encoding.dumps)
        self._log = structlog.BoundLogger(_Lines(), [self._tidy, render], {}).msg

    @staticmethod
    def _tidy(logger: object, method: str, fields: dict[str, Any]) -> dict[str, Any]:
        return encoding.line_fields(fields["event"], fields)

    def write(self, files: Sequence[TraceFile], event: Event) -> bytes:
        line: bytes = self._log(event.kind, **vars(event))
        for file in files:
            file.write(line)
        return line
