"""Give every run of a check the same input, and read its output on the way through."""

from __future__ import annotations

import os
import re
import stat
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from xxhash import xxh3_64, xxh3_64_hexdigest

from rngtrace.errors import RngtraceError
from rngtrace.format.notes import WRITER_MARK
from rngtrace.model.produced import Printed, Printer

_MAX_LINES = 10_000
_MAX_LINE_BYTES = 1 << 20
_SHOWN = 300
_MAX_KEPT_BYTES = 256 << 20
_PIPE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_HEAD = re.compile(re.escape(WRITER_MARK) + rb"(\d{1,5})\t([ -~]*\t[ -~]*)\n")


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


class _Pieces:
    """Takes a pipe's bytes apart by who wrote them. `inside/tracing/output.py` has put a mark before each piece."""

    def __init__(self) -> None:
        self.rest = b""  # the start of a mark, or of a piece

    def _unmarked_up_to(self, data: bytes, start: int) -> int:
        if (mark := data.find(WRITER_MARK, start)) >= 0:
            return mark
        last = data.rfind(WRITER_MARK[:1], max(len(data) - len(WRITER_MARK), start))
        return last if last >= 0 and WRITER_MARK.startswith(data[last:]) else len(data)

    def of(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the writer and the bytes of each whole piece. An empty chunk ends the pipe."""
        data, start = self.rest + chunk, 0
        while start < len(data):
            if (mark := self._unmarked_up_to(data, start) if chunk else len(data)) > start:
                yield b"", data[start:mark]
            start, head = mark, _HEAD.match(data, mark)
            if not head or (end := head.end() + int(head[1])) > len(data):
                if len(data) - start <= _CHUNK_BYTES:
                    break
                yield b"", data[start : (start := start + 1)]  # it only looked like a mark
            else:
                yield head[2], data[head.end() : end]
                start = end
        self.rest = data[start:]


class OutputReader:
    """Copies a program's standard output or error to `target`, and keeps it, with the lines that match `pattern`."""

    def __init__(self, target: int | None, pattern: re.Pattern[str] | None = None) -> None:
        self.lines: list[str] = []
        self._pipe, self.inlet = os.pipe()  # the second is for the program
        status = os.fstat(self.inlet)
        self.inode = [status.st_dev, status.st_ino]
        self._digest, self._overflow = xxh3_64(), xxh3_64()
        self._kept: dict[bytes, bytearray] = defaultdict(bytearray)  # by writer
        self._bytes = 0
        self._waiting = False
        self._target, self._pattern = target, pattern
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._read, daemon=True)

    def start(self) -> None:
        """Call this once the program has its end of the pipe, or has failed to start."""
        os.close(self.inlet)
        self._thread.start()

    def _chunks(self) -> Iterator[list[tuple[bytes, bytes]]]:
        """Yield what the program printed, in pieces, each with its writer."""
        pieces, chunk = _Pieces(), b"?"
        while chunk:
            self._waiting = True
            chunk = os.read(self._pipe, _CHUNK_BYTES)
            self._waiting = False
            found = list(pieces.of(chunk))
            text = b"".join(piece for _, piece in found)
            with self._lock:
                self._digest.update(text)
                self._bytes += len(text)
                for writer, piece in found if self._bytes <= _MAX_KEPT_BYTES else ():
                    self._kept[writer] += piece
            yield found
        os.close(self._pipe)

    @property
    def printed(self) -> Printed:
        with self._lock:
            texts = {
                Printer(*writer.decode().split("\t")): text.decode(errors="backslashreplace")
                for writer, text in self._kept.items()
            }
            return Printed(self._digest.hexdigest(), texts if self._bytes <= _MAX_KEPT_BYTES else None)

    def _read(self) -> None:
        pending: dict[bytes, bytes] = defaultdict(bytes)  # by writer, so that no line runs into another's
        for pieces in self._chunks():
            for writer, piece in pieces if self._pattern else ():
                *lines, pending[writer] = (pending[writer][-_MAX_LINE_BYTES:] + piece).split(b"\n")
                for line in lines:
                    self._consider(line)
            chunk = b"".join(piece for _, piece in pieces)
            with suppress(OSError):
                while chunk and self._target is not None:
                    chunk = chunk[os.write(self._target, chunk) :]
        for line in filter(None, pending.values()):
            self._consider(line)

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
