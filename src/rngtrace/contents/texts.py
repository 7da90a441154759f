"""Plain text, JSON, and the drawings that are text or nearly so."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import IO

from rngtrace.contents import pickles
from rngtrace.contents.entries import UNKNOWN_BYTES, Entry, as_text, flattened, named, row

LONGEST_TEXT = 256 << 20
_SVG_ID = re.compile(r'(?<=\bid=")[^"]+|(?<=href="#)[^"]+|(?<=url\(#)[^)]+')
_ENCODED_PICKLE = re.compile(r"gA[SW]V[A-Za-z0-9+/]+=*")  # in base64
_PDF_STAMPS = re.compile(rb"/(?:CreationDate|ModDate) ?\([^)]*\)|/ID\s*\[[^]]*\]")


def text_of(file: IO[bytes]) -> str:
    data = file.read(LONGEST_TEXT + 1)
    if len(data) > LONGEST_TEXT:
        raise ValueError("too long to keep")
    return data.decode(errors="backslashreplace")


def read_lines(file: IO[bytes], name: str) -> Iterable[Entry]:
    return enumerate(text_of(file).replace("\r\n", "\n").removesuffix("\n").split("\n"), 1)


def read_json(file: IO[bytes], name: str) -> Iterator[Entry]:
    """Read it by its keys, whose order means nothing in JSON."""
    for key, text in flattened("", json.loads(text_of(file))):
        if _ENCODED_PICKLE.fullmatch(text) and len(text) % 4 == 0:
            yield from pickles.entries_in(b64decode(text), key)
        else:
            yield named("key", key, text)


def read_json_lines(file: IO[bytes], name: str) -> Iterator[Entry]:
    return (row(f"line {number:,}", flattened("", json.loads(line))) for number, line in read_lines(file, name) if line)


def read_svg(file: IO[bytes], name: str) -> Iterator[Entry]:
    """Digest the picture, less its date. Its ids are made up anew each time, so they are numbered."""
    numbers: dict[str, int] = {}
    text = _SVG_ID.sub(lambda match: str(numbers.setdefault(match[0], len(numbers))), text_of(file))
    yield "", as_text(re.sub(r"<dc:date>[^<]*", "", text).encode())


def read_pdf(file: IO[bytes], name: str) -> Iterator[Entry]:
    """Digest all but the dates and the id. Others may hide in a compressed part, so the rest counts as unknown."""
    yield "", UNKNOWN_BYTES + as_text(_PDF_STAMPS.sub(b"", file.read()))[1:]
