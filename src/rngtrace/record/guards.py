"""Which lines a test decides the number of runs of. The source tells; jumps differ in every Python."""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from functools import lru_cache

_Block = ast.If | ast.While | ast.For | ast.AsyncFor
_FILE_NAME = "<parsed by rngtrace>"
_SILENCER = ("ignore", None, Warning, re.compile(_FILE_NAME), 0)


def _parse(source: str) -> ast.Module:
    """The program has had this file's warnings already. `catch_warnings` would reach its other threads too."""
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _SILENCER)
    try:
        return ast.parse(source, _FILE_NAME)
    finally:
        filters.remove(_SILENCER)


def _lines(block: _Block) -> range:
    """From the header to the end of the body, without any `else`."""
    return range(block.lineno, (block.body[-1].end_lineno or block.lineno) + 1)


def _leaves_at_its_end(block: _Block) -> bool:
    exits = (node for node in ast.walk(block) if isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise))
    return any(node.end_lineno == _lines(block)[-1] for node in exits)


@lru_cache(maxsize=8)
def _blocks(source: str) -> list[_Block]:
    """An inner block comes before those around it."""
    try:
        return [node for node in ast.walk(_parse(source)) if isinstance(node, _Block)][::-1]
    except (SyntaxError, ValueError, RecursionError):  # the file has been edited since it was run
        return []


def lines_guarded_by(file: str, line: int) -> range:
    """The body of the test on `line`; or the whole loop around it, if that body ends by leaving."""
    around = [block for block in _blocks("".join(linecache.getlines(file))) if line in _lines(block)]
    test = next((block for block in around if isinstance(block, ast.If | ast.While)), None)
    if isinstance(test, ast.If) and _leaves_at_its_end(test):
        return next((_lines(block) for block in around if not isinstance(block, ast.If)), range(0))
    return _lines(test) if test else range(0)
