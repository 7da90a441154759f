"""A sketch: a few numbers from which the distance between two arrays can be told, without either array.

Each value is given a fixed sign by its position, and added into one of 16 sums. That is linear, so the difference of
two sketches is the sketch of the difference, and its length is close to that difference's own. The sketches of
micro-batches or of shards add up to that of the whole. The signs are a part of the format: a run from another machine,
or another release, has the same.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from math import hypot, inf, isfinite
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from rngtrace.format.record import Word
from rngtrace.isolation.stdlib import struct

SUMS = 16
ROW = 1 << 16  # the signs repeat after so many values, and each row's sums get signs of their own
WHOLE = "whole"  # the type of integers and truth values
# The largest relative error of one rounding. Whole numbers are summed as float32.
ROUNDING = {"float64": 2**-53, WHOLE: 2**-24, "float32": 2**-24, "tf32": 2**-11, "float16": 2**-11, "bfloat16": 2**-8}
ROUNDING |= {"float8": 2**-4}
SEPARATE_CALLS = 8  # of a model in one step, and of a module in one of those. Further ones are added up
EARLIER = -1  # stands for all the calls in the steps since the last that was recorded


class Quantity(Word):
    INPUT = "input"
    OUTPUT = "output"
    FIRST_WEIGHT = "first-weight"
    GRADIENT = "gradient"
    UPDATE = "update"  # each value times the size of its gradient; of a sample, as are weights after a step
    WEIGHT = "weight"
    RESULT = "result"


def coarsest(types: Iterable[str]) -> str:
    """Return the floating-point type with the fewest digits, or `WHOLE` if there is none."""
    return max((each for each in types if each != WHOLE), key=ROUNDING.__getitem__, default=WHOLE)


class Sketch(NamedTuple):
    size: int
    type: str
    norm: float
    sums: Sequence[float]

    def __str__(self) -> str:
        """Return it as one word."""
        numbers = [self.norm, *self.sums]
        if self.type != "float64":
            numbers = list(array("f", numbers))  # which rounds an overflow to infinity, where `pack` would raise
        packed = struct.pack(f"<{len(numbers)}{'d' if self.type == 'float64' else 'f'}", *numbers)
        return f"{self.type}_{self.size}_{packed.hex()}"

    @classmethod
    def parse(cls, word: str) -> Sketch:
        """Raises ValueError."""
        kind, size, packed = word.split("_")
        form, data = f"<{SUMS + 1}{'d' if kind == 'float64' else 'f'}", bytes.fromhex(packed)
        if kind not in ROUNDING or len(data) != struct.calcsize(form) or not 0 <= int(size) < 1 << 63:
            raise ValueError("not a sketch")
        norm, *sums = struct.unpack(form, data)
        return cls(int(size), kind, abs(norm), sums)

    @property
    def is_finite(self) -> bool:
        return isfinite(self.norm) and isfinite(sum(self.sums))

    def plus(self, other: Sketch, is_a_shard: bool = False) -> Sketch:
        """Return the sketch of both together. A shard was sketched in its place among zeros, so it has the whole size."""
        sums = [one + two for one, two in zip(self.sums, other.sums, strict=True)]
        size = self.size if is_a_shard else self.size + other.size
        return Sketch(size, coarsest((self.type, other.type)), hypot(self.norm, other.norm), sums)

    def minus(self, other: Sketch) -> Sketch:
        sums = [one - two for one, two in zip(self.sums, other.sums, strict=True)]
        return self._replace(norm=hypot(*sums), sums=sums)

    def distance(self, other: Sketch) -> float:
        """Return about how far apart the two arrays are. Two that both hold a NaN or an infinity can't be told apart."""
        if not (self.is_finite and other.is_finite):
            return inf if self.is_finite or other.is_finite else 0.0
        return max(self.minus(other).norm, abs(self.norm - other.norm))

    @property
    def scale(self) -> float:
        """What a distance is measured against. Rows that are alike add up to more than their norm, as do their errors."""
        return max(self.norm, hypot(*self.sums)) if self.is_finite else 0.0

    def error(self, other: Sketch, least_scale: float = 0.0) -> float:
        """Return their distance as a share of their size."""
        distance, scale = self.distance(other), max(self.scale, other.scale, least_scale)
        return distance / scale if scale else distance


@cache
def signs() -> array[int]:
    """Return 1 or -1 for each position in a row, and then for the sums of each row in turn."""
    words = (xxh3_64_intdigest(b"sign %d" % number) for number in range(2 * ROW // 64))
    return array("b", [1 if bit == "1" else -1 for word in words for bit in f"{word:064b}"])


def row_signs_at(row: int) -> int:
    """Return where in `signs` those for a row's sums start."""
    return ROW + row * SUMS % ROW


def type_named(name: str) -> str:
    """Return the key in `ROUNDING` for a library's name of a type."""
    name = name.rpartition(".")[2]
    name = {"complex64": "float32", "complex32": "float16"}.get(name, "float8" if name.startswith("float8") else name)
    return name if name in ROUNDING else "float64" if name.startswith(("float", "complex")) else WHOLE


def type_of_number(number: float) -> str:
    """A float that fills the digits of a float32 and no more was computed as one."""
    if isinstance(number, int):
        return WHOLE
    is_single = isfinite(number) and array("f", [number])[0] == number
    return "float32" if is_single and abs(number.as_integer_ratio()[0]) >> 16 and number % 1 else "float64"


def of_numbers(numbers: Sequence[float]) -> Sketch:
    sums, table = [0.0] * SUMS, signs()
    for at, number in enumerate(numbers):
        sums[at % SUMS] += number * table[at % ROW] * table[row_signs_at(at // ROW) + at % SUMS]
    return Sketch(len(numbers), coarsest(map(type_of_number, numbers)), hypot(*numbers), sums)


def of_array(numpy: Any, values: Any, kind: str | None = None) -> Sketch | None:
    """Return the sketch of one of numpy's arrays, if it holds numbers."""
    kind = kind or type_named(values.dtype.name)
    if values.dtype.kind not in "biufc" and kind == WHOLE:
        return None
    flat, table = numpy.asarray(values).reshape(-1), numpy.frombuffer(signs(), "b")
    flat = numpy.ascontiguousarray(flat).view(flat.real.dtype) if values.dtype.kind == "c" else flat
    sums, squares = numpy.zeros(SUMS), 0.0
    with numpy.errstate(all="ignore"):
        for row, start in enumerate(range(0, flat.size, ROW)):
            count, at = min(ROW, flat.size - start), row_signs_at(row)
            piece = numpy.zeros(-(-count // SUMS) * SUMS)
            piece[:count] = flat[start : start + count]
            piece *= table[: piece.size]
            sums += piece.reshape(-1, SUMS).sum(0) * table[at : at + SUMS]
            squares += float(numpy.square(piece).sum())
    return Sketch(flat.size, kind, squares**0.5, sums.tolist())
