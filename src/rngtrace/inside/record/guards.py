"""What stands around a line of the program. The source tells; jumps differ in every Python."""

from __future__ import annotations

from rngtrace.isolation.stdlib import ast, linecache
from rngtrace.usercode.syntax import blocks_around, name_of

_CLOCKS = {"time", "time_ns", "perf_counter", "monotonic", "now"}


def _puts_one_item(node: ast.AST) -> bool:
    """A queue's `put` takes one. An array's takes indices and values."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    return node.func.attr in ("put", "put_nowait") and len(node.args) == 1


def fills_a_queue(file: str, line: int) -> bool:
    """Whether a loop around `line` puts things in a queue until it is stopped.

    Handing in one result at the end is not that, and nor is a loop that stops itself by the clock.
    """
    loops = (block for block in blocks_around("".join(linecache.getlines(file)), line) if not isinstance(block, ast.If))
    nodes = [node for loop in loops for node in ast.walk(loop)]
    compared = (inner for node in nodes if isinstance(node, ast.Compare) for inner in ast.walk(node))
    timed = any(isinstance(node, ast.Call) and name_of(node) in _CLOCKS for node in compared)
    return any(map(_puts_one_item, nodes)) and not timed
