"""The trace format: all that recording and analysis share. docs/format.md describes it."""

from __future__ import annotations

import sys
import zlib
from array import array
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable
from typing import Any

FORMAT = 1
LEVELS = ("draws", "seeds")

Event = dict[str, Any]
Seed = int | list[int]

# Where a stream's state came from.
SEED = "seed"  # a value that the program gave
ENTROPY = "entropy"  # the operating system
NEVER_SEEDED = "never-seeded"  # a global stream, as its library left it
CONSTANT = "constant"  # the library's fixed default seed
STATE = "state"  # another stream's state
UNKNOWN = "unknown"  # set up before tracing began
UNSEEDED_SOURCES = (ENTROPY, NEVER_SEEDED)

UNSEEN = "(unseen)"  # the method of a draw that showed only as a state that had moved

# The tail file holds the draws that are not yet in a block: a header, slot ids, then digests.
BLOCK_DRAWS = 16384
TAIL_HEADER_BYTES = 32
TAIL_DIGESTS_START = TAIL_HEADER_BYTES + 4 * BLOCK_DRAWS
TAIL_BYTES = TAIL_DIGESTS_START + 2 * BLOCK_DRAWS
TAIL_FIRST, TAIL_IDLE, TAIL_FAULT, TAIL_COUNT = range(4)  # the header's 64-bit words

# Variables that carry tracing into other processes.
CONTEXT_VARIABLE = "RNGTRACE_CONTEXT"
RUN_VARIABLE = "RNGTRACE_RUN"


def encode_seed(seed: Seed | tuple[int, ...]) -> str | list[str]:
    """Hex strings, because JSON readers turn integers beyond 64 bits into floats."""
    return hex(seed) if isinstance(seed, int) else [hex(word) for word in seed]


def decode_seed(encoded: str | list[str]) -> Seed:
    return int(encoded, 16) if isinstance(encoded, str) else [int(word, 16) for word in encoded]


def show_seed(seed: Seed | tuple[int, ...]) -> str:
    if not isinstance(seed, int):
        return "[" + ", ".join(map(show_seed, seed[:6])) + (", ...]" if len(seed) > 6 else "]")
    return str(seed) if seed.bit_length() <= 64 else f"{hex(seed)[:14]}..."


def pack(values: array[int]) -> str:
    if sys.byteorder == "big":
        values = array(values.typecode, values)
        values.byteswap()
    return b2a_base64(zlib.compress(values, 1), newline=False).decode()


def unpack(text: str, typecode: str, count: int) -> array[int]:
    """The inverse of `pack`. Raises ValueError unless `text` holds exactly `count` values."""
    values = array(typecode)
    size = count * values.itemsize
    try:
        data = zlib.decompressobj().decompress(a2b_base64(text), size + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if len(data) != size:
        raise ValueError(f"the block does not hold {count} draws")
    values.frombytes(data)
    if sys.byteorder == "big":
        values.byteswap()
    return values


def plain(text: str, limit: int = 1000) -> str:
    """Text that JSON can hold: file names may contain lone surrogates."""
    return text[:limit].encode("utf-8", "backslashreplace").decode()


def signature(frames: Iterable[tuple[str, bool]]) -> str:
    """The functions up to the user's own, given (function, is the user's). Edits and debuggers leave it the same."""
    names = []
    for function, user in frames:
        names.append(function)
        if user:
            break
    return plain("<".join(names), 10_000)


def describe_stream(event: Event) -> str:
    """One readable line for a `stream` event."""
    caller = event.get("caller")
    place = f" at {caller['file'].rpartition('/')[2]}:{caller['line']} {caller['function']}" if caller else ""
    source = event["source"]
    if source == STATE:
        origin = "state is taken from " + ("the parent process" if event["action"] == "fork" else "another stream")
    elif source == NEVER_SEEDED:
        origin = "never seeded"
    elif "seed" not in event:
        origin = "origin is unknown"
    else:
        value = event.get("text") or show_seed(decode_seed(event["seed"]))
        origin = f"seed is {'OS entropy ' if source == ENTROPY else ''}{value}"
    path = f" {tuple(event['path'])}" if event.get("path") else ""
    return f"{event['action']}{place}, {origin}{path}"
