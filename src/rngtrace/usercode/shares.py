"""See from the source whether each rank takes its own share of a value, as in `noise[rank::world]`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from rngtrace.usercode.evaluation import words_of
from rngtrace.usercode.syntax import assignments, identifiers, name_of, nodes_of

_COUNTING = ("slice", "range", "arange", "int")
_HANDING_OUT = ("scatter", "broadcast", "bcast", "split_between")


def _only_counts(value: ast.AST) -> bool:
    """A model that was moved to the rank's device mentions the rank too."""
    return not isinstance(value, ast.Call) or name_of(value) in _COUNTING


@lru_cache(maxsize=8)
def _following_the_rank(source: str) -> frozenset[str]:
    """Return the names of the rank, and of what is counted from it."""
    everything = (name_of(node) for node in nodes_of(source))
    names = {name for name in everything if "rank" in words_of(name) or name.endswith("process_index")}
    for assignment in assignments(source):
        value = assignment.value
        if identifiers(value) & names and (_only_counts(value) or name_of(value) in names):
            names |= {name.lstrip(".") for name in assignment.names}
    return frozenset(names)


def _shared_out(source: str) -> Iterator[ast.AST]:
    """Yield each expression of which a rank takes a share, or which one rank hands to the others."""
    for node in nodes_of(source):
        if isinstance(node, ast.Subscript) and identifiers(node.slice) & _following_the_rank(source):
            yield node.value
        elif isinstance(node, ast.Call) and name_of(node).lower().startswith(_HANDING_OUT):
            yield from node.args[:2]


def takes_any_share(source: str) -> bool:
    return any(_shared_out(source))


def is_shared_out(source: str, line: int, call: str = "") -> bool:
    """Return whether ranks take shares of what the statement at `line` assigns, or of what its call of `call` gives."""
    names: set[str] = set()
    for assignment in assignments(source):
        if line in assignment.lines or (assignment.lines.start > line and identifiers(assignment.value) & names):
            names |= assignment.names
    return any(
        identifiers(whole) & names or (getattr(whole, "lineno", 0) == line and call in identifiers(whole))
        for whole in _shared_out(source)
    )
