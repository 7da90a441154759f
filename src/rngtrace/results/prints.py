"""Ask the program's source what a line of its output shows.

A line's own words can mislead both ways. `print(time.time() - start)` has no unit or label, and is a timing. A
simulation's `mean waiting time: 0.21` has a label, and is the result. So the line is matched with the `print` or the
logging call that fits it best, and each field is judged by where its value comes from.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.results.clock_flow import ClockFlow
from rngtrace.results.noise import NUMBER
from rngtrace.usercode.syntax import name_of, nodes_of

_PLACEHOLDER = re.compile(r"%[-+ #0-9.]*[a-z]|\{[^{}]*\}")
_LOGGING = ("debug", "info", "warning", "error")
_MAX_PARTS, _MAX_LINE = 40, 400


class Shows(Enum):
    TIMING = auto()
    NO_CLOCK = auto()  # nothing of the clock can have got into it
    EITHER = auto()


def _filled(template: str, values: list[ast.expr]) -> list[str | ast.expr]:
    texts = _PLACEHOLDER.split(template)
    if len(texts) != len(values) + 1:
        return []
    return [*(part for text, value in zip(texts, values, strict=False) for part in (text, value)), texts[-1]]


def _parts(node: ast.expr) -> list[str | ast.expr]:
    """Fixed text, and the expressions that are shown in it."""
    match node:
        case ast.Constant(value):
            return [str(value)]
        case ast.FormattedValue(shown):
            return [shown]
        case ast.JoinedStr(values):
            return [part for each in values for part in _parts(each)]
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), right):
            return _filled(template, right.elts if isinstance(right, ast.Tuple) else [right])
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values):
            return _filled(template, values)
    return [node]


def _printed_by(call: ast.Call) -> list[str | ast.expr]:
    if name_of(call) == "print":
        return [part for argument in call.args for part in (" ", *_parts(argument))][1:]
    if name_of(call) not in _LOGGING or not call.args:
        return []
    message, *values = call.args
    is_template = values and isinstance(message, ast.Constant)
    return _filled(str(ast.literal_eval(message)), values) if is_template else _parts(message)


class _Print(NamedTuple):
    pattern: re.Pattern[str]  # with a group for each field
    fields: list[Shows]
    fixed: int  # how much of it is fixed text


def _prints(source: str) -> Iterator[_Print]:
    nodes = nodes_of(source)
    flow = ClockFlow(nodes)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        parts = _printed_by(call)
        if 0 < len(parts) <= _MAX_PARTS:
            values = [part for part in parts if not isinstance(part, str)]
            fields = [
                Shows.TIMING if flow.is_timing(v) else Shows.EITHER if flow.may_depend(v) else Shows.NO_CLOCK
                for v in values
            ]
            # Among many fields none may hold a space, or matching could take exponential time.
            field = r" *(\S+?)" if len(values) > 3 else "(.+?)"
            pattern = "".join(re.escape(part.replace("\n", "")) if isinstance(part, str) else field for part in parts)
            prefix = "" if name_of(call) == "print" else ".*?"
            yield _Print(
                re.compile(prefix + pattern), fields, sum(len(part) for part in parts if isinstance(part, str))
            )


class Judged(NamedTuple):
    """Two lines that differ."""

    without_timings: tuple[str, str]
    shows_a_result: bool  # a number differs that can't be from the clock


class Prints:
    def __init__(self, sources: Iterable[str]) -> None:
        self._prints = sorted((each for source in sources for each in _prints(source)), key=lambda each: -each.fixed)

    def _judgements(self, first: str, second: str) -> Iterator[Judged]:
        """One for each of the calls that fit best."""
        best = None
        for each in self._prints if max(len(first), len(second)) <= _MAX_LINE else ():
            one, other = each.pattern.fullmatch(first), each.pattern.fullmatch(second)
            if one and other and best in (None, each.fixed):
                best = each.fixed
                values = zip(each.fields, one.groups(), other.groups(), strict=True)
                plain = [a.strip() for shows, a, b in values if shows is Shows.NO_CLOCK and a != b]
                blanked = _blanked(one, each.fields), _blanked(other, each.fields)
                yield Judged(blanked, any(re.fullmatch(NUMBER, text) for text in plain))

    def judge(self, first: str, second: str) -> Judged:
        """If several calls fit equally well, as bare ones do, they must agree."""
        judgements = set(self._judgements(first, second))
        return judgements.pop() if len(judgements) == 1 else Judged((first, second), False)


def _blanked(match: re.Match[str], fields: list[Shows]) -> str:
    line = match.string
    for group, shows in reversed(list(enumerate(fields, 1))):
        if shows is Shows.TIMING and re.fullmatch(r"[-\d.,:e+ ]+", match[group]):
            line = f"{line[: match.start(group)]}0{line[match.end(group) :]}"
    return line
