"""Parse a program's source without its noticing."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rngtrace.isolation.stdlib import ast, re

Block = ast.If | ast.While | ast.For | ast.AsyncFor
Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.While | ast.For
_FILE_NAME = "<parsed by rngtrace>"
_SILENCER = ("ignore", None, Warning, re.compile(_FILE_NAME), 0)


@lru_cache(maxsize=8)
def nodes_of(source: str) -> list[ast.AST]:
    """An outer node comes before those inside it. There are none if the source does not parse."""
    # The program has had this file's warnings already. `catch_warnings` would reach its other threads too.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _SILENCER)
    try:
        return list(ast.walk(ast.parse(source, _FILE_NAME)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    finally:
        filters.remove(_SILENCER)


def name_of(node: ast.AST) -> str:
    """The last name in `a`, `a.b` or `a.b()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def lines_of(block: Block) -> range:
    """From the header to the end of the body, without any `else`."""
    return range(block.lineno, (block.body[-1].end_lineno or block.lineno) + 1)


def blocks_around(source: str, line: int) -> list[Block]:
    """Innermost first."""
    return [node for node in reversed(nodes_of(source)) if isinstance(node, Block) and line in lines_of(node)]


def function_at(source: str, line: int) -> Function | None:
    """Return the innermost function around a line, which may be that of its decorator."""
    for node in reversed(_functions(source)):
        if min(each.lineno for each in (node, *node.decorator_list)) <= line <= (node.end_lineno or 0):
            return node
    return None


@lru_cache(maxsize=8)
def _functions(source: str) -> list[Function]:
    return [node for node in nodes_of(source) if isinstance(node, Function)]


def methods_around(source: str, line: int) -> set[str]:
    """Return the methods of the class that a line is in."""
    classes = (node for node in nodes_of(source) if isinstance(node, ast.ClassDef))
    around = (each for each in classes if each.lineno <= line <= (each.end_lineno or 0))
    return {node.name for each in around for node in each.body if isinstance(node, Function)}


def names_on(source: str, line: int) -> set[str]:
    return {name_of(node) for node in nodes_of(source) if getattr(node, "lineno", None) == line} - {""}


def loops_around(source: str, line: int) -> list[Loop]:
    """Innermost first."""
    return [block for block in blocks_around(source, line) if isinstance(block, Loop)]


def identifiers(node: ast.AST) -> set[str]:
    """Return every name and attribute in an expression."""
    return {name_of(each) for each in ast.walk(node)} - {""}


class Assignment(NamedTuple):
    """Any statement that binds names, a loop's header too."""

    names: frozenset[str]  # an attribute's has a dot in front
    value: ast.AST
    lines: range
    node: ast.AST


def _bound_by(target: ast.AST) -> Iterator[str]:
    for node in ast.walk(target):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield from [node.id] if isinstance(node, ast.Name) else [f".{node.attr}"]


@lru_cache(maxsize=8)
def assignments(source: str) -> list[Assignment]:
    """Return them in the order of their lines."""
    found = []
    for node in nodes_of(source):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr | ast.For):
            value = node.iter if isinstance(node, ast.For) else node.value
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if value is not None:
                names = frozenset(name for target in targets for name in _bound_by(target))
                found.append(Assignment(names, value, range(node.lineno, (value.end_lineno or 0) + 1), node))
    return sorted(found, key=lambda each: each.lines.start)
