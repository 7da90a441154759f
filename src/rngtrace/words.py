"""Small helpers for wording."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

from rngtrace.errors import RngtraceError


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def at_resume(number: int, resumes: int) -> str:
    return f" at resume {number} of {resumes}" if resumes > 1 else ""


def natural_order(name: str | None) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (0, part) for part in re.findall(r"[0-9]{1,18}|[^0-9]+", name or "")]


def listing(names: Iterable[str], most: int = 4) -> str:
    unique = list(dict.fromkeys(names))
    if len(unique) > most:
        return f"{', '.join(unique[: most - 1])} and {len(unique) - most + 1} more"
    return " and ".join(filter(None, (", ".join(unique[:-1]), *unique[-1:])))


def in_scope(scope: Sequence[str]) -> str:
    return f", in {' / '.join(scope)}" if scope else ""


def unknown(what: str, value: str, choices: Collection[str], where: str = "") -> RngtraceError:
    nearest = difflib.get_close_matches(value, choices, 1, 0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return RngtraceError(f"{where}{': ' if where else ''}unknown {what} {value!r}; {hint}")
