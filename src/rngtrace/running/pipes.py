"""Give every run of a check the same input, and read its output on the way through."""

from __future__ import annotations

import os
import re
import stat
import tempfile
import threading
from contextlib import suppress
from typing import IO

from xxhash import xxh3_64, xxh3_64_hexdigest

from rngtrace.errors import RngtraceError

_MAX_LINES = 10_000
_MAX_LINE_BYTES = 1 << 20
_SHOWN = 300
_MAX_KEPT_BYTES = 64 << 20
_PIPE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16


class SharedInput:
    """Standard input from the start, for each run. A pipe is read only as far as a run takes it, into a file."""

    def __init__(self) -> None:
        self._copy: IO[bytes] | None = None
        self._copied, self._ended = 0, False
        self._failure: OSError | None = None
        self._reading, self._seeking = threading.Lock(), threading.Lock()
        self.is_pipe, self._start = False, None
        with suppress(OSError):
            mode = os.fstat(0).st_mode
            self.is_pipe = stat.S_ISFIFO(mode)
            self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None

    def rewind(self) -> None:
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)

    def feed(self, pipe: IO[bytes]) -> None:
        threading.Thread(target=self._feed, args=(pipe,), daemon=True).start()

    def require_whole(self) -> None:
        """Raise if a run's input was cut short, since that run must not count."""
        if self._failure:
            reason = self._failure.strerror
            raise RngtraceError(f"cannot keep a copy of standard input: {reason}; choose a place for it with TMPDIR")

    def _feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            offset = 0
            while chunk := self._chunk(offset):
                offset += os.write(pipe.fileno(), chunk)

    def _chunk(self, offset: int) -> bytes:
        try:
            if offset >= self._copied:
                self._copy_more(offset)
            if self._copy is None:
                return b""
            with self._seeking:
                self._copy.seek(offset)
                return self._copy.read(min(self._copied - offset, _CHUNK_BYTES))
        except OSError as error:
            self._failure = error
            raise

    def _copy_more(self, offset: int) -> None:
        with self._reading:  # an earlier run's thread may still be waiting for the pipe
            if offset < self._copied or self._ended:
                return
            chunk = os.read(0, _CHUNK_BYTES)
            with self._seeking:
                self._copy = self._copy or tempfile.TemporaryFile(prefix="rngtrace-")
                self._copy.seek(self._copied)
                self._copy.write(chunk)
                self._copy.flush()
            self._copied, self._ended = self._copied + len(chunk), not chunk


class OutputReader:
    """Copies a program's standard output to `target`, digests it, and keeps the lines that match `pattern`."""

    def __init__(self, pipe: IO[bytes], target: int | None, pattern: re.Pattern[str] | None) -> None:
        self.digest = xxh3_64()
        self.lines: list[str] = []
        self._kept = bytearray()
        self._bytes = 0
        self._waiting = False
        self._overflow = xxh3_64()
        self._pipe, self._target, self._pattern = pipe, target, pattern
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _next_chunk(self) -> bytes:
        self._waiting = True
        chunk = os.read(self._pipe.fileno(), 1 << 16)
        self._waiting = False
        return chunk

    @property
    def text(self) -> str | None:
        """The output, or None if it was too long to keep."""
        return bytes(self._kept).decode(errors="backslashreplace") if self._bytes <= _MAX_KEPT_BYTES else None

    def _read(self) -> None:
        pending = b""
        while chunk := self._next_chunk():
            self.digest.update(chunk)
            self._bytes += len(chunk)
            if self._bytes <= _MAX_KEPT_BYTES:
                self._kept += chunk
            *lines, pending = (pending[-_MAX_LINE_BYTES:] + chunk).split(b"\n")
            for line in lines:
                self._consider(line)
            with suppress(OSError):
                while chunk and self._target is not None:
                    chunk = chunk[os.write(self._target, chunk) :]
        if pending:
            self._consider(pending)

    def _consider(self, line: bytes) -> None:
        text = line.decode(errors="backslashreplace").rstrip("\r")
        if not (self._pattern and self._pattern.search(text)):
            return
        if len(self.lines) < _MAX_LINES:
            self.lines.append(text if len(text) <= _SHOWN else f"{text[:_SHOWN]}... ({xxh3_64_hexdigest(line)})")
        else:
            self._overflow.update(line)
            self.lines[_MAX_LINES:] = [f"further lines ({self._overflow.hexdigest()})"]

    def finish(self) -> None:
        """Wait for all that the program printed, however slowly our own output is read.

        A process that it left running may hold the pipe for ever. So stop once the pipe has been empty for a while,
        or has given more than it could have held when the program ended.
        """
        enough, empty_for = self._bytes + _PIPE_BYTES, 0.0
        while self._thread.is_alive() and self._bytes <= enough and empty_for < 2:
            self._thread.join(0.05)
            empty_for += 0.05 * self._waiting
