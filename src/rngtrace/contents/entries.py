"""The form that every format is read into: a line of text for each thing that the file holds, with its place."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from xxhash import xxh3_64

from rngtrace.format.sketches import of_array

Entry = tuple[str | int, str]  # a place such as "key `loss`", or a line's number; and the text
Reader = Callable[[IO[bytes], str], Iterable[Entry]]  # of a file and its name. It raises if it can't read it

CELL = "\x01"  # stands between the cells of a row, each of which is `column: value`
DIGEST = "\x02"  # starts the digest of something too large to spell out
UNKNOWN_BYTES = "\x03"  # starts the digest of bytes whose format is not known
_SPELT_OUT = 8


def digest_of(file: IO[bytes], size: int | None = None) -> str:
    """Digest the next `size` bytes, or all the rest."""
    digest = xxh3_64()
    while chunk := file.read(1 << 20 if size is None else min(size, 1 << 20)):
        digest.update(chunk)
        size = None if size is None else size - len(chunk)
    return digest.hexdigest()


def as_text(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return DIGEST + xxh3_64(value).hexdigest()
    return value if isinstance(value, str) else repr(value)


def named(noun: str, name: str, text: str) -> Entry:
    return (f"{noun} `{name}`", f"{name}: {text}") if name else ("", text)


def row(place: str, cells: Iterable[tuple[Any, Any]]) -> Entry:
    return place, CELL.join(f"{column}: {as_text(value)}" for column, value in cells)


def sketch_after_a_digest(make: Callable[[Any], Any], kind: str | None = None) -> str:
    """Return what follows an array's digest, so that the size of a difference can be told. `make` is given numpy."""
    with suppress(ImportError, ValueError, TypeError, LookupError, AttributeError):
        numpy = importlib.import_module("numpy")
        if sketch := of_array(numpy, make(numpy), kind):
            return f"_{sketch}"
    return ""


def numbers_in(numpy: Any, data: bytes, dtype: str) -> Any:
    """Return stored values as a flat array. A bfloat16 is the upper half of a float32."""
    if dtype == "bfloat16":
        return (numpy.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    return numpy.frombuffer(data, dtype)


def array_text(array: Any) -> str:
    """Describe one of numpy's arrays: a small one by its values, and any other by a digest."""
    if array.size <= _SPELT_OUT:
        return repr(array.tolist())
    is_padded = array.dtype.hasobject or array.dtype.names or array.dtype.char in "gG"
    digest = as_text(repr(array.tolist()).encode() if is_padded else array.tobytes())
    return f"{array.dtype}{array.shape} {digest}{sketch_after_a_digest(lambda _: array)}"


def flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield each value inside nested mappings and lists, with a name such as `history/3/loss`."""
    if isinstance(value, Mapping) and value:
        items: Iterable[tuple[Any, Any]] = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, list | tuple) and value:
        items = enumerate(value)
    else:
        yield name, as_text(value)
        return
    for key, item in items:
        yield from flattened(f"{name}/{key}" if name else str(key), item)
