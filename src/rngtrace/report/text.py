"""Make a user's text safe and short enough to show."""

from __future__ import annotations

import os
import re

from rngtrace.folders import from_here
from rngtrace.format.frames import Location
from rngtrace.usercode.notebooks import split_cell_file

# Control characters, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INSTALLED = re.compile(r".*[/\\](?:site-packages|dist-packages|lib[/\\]python\d\.\d+)[/\\]")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def short_path(file: str) -> str:
    """Return the path from the package's name for installed code, from the current folder for the user's."""
    if installed := _INSTALLED.match(file):
        return file[installed.end() :]
    if re.search(r"ipykernel_\d+[/\\]\d+\.py$", file):
        return "cell"
    return from_here(file)


def _with_line(file: str, line: int) -> str:
    return f"{file}, line {line}" if split_cell_file(file)[1] else f"{file}:{line}"


def file_line(file: str, line: int) -> str:
    return _with_line(os.path.basename(short_path(file)), line)


def place(location: Location) -> str:
    function = "" if location.function == "<module>" else f" in {location.function}"
    return _with_line(short_path(location.file), location.line) + function
