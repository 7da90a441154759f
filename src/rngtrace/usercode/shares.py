"""See from the source whether each rank takes its own share of a value, as in `noise[rank::world]`."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection
from functools import lru_cache

from rngtrace.usercode.evaluation import words_of
from rngtrace.usercode.syntax import assignments, function_at, identifiers, name_of, nodes_of

_COUNTING = ("slice", "range", "arange", "int")
_HANDING_OUT = ("scatter", "broadcast", "bcast", "split_between")


def _only_counts(value: ast.AST) -> bool:
    """A model that was moved to the rank's device mentions the rank too."""
    return not isinstance(value, ast.Call) or name_of(value) in _COUNTING or _is_the_rank(value)


def _is_the_rank(node: ast.AST) -> bool:
    """It may be a variable, a call, or the name of an environment variable."""
    name = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else name_of(node)
    return name.isidentifier() and ("rank" in words_of(name) or name.lower().endswith(("process_index", "procid")))


def _mentions(node: ast.AST, names: Collection[str]) -> bool:
    return any(_is_the_rank(each) or name_of(each) in names for each in ast.walk(node))


@lru_cache(maxsize=8)
def _shared_out(source: str) -> list[ast.expr]:
    """Return each expression of which a rank takes a share, or which one rank hands to the others."""
    from_the_rank: set[str] = set()
    for assignment in assignments(source):
        if _only_counts(assignment.value) and _mentions(assignment.value, from_the_rank):
            from_the_rank |= {name.lstrip(".") for name in assignment.names}
    found = []
    for node in nodes_of(source):
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant):
            found += [node.value] if _mentions(node.slice, from_the_rank) else []
        elif isinstance(node, ast.Call) and name_of(node).lower().startswith(_HANDING_OUT):
            found += node.args[:2]
    return found


def takes_any_share(source: str) -> bool:
    return bool(_shared_out(source))


def is_shared_out(source: str, line: int, call: str = "") -> bool:
    """Return whether ranks take shares of what the statement at `line` assigns, or of what its call of `call` gives."""
    function = function_at(source, line)
    scope = range(line, (function.end_lineno or 0) + 1 if function else sys.maxsize)
    names: set[str] = set()
    for assignment in assignments(source):
        if line in assignment.lines or (assignment.lines.start in scope and identifiers(assignment.value) & names):
            names |= assignment.names
    wholes = [(whole.lineno, identifiers(whole)) for whole in _shared_out(source) if whole.lineno in scope]
    return any(used & names or (at == line and call in used) for at, used in wholes)
