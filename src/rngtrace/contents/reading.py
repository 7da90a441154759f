"""Choose the reader for a file, and open the archives and compressed files that hold others."""

from __future__ import annotations

import bz2
import gzip
import lzma
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO, Any

from rngtrace.contents import arrays, events, pickles, tables, texts
from rngtrace.contents.entries import UNKNOWN_BYTES, Entry, Reader, digest_of

_DEEPEST = 4  # of files inside files


def _inside(member: str, entries: list[Entry]) -> Iterator[Entry]:
    yield "the list of members", member
    for place, text in entries:
        where = f"line {place:,}" if isinstance(place, int) else place
        yield (f"{where} of `{member}`", text) if where else (f"`{member}`", f"{member}: {text}")


def _zip(file: IO[bytes], name: str, depth: int) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as archive:
        members = sorted(archive.namelist())
        if pickled := next((member for member in members if member.endswith("/data.pkl")), None):
            yield from pickles.read_checkpoint(archive, pickled)
            return
        for member in members:
            with archive.open(member) as inner:
                yield from _inside(member, entries_of(inner, member, depth + 1))


def _tar(file: IO[bytes], name: str, depth: int) -> Iterator[Entry]:
    with tarfile.open(fileobj=file) as archive:
        for member in sorted(archive, key=lambda member: member.name):
            if member.isfile() and (inner := archive.extractfile(member)):
                yield from _inside(member.name, entries_of(inner, member.name, depth + 1))


def _compressed(unpack: Callable[[IO[bytes]], Any]) -> Callable[[IO[bytes], str, int], list[Entry]]:
    return lambda file, name, depth: entries_of(unpack(file), name.rpartition(".")[0] or name, depth + 1)


# Each is tried if the file has these bytes at this offset.
_CONTAINERS: list[tuple[int, bytes, Callable[[IO[bytes], str, int], Any]]] = [
    (0, b"PK\x03\x04", _zip),
    (257, b"ustar", _tar),
    (0, b"\x1f\x8b", _compressed(gzip.open)),
    (0, b"BZh", _compressed(bz2.open)),
    (0, b"\xfd7zXZ", _compressed(lzma.open)),
    (0, b"x", _compressed(lambda file: BytesIO(zlib.decompress(file.read())))),
]
_BY_BYTES: list[tuple[int, bytes, Reader]] = [
    (0, b"\x93NUMPY", arrays.read_npy),
    (0, b"\x89HDF", arrays.read_hdf5),
    (8, b'{"', arrays.read_safetensors),
    (0, b"\x80", pickles.read_pickles),
    (0, b"PAR1", tables.read_parquet),
    (0, b"ARROW1", tables.read_feather),
    (0, b"SQLite format 3", tables.read_sqlite),
    (0, b"{", texts.read_json),
    (0, b"%PDF", texts.read_pdf),
]
_BY_NAME: dict[str, Reader] = {
    ".csv": tables.read_csv,
    ".tsv": tables.read_csv,
    ".xlsx": tables.read_workbook,
    ".json": texts.read_json,
    ".jsonl": texts.read_json_lines,
    ".ndjson": texts.read_json_lines,
    ".svg": texts.read_svg,
}


def _readers(head: bytes, name: str, depth: int) -> Iterator[Reader]:
    if "tfevents" in name:
        yield events.read_events
    yield from (reader for suffix, reader in _BY_NAME.items() if name.lower().endswith(suffix))
    yield from (reader for offset, start, reader in _BY_BYTES if head.startswith(start, offset))
    for offset, start, container in _CONTAINERS if depth < _DEEPEST else ():
        if head.startswith(start, offset):
            yield lambda file, name, container=container: container(file, name, depth)  # type: ignore[misc]
    if b"\0" not in head:
        yield texts.read_lines


def entries_of(file: IO[bytes], name: str, depth: int = 0) -> list[Entry]:
    """Read a file by the first reader that can. If none can, there is one entry with a digest of its bytes."""
    for reader in _readers(file.read(1024), name, depth):
        file.seek(0)
        # The file may be cut short or only look like this format, and the format's library may be missing.
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(reader(file, name))
    file.seek(0)
    return [("", UNKNOWN_BYTES + digest_of(file))]
