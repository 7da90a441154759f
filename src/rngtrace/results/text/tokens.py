"""Split a line into its words, which are its shape, and the values that stand between them."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import NamedTuple

from rngtrace.contents.entries import DIGEST, UNKNOWN_BYTES, as_text
from rngtrace.format.sketches import Sketch

SLOT = "\0"  # stands for a value in a shape
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "second": 1}
_SECONDS |= {"millisecond": 1e-3, "microsecond": 1e-6, "min": 60, "minute": 60, "h": 3600, "hour": 3600}

_NUMBER = r"(?:(?<![\w.])[-+])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d+(?![a-z]))?"
_UNIT = f"(?:{'|'.join(sorted(_SECONDS, key=len, reverse=True))})"
_SIZE = r"(?:[kKMGT]i?B|B|bytes)"


class Form(Enum):
    """How a value is written. A unit belongs to its value, since it may change with it, as from `950ms` to `1.1s`."""

    ADDRESS = r"\b0x[0-9a-fA-F]{6,}\b"
    DIGEST = rf"{DIGEST}\w+"
    UNKNOWN_BYTES = rf"{UNKNOWN_BYTES}\w+"
    RATE = rf"(?:{_NUMBER}|\?) ?(?:[\w-]* ?(?:/ ?|per )s(?:ec|econd)?|{_UNIT}/\w+|[fF][pP][sS]|Hz)\b"
    CLOCK_FACE = r"(?:\d+:)?\d+:[0-5]\d(?:\.\d+)?(?!\d)"
    DURATION = rf"(?:\d+ ?(?:h|m|min),? ?){{0,2}}{_NUMBER} ?{_UNIT}s?\b"
    SIZE = rf"{_NUMBER} ?{_SIZE}\b"
    NUMBER = _NUMBER


_STARTS = rf"(?=[-+?\d{DIGEST}{UNKNOWN_BYTES}])"
_VALUE = re.compile(f"{_STARTS}(?:{'|'.join(f'(?P<{form.name}>{form.value})' for form in Form)})")
_FORMS = {form.name: form for form in Form}
_SPACES = re.compile(rf"[ \t]*{SLOT}\.?[ \t]*|[ \t]+")
_MEMBER = r"(?:[^][(){},:'\"]|'[^']*'|\"[^\"]*\"|\([^(){}]*\)|<[^<>{}]*>)+"
_SET = re.compile(r"\{[^{}]+\}")
_SHORTEST_ENCODED = 100
_ENCODED = re.compile(rf"(?<![A-Za-z0-9+/_])[A-Za-z0-9+/]{{{_SHORTEST_ENCODED},}}=*")  # base64, as of a picture
_LAST_NUMBER = re.compile(rf"({_NUMBER})[^\d]*$")


class Token(NamedTuple):
    form: Form
    text: str

    @property
    def number(self) -> float | None:
        """Its last number, without the unit."""
        if self.form in (Form.DIGEST, Form.UNKNOWN_BYTES):
            return None
        if self.form is Form.ADDRESS:
            return int(self.text, 16)
        return float(found[1].replace(",", "")) if (found := _LAST_NUMBER.search(self.text)) else None

    @property
    def sketch(self) -> Sketch | None:
        """Of the array that it is a digest of."""
        with suppress(ValueError):
            return Sketch.parse(self.text.partition("_")[2]) if self.form is Form.DIGEST else None
        return None

    @property
    def seconds(self) -> float:
        """Its value as a duration. With no unit, that is the shortest that it is likely to be: in milliseconds."""
        if self.form is Form.CLOCK_FACE:
            return sum(float(part) * 60**power for power, part in enumerate(reversed(self.text.split(":"))))
        unit = "".join(re.findall(r"[^\W\d]+$", self.text))
        return abs(self.number or 0) * _SECONDS.get(unit, _SECONDS.get(unit.removesuffix("s"), 1e-3))

    @property
    def rounding(self) -> float:
        """How far the true value may be from its number. A whole one may have been cut off, and not rounded."""
        digits = found[1].replace(",", "") if (found := _LAST_NUMBER.search(self.text)) else "0"
        exponent = int(Decimal(digits).as_tuple().exponent)
        return 10.0 ** min(exponent, 300) / (2 if exponent else 1)

    @property
    def is_coarse(self) -> bool:
        """Whether it has so few digits that two measurements may well give the same."""
        return len(re.sub(r"\D", "", self.text).lstrip("0")) <= 3


class SplitLine(NamedTuple):
    shape: str
    tokens: list[Token]


def _sorted_set(match: re.Match[str]) -> str:
    inside = match[0][1:-1]
    members = re.findall(_MEMBER, inside)
    is_a_set = ",".join(members) == inside  # a dict has colons, which no member takes in
    return "{" + ", ".join(sorted(member.strip() for member in members)) + "}" if is_a_set else match[0]


def with_sets_sorted(line: str) -> str:
    return _SET.sub(_sorted_set, line) if "{" in line else line


def split(line: str) -> SplitLine:
    """Split a line. Runs of spaces count as one, since a table's columns widen with what is in them."""
    tokens: list[Token] = []

    def take(match: re.Match[str]) -> str:
        tokens.append(Token(_FORMS[match.lastgroup or ""], match[0]))
        return SLOT

    line = _ENCODED.sub(lambda match: as_text(match[0].encode()), line) if len(line) >= _SHORTEST_ENCODED else line
    shape = _VALUE.sub(take, line.replace(SLOT, " "))
    return SplitLine(_SPACES.sub(lambda match: SLOT if SLOT in match[0] else " ", shape).strip(" "), tokens)
