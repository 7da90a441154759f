"""What the loops around a line are for: do their rounds want different numbers, or a fair comparison?

A loop that only counts does the same thing again, so the numbers are all that can make its rounds differ: epochs,
episodes, resamples. So does a loop over data. A loop that hands each round another value tries out settings, and
one seed for all of them is what makes them comparable.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto

from rngtrace.format.frames import Frame
from rngtrace.usercode.evaluation import words_of
from rngtrace.usercode.syntax import name_of, nodes_of


class Loop(Enum):
    ROUNDS = auto()
    SETTINGS = auto()


_COUNTERS = {"range", "trange", "count", "repeat", "arange"}
_WRAPPERS = {"tqdm", "track", "enumerate", "list", "reversed"}
_REPORTING = ("print", "log", "info", "debug", "append", "format", "add", "write", "save", "scope", "probe", "report")
_INDICES = {"i", "j", "idx", "index"}
# Each of these wants numbers of its own, whatever else it is handed.
_ROUNDS = set(
    "agent batch boot bootstrap chain dataset draw env ep episode epoch frame game generation image img it "
    "iter iteration member rank rep repeat repetition replica replicate resample restart rollout round row run "
    "sample seed sim simulation step t worker".split()
)


def _unwrapped(iterable: ast.expr) -> ast.expr:
    while isinstance(iterable, ast.Call) and name_of(iterable) in _WRAPPERS and iterable.args:
        iterable = iterable.args[0]
    return iterable


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _handed_on(loop: ast.AST, counters: set[str]) -> bool:
    """Whether the work depends on the counter. A bare `i` only tells a callee which round it is."""
    for node in ast.walk(loop):
        if isinstance(node, ast.Call) and not name_of(node).startswith(_REPORTING):
            telling = [argument for argument in node.args if name_of(argument) not in _INDICES]
            if any(counters & _names_in(argument) for argument in (*telling, *node.keywords)):
                return True
    return False


def _kind(loop: ast.AST, target: ast.expr, iterable: ast.expr) -> Loop:
    variables, source = _names_in(target), _unwrapped(iterable)
    counts = isinstance(source, ast.Call) and name_of(source) in _COUNTERS
    # What a name ends in is what it is: `batch_size` is a setting, `train_batch` and `batch_idx` are not.
    named = [*variables, *([] if counts else [name_of(source)])]
    heads = [[word for word in words_of(name) if word not in (*_INDICES, "id")][-1:] for name in named]
    if any(word in _ROUNDS or word.endswith("loader") for head in heads for word in head):
        return Loop.ROUNDS
    used = _handed_on(loop, variables) if counts else variables != {"_"}
    return Loop.SETTINGS if used else Loop.ROUNDS


def _spans(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or last.lineno)


def _is_inside(frame: Frame, comprehension: ast.expr) -> bool:
    """Not merely on its line. Before Python 3.11 there is no column, but a comprehension has a frame of its own."""
    if frame.column is None:
        return frame.function.endswith(("comp>", "expr>")) and _spans(comprehension, comprehension, frame.line)
    start = comprehension.lineno, comprehension.col_offset
    return start < (frame.line, frame.column) < (comprehension.end_lineno or 0, comprehension.end_col_offset or 0)


def loops_around(source: str, frame: Frame) -> Iterator[Loop]:
    """Innermost first, within the function that the frame belongs to."""
    for node in reversed(nodes_of(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _spans(node.body[0], node, frame.line):
            return
        if isinstance(node, ast.While) and _spans(node, node.body[-1], frame.line):
            yield Loop.ROUNDS
        elif isinstance(node, ast.For | ast.AsyncFor) and _spans(node.body[0], node.body[-1], frame.line):
            yield _kind(node, node.target, node.iter)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) and _is_inside(frame, node):
            yield from (_kind(node, each.target, each.iter) for each in reversed(node.generators))
