"""How seeds, arrays and text are put into JSON."""

from __future__ import annotations

import sys
from array import array
from binascii import a2b_base64, b2a_base64

from rngtrace.format.record import Hex
from rngtrace.isolation.stdlib import zlib

Seed = int | tuple[int, ...]
EncodedSeed = Hex | list[Hex]


def encode_seed(seed: Seed) -> EncodedSeed:
    """Hex strings, because JSON readers turn integers beyond 64 bits into floats."""
    return hex(seed) if isinstance(seed, int) else [hex(word) for word in seed]


def decode_seed(encoded: EncodedSeed) -> Seed:
    return int(encoded, 16) if isinstance(encoded, str) else tuple(int(word, 16) for word in encoded)


def encode_path_part(part: int) -> int | Hex:
    return int(part) if 0 <= part < 1 << 53 else hex(part)


def decode_path_part(part: int | Hex) -> int:
    return int(part, 16) if isinstance(part, str) else part


def show_seed(seed: Seed) -> str:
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


def join_words(words: array[int]) -> array[int]:
    """Signed 64-bit numbers from their 16-bit parts, the lowest first. A last one that is cut short is left out."""
    parts = words[: len(words) // 4 * 4]
    if sys.byteorder == "little":
        return array("q", parts.tobytes())
    parts.byteswap()
    numbers = array("q", parts.tobytes())
    numbers.byteswap()
    return numbers


def plain(text: str, limit: int = 1000) -> str:
    """Text that JSON can hold: file names may contain lone surrogates."""
    return text[:limit].encode("utf-8", "backslashreplace").decode()
