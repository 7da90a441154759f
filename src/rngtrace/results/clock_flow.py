"""Which of a program's expressions come from the clock, going by its source."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.usercode.evaluation import words_of
from rngtrace.usercode.syntax import name_of

_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "default_timer", "timer", "now", "utcnow"}
_KEEPING = {"round", "int", "float", "str", "total_seconds", "timedelta"}  # a timing stays one through these
# With the other gauges of a run, such as its memory.
_CLOCK_WORDS = set(
    "benchmark clock cpu datetime dt duration elapsed fps getrusage latency monotonic ms per perf process profiler "
    "rate runtime sec seconds speed sps stopwatch throughput tic time timeit timer times timing toc took "
    "allocated getpid getsockname mem memory pid port rss usage".split()
)
_ROUNDS = 5  # of following one variable to the next


def _assignments(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    if isinstance(node, ast.Assign | ast.AugAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from zip(target.elts, node.value.elts, strict=False)
            else:
                yield target, node.value


def _flows(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each place that a value may get into, with that value."""
    yield from _assignments(node)
    match node:
        case ast.For(target, value) | ast.comprehension(target, value) | ast.NamedExpr(target, value):
            yield target, value
        case ast.withitem(value, ast.expr() as target) | ast.AnnAssign(target, _, ast.expr() as value):
            yield target, value
        case ast.Expr(ast.Call(ast.Attribute(target, "append" | "add" | "extend" | "update")) as value):
            yield target, value
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            yield from ((ast.Name(name), each) for each in ast.walk(node) if isinstance(each, ast.Return | ast.Yield))


def _names_in(node: ast.AST) -> set[str]:
    """With the keys that it looks up, such as `"fit_time"`."""
    keys = (each.slice for each in ast.walk(node) if isinstance(each, ast.Subscript))
    texts = {key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)}
    return texts | set(map(name_of, ast.walk(node))) - {"", "self"}


def _arguments(nodes: list[ast.AST]) -> Iterator[tuple[set[str], ast.AST]]:
    """Any argument of a call may get into any parameter of the function of that name."""
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    parameters = {each.name: {a.arg for a in ast.walk(each.args) if isinstance(a, ast.arg)} for each in functions}
    for call in (node for node in nodes if isinstance(node, ast.Call) and name_of(node) in parameters):
        yield from ((parameters[name_of(call)] - {"self"}, given) for given in (*call.args, *call.keywords))


class ClockFlow:
    """Two questions, with a gap between them: is it surely a timing, and may it have anything to do with the clock?"""

    def __init__(self, nodes: list[ast.AST]) -> None:
        values: dict[str, list[ast.AST]] = {}
        for target, value in (pair for node in nodes for pair in _assignments(node)):
            if not isinstance(value, ast.Constant):
                values.setdefault(ast.unparse(target), []).append(value)
        flows = [(_names_in(target), value) for node in nodes for target, value in _flows(node)]
        self._own = {name for names, _ in flows for name in names}
        flows += _arguments(nodes)
        self._readings: set[str] = set()
        self._timings: set[str] = set()
        self._touched: set[str] = set()
        for _ in range(_ROUNDS):
            self._readings = {name for name, given in values.items() if all(map(self._is_reading, given))}
            self._timings = {name for name, given in values.items() if all(map(self.is_timing, given))}
            self._touched |= {name for names, value in flows if self.may_depend(value) for name in names}

    def may_depend(self, node: ast.AST) -> bool:
        """What the program computes is followed. What comes from outside goes by its name."""
        if any(isinstance(each, ast.Call) and self._is_reading(each) for each in ast.walk(node)):
            return True
        names = _names_in(node)
        from_outside = (word for name in names - self._own for word in words_of(name))
        return not (names.isdisjoint(self._touched) and _CLOCK_WORDS.isdisjoint(from_outside))

    def _is_reading(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return name_of(node).removesuffix("_ns") in _CLOCKS
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in self._readings

    def is_timing(self, node: ast.AST) -> bool:
        """A reading, or a duration that is perhaps scaled or for each item; or a rate."""
        match node:
            case ast.BinOp(left, ast.Sub(), right):
                return self._is_reading(left) and self._is_reading(right)
            case ast.BinOp(left, ast.Div(), right):
                return self.is_timing(left) or self.is_timing(right)
            case ast.BinOp(ast.Constant(), ast.Mult(), other) | ast.BinOp(other, ast.Mult(), ast.Constant()):
                return self.is_timing(other)
            case ast.Call(function, arguments) if name_of(function) in _KEEPING:
                return self.is_timing(arguments[0] if arguments else getattr(function, "value", function))
            case ast.Name() | ast.Attribute() if ast.unparse(node) in self._timings:
                return True
        return self._is_reading(node)
