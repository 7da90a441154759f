"""Timings that a program prints with no unit or label, as in `print(time.time() - start)`.

Nothing in such a line tells it from a loss, so the source is asked. The line is noise if the `print` that fits it
best shows a difference of two clock readings there.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rngtrace.syntax import nodes_of

_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "default_timer", "timer", "now", "utcnow"}
_KEEPING = {"round", "int", "float", "str", "total_seconds", "timedelta"}  # a timing stays one through these
_FIELD = re.compile(r"%[-+ #0-9.]*[a-z]|\{[^{}]*\}")


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return (
        function.attr if isinstance(function, ast.Attribute) else function.id if isinstance(function, ast.Name) else ""
    )


class _Variables:
    """Those that only ever hold a reading of the clock, and those that only hold a timing."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        values: dict[str, list[ast.expr]] = {}
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AugAssign):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    both_tuples = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
                    pairs = zip(target.elts, node.value.elts, strict=False) if both_tuples else [(target, node.value)]  # type: ignore[attr-defined]
                    for name, value in pairs:
                        if not isinstance(value, ast.Constant):
                            values.setdefault(ast.unparse(name), []).append(value)
        self._readings: set[str] = set()
        self._timings: set[str] = set()
        for _ in range(3):  # one may be made from another
            self._readings = {name for name, given in values.items() if all(map(self._is_reading, given))}
            self._timings = {name for name, given in values.items() if all(map(self.is_timing, given))}

    def _is_reading(self, node: ast.expr) -> bool:
        return _called(node).removesuffix("_ns") in _CLOCKS or self._is_among(node, self._readings)

    @staticmethod
    def _is_among(node: ast.expr, names: set[str]) -> bool:
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in names

    def is_timing(self, node: ast.expr) -> bool:
        """A duration, perhaps scaled or for each item; or a rate."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            return self._is_reading(node.left) and self._is_reading(node.right)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            return self.is_timing(node.left) or self.is_timing(node.right)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            factors = [factor for factor in (node.left, node.right) if not isinstance(factor, ast.Constant)]
            return len(factors) == 1 and self.is_timing(factors[0])
        if isinstance(node, ast.Call) and _called(node) in _KEEPING:
            return self.is_timing(node.args[0] if node.args else getattr(node.func, "value", node.func))
        return self._is_among(node, self._timings)


def _filled(template: str, values: list[ast.expr]) -> list[str | ast.expr]:
    texts = _FIELD.split(template)
    if len(texts) != len(values) + 1:
        return [ast.Name("unknown")]
    return [part for pair in zip(texts, [*values, ""], strict=True) for part in pair]  # type: ignore[misc]


def _parts(node: ast.expr) -> list[str | ast.expr]:
    """Fixed text, and the expressions that are shown in it."""
    match node:
        case ast.Constant(value):
            return [str(value)]
        case ast.JoinedStr(values):
            return [
                part
                for value in values
                for part in _parts(getattr(value, "value", value) if isinstance(value, ast.FormattedValue) else value)
            ]
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values):
            return _filled(template, values.elts if isinstance(values, ast.Tuple) else [values])
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values):
            return _filled(template, values)
    return [node]


class _Print(NamedTuple):
    pattern: re.Pattern[str]  # a group for each field that is not a timing
    fixed: int  # how much of it is fixed text


def _prints(source: str) -> Iterator[_Print]:
    nodes = nodes_of(source)
    variables = _Variables(nodes)
    for call in (node for node in nodes if isinstance(node, ast.Call) and _called(node) == "print"):
        parts = [part for argument in call.args for part in (" ", *_parts(argument))][1:]
        if len(parts) <= 30:
            fields = (
                re.escape(part.replace("\n", ""))
                if isinstance(part, str)
                else r" *[-\d.,:e+]+"
                if variables.is_timing(part)
                else "(.+?)"
                for part in parts
            )
            yield _Print(re.compile("".join(fields)), sum(len(part) for part in parts if isinstance(part, str)))


class PrintedTimings:
    def __init__(self, sources: Iterable[str]) -> None:
        self._prints = sorted((each for source in sources for each in _prints(source)), key=lambda each: -each.fixed)

    def differ_only_in_timings(self, first: str, second: str) -> bool:
        """If two prints fit equally well, as bare ones do, both must say so."""
        if max(len(first), len(second)) > 200:
            return False
        fits = [
            (each.fixed, one.groups() == other.groups())
            for each in self._prints
            if (one := each.pattern.fullmatch(first)) and (other := each.pattern.fullmatch(second))
        ]
        return bool(fits) and all(same for fixed, same in fits if fixed == fits[0][0])
