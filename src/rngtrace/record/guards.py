"""What stands around a line of the program. The source tells; jumps differ in every Python."""

from __future__ import annotations

import ast
import linecache

from rngtrace.syntax import Block, blocks_around, lines_of


def _around(file: str, line: int) -> list[Block]:
    return blocks_around("".join(linecache.getlines(file)), line)


def _leaves_at_its_end(block: Block) -> bool:
    exits = (node for node in ast.walk(block) if isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise))
    return any(node.end_lineno == lines_of(block)[-1] for node in exits)


def lines_guarded_by(file: str, line: int) -> range:
    """The body of the test on `line`; or the whole loop around it, if that body ends by leaving."""
    around = _around(file, line)
    test = next((block for block in around if isinstance(block, ast.If | ast.While)), None)
    if isinstance(test, ast.If) and _leaves_at_its_end(test):
        return next((lines_of(block) for block in around if not isinstance(block, ast.If)), range(0))
    return lines_of(test) if test else range(0)


def _puts_one_item(node: ast.AST) -> bool:
    """A queue's `put` takes one. An array's takes indices and values."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    return node.func.attr in ("put", "put_nowait") and len(node.args) == 1


def fills_a_queue(file: str, line: int) -> bool:
    """Whether a loop around `line` puts things in a queue. Handing in one result at the end is not that."""
    loops = (block for block in _around(file, line) if not isinstance(block, ast.If))
    return any(_puts_one_item(node) for loop in loops for node in ast.walk(loop))
