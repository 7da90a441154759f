"""One process's file in one run, and the pipeline that turns events into its lines."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Sequence
from typing import Any

from rngtrace.format import encoding
from rngtrace.format.events import Event
from rngtrace.record.imports import import_structlog
from rngtrace.record.system import BINARY, real

_APPEND = os.O_WRONLY | os.O_APPEND | BINARY


def stem_for(folder: str, name: str) -> str:
    return os.path.join(folder, re.sub(r"[^\w.#\[\]-]", "_", name, flags=re.ASCII)[-150:])


class TraceFile:
    """Unbuffered, so that an event has reached the OS when `write` returns and a fork has nothing to repeat."""

    def __init__(self, folder: str, name: str, generation: int, stores: bool = True) -> None:
        self.folder, self.stores = folder, stores
        self.generation = generation
        self.was_closed = False
        for number in range(1, 1_000_000):
            # Creating the file claims the name: a second process that wants it becomes `name#2`.
            self.name = name if number == 1 else f"{name}#{number}"
            self.stem = stem_for(folder, self.name)
            try:
                self._descriptor = real.open(f"{self.stem}.jsonl", _APPEND | os.O_CREAT | os.O_EXCL, 0o666)
                break
            except FileExistsError:
                continue
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = real.fstat(self._descriptor)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return None
        return status.st_dev, status.st_ino

    def write(self, line: bytes) -> None:
        if not self.stores:
            return
        # A program that closes all its descriptors may have reused ours for a file of its own.
        if self._identify() != self._identity:
            self.was_closed = True
            self._descriptor = real.open(f"{self.stem}.jsonl", _APPEND)
            self._identity = self._identify()
        while line:
            line = line[real.write(self._descriptor, line) :]

    def close(self) -> None:
        if self._identify() == self._identity:
            real.close(self._descriptor)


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
