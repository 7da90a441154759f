"""Find a run's files, and turn them into checked events."""

from __future__ import annotations

import gzip
import os
import shlex
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

from rngtrace.errors import RngtraceError
from rngtrace.folders import TRACE_SUFFIXES
from rngtrace.format import FORMAT
from rngtrace.format.decoding import EventDecoder
from rngtrace.format.events import CommandEvent, Event, ProcessEvent

MAX_LINE_BYTES = 16 << 20
_HEADER = b'{"event":"process"'
_OPENERS = (ProcessEvent.kind, CommandEvent.kind)
_SEARCH_DEPTH = 3


class Line(NamedTuple):
    number: int
    event: Event


class Damage(NamedTuple):
    """Stands for a line that can't be read."""

    where: str
    reason: str
    cut: bool = False


def _trace_files(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.iterdir() if path.name.endswith(TRACE_SUFFIXES) and path.is_file())
    # `gzip --keep` leaves both.
    return [path for path in files if not (path.suffix == ".gz" and path.with_suffix("").exists())]


def _runs_below(folder: Path, depth: int) -> Iterator[list[Path]]:
    for child in sorted(folder.iterdir()):
        if child.is_dir() and os.access(child, os.R_OK | os.X_OK):
            if files := _trace_files(child):
                yield files
            elif depth > 1:
                yield from _runs_below(child, depth - 1)


def _headers(files: list[Path]) -> Iterator[ProcessEvent | CommandEvent]:
    for path in files:
        try:
            first = next(read_lines(path), None)
        except RngtraceError:
            continue
        if isinstance(first, Line) and isinstance(first.event, ProcessEvent | CommandEvent):
            yield first.event


def _leaders(files: list[Path]) -> set[str]:
    return {header.name for header in _headers(files) if isinstance(header, ProcessEvent) and header.parent is None}


class _RunFolder(NamedTuple):
    """A folder of trace files."""

    files: list[Path]
    time: float = 0
    run: str | None = None  # the same for folders that were written under one path


def _described(files: list[Path]) -> _RunFolder:
    header = next(_headers(files), None)
    return _RunFolder(files, header.time if header else 0, header.run if isinstance(header, ProcessEvent) else None)


def find_run(path: str | os.PathLike[str]) -> tuple[Path, list[Path]]:
    """The run that `path` means, and its files."""
    path = Path(path)
    try:
        if not path.exists():
            raise RngtraceError(f"{path} does not exist")
        if not path.is_dir():
            return path, [path]
        if files := _trace_files(path):
            return path, files
        runs = list(map(_described, _runs_below(path, _SEARCH_DEPTH)))
    except OSError as error:
        raise RngtraceError(f"cannot read {path}: {error.strerror}") from None
    if not runs:
        raise RngtraceError(
            f"{path} holds no trace; record one with `rngtrace run -o {shlex.quote(str(path))} -- python train.py`"
        )
    newest = max(runs, key=lambda run: run.time)
    folder, files = newest.files[0].parent, newest.files
    # Folders that were written under one path, by processes of different names, are one run from several hosts.
    for other in runs:
        same_run = other is not newest and newest.run is not None and other.run == newest.run
        if same_run and _leaders(other.files).isdisjoint(_leaders(files)):
            folder, files = path, files + other.files
    return folder, files


def _open(path: Path) -> IO[bytes]:
    file = path.open("rb")
    if file.peek(2)[:2] != b"\x1f\x8b":
        return file
    file.close()
    return gzip.open(path, "rb")  # type: ignore[return-value]


def _parse(line: bytes, where: str, decoder: EventDecoder) -> Event:
    event: Any = orjson.loads(line)
    if not isinstance(event, dict) or not isinstance(event.get("event"), str):
        raise ValueError("not an event")
    version = event.get("format")
    if event["event"] in _OPENERS and type(version) is int and version > FORMAT:
        raise RngtraceError(f"{where} has format {version}, and this rngtrace reads up to {FORMAT}; upgrade rngtrace")
    return decoder.decode(event)


def read_lines(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[Line | Damage]:
    """The events of one file. Raises if the file is no trace."""
    number, opened, decoder, name = 0, False, EventDecoder(), str(path)
    try:
        with _open(path) as file:
            while raw := file.readline(MAX_LINE_BYTES + 1):
                number += 1
                where = f"{name}:{number}"
                if len(raw) > MAX_LINE_BYTES:
                    raise RngtraceError(f"{where} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB for a line")
                if progress:
                    progress(len(raw))
                line = raw.removeprefix(b"\xef\xbb\xbf").strip()
                if not line:
                    continue
                for item in _read_line(line, where, decoder, last=not raw.endswith(b"\n")):
                    if not opened:
                        _require_opener(item, path, line)
                        opened = True
                    yield Line(number, item) if isinstance(item, Event) else item
    except EOFError:
        yield Damage(f"{path}:{number + 1}", "the compressed file ends early", cut=True)
    except (gzip.BadGzipFile, zlib.error):
        yield Damage(f"{path}:{number + 1}", "the compressed data is damaged")
    except OSError as error:
        raise RngtraceError(f"cannot read {path}: {error.strerror}") from None


def _require_opener(item: Event | Damage, path: Path, line: bytes) -> None:
    if not (item.kind in _OPENERS if isinstance(item, Event) else line.startswith(_HEADER)):
        reason = "no process line" if isinstance(item, Event) else item.reason
        raise RngtraceError(f"{path} is not an rngtrace trace: its first line is {reason}")


def _read_line(line: bytes, where: str, decoder: EventDecoder, last: bool) -> Iterator[Event | Damage]:
    try:
        yield _parse(line, where, decoder)
    except orjson.JSONDecodeError:
        # `cat` glues a cut-off last line to the next file's first.
        glued = line.rfind(_HEADER)
        yield Damage(where, "not JSON", cut=last or glued > 0)
        if glued > 0:
            yield from _read_line(line[glued:], where, decoder, last)
    except ValueError as error:
        yield Damage(where, str(error))
