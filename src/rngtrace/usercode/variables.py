"""What the source says of one of the user's variables: where it is made, and how it is used."""

from __future__ import annotations

import ast
import re

from rngtrace.format.frames import Frame
from rngtrace.usercode.syntax import Assignment, assignments, nodes_of

Function = ast.FunctionDef | ast.AsyncFunctionDef


def _function_at(source: str, line: int) -> Function | None:
    """Return the innermost function around a line, which may be that of its decorator."""
    for node in reversed(nodes_of(source)):
        if isinstance(node, Function):
            if min(each.lineno for each in (node, *node.decorator_list)) <= line <= (node.end_lineno or 0):
                return node
    return None


def _assignments_of(source: str, scope: int, name: str) -> list[Assignment]:
    """`scope` is the first line of the variable's function, or 0."""
    function = _function_at(source, scope)
    return [
        each
        for each in assignments(source)
        if name in each.names and _function_at(source, each.lines.start) is function
    ]


def where_it_is_made(source: str, file: str, scope: int, name: str) -> Frame | None:
    """Return the line that first assigns `agent.replay`, or failing that `agent`."""
    root, *attributes = re.findall(r"(?:^|\.)(\w+)", re.sub(r"\[.*?\]", "", name)) or [""]
    as_attribute = (each for last in attributes[::-1] for each in assignments(source) if f".{last}" in each.names)
    found = [*as_attribute, *_assignments_of(source, scope, root)]
    made = [each for each in found if not (isinstance(each.value, ast.Constant) and each.value.value is None)]
    if not found:
        return None
    line = (made or found)[0].lines.start
    function = _function_at(source, line)
    return Frame(file, line, function.name if function else "<module>", "", user=True)
