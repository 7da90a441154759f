"""What a terminal would show in the end. How often a line was redrawn on the way is up to the clock."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rngtrace.libraries.known import OWN_LINES

NumberedLines = list[tuple[int, str]]

_MOVES = re.compile(r"(\r\n|\r|\n|\x1b\[\d*[AF]|\x1b\[[012]?K)")
_LOOKS = re.compile(r"\x1b\[[0-9;?]*[B-EG-JL-Za-z]|\x08")
_BAR = re.compile(
    r".*?(?:(?P<share>\d+)%\|[^|]*\| *\S+/\S+|\|[^|]*\| *\S+/\?|\d[\d.]*\w+) \[[\d:]+[<,](?:[^][]|\[[^][]*\])*\]"
)
_OWN_LINES = re.compile(f"^(?:{'|'.join(OWN_LINES)})$", re.MULTILINE)


def _rows(text: str) -> list[str]:
    if "\r" not in text and "\x1b" not in text:
        return text.split("\n")
    rows, row, starts_over = [""], 0, False
    for piece in filter(None, _MOVES.split(_LOOKS.sub("", text))):
        if piece.endswith("\n"):
            row, starts_over = row + 1, True
            rows += [""] * (row + 1 - len(rows))
        elif piece == "\r":
            starts_over = True
        elif not piece.startswith("\x1b["):
            rows[row], starts_over = piece if starts_over else rows[row] + piece, False
        elif not piece.endswith("K"):
            row, starts_over = max(row - int(piece[2:-1] or 1), 0), True
        elif starts_over or piece == "\x1b[2K":
            rows[row] = ""
    return rows


def _numbered(rows: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the rows that are not blank, less what libraries say about themselves."""
    text = _OWN_LINES.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(rows))
    return ((number, row) for number, row in enumerate(text.split("\n"), 1) if row and not row.isspace())


def shown(text: str, was_stopped: bool = False) -> tuple[NumberedLines, NumberedLines]:
    """Return the lines, and apart from them the progress bars as they ended.

    A bar that a line has run into, or that was left behind on the way, shows wherever it happened to be.
    """
    rows = _rows(text)
    if was_stopped:
        rows.pop()
    bars: list[tuple[int, str, bool]] = []
    for index, row in enumerate(rows):
        if " [" in row and ("/s" in row or "s/" in row) and (bar := _BAR.match(row)):
            rows[index] = row[bar.end() :].lstrip()
            if not rows[index]:
                bars.append((index + 1, bar[0], bar["share"] == "100"))
    ended = [(number, bar) for number, bar, is_full in bars if is_full or number == bars[-1][0]]
    return list(_numbered(rows)), ended[:-3] if was_stopped else ended  # the last may be nested ones, still at work
