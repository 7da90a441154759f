"""What the source says of one of the user's variables: where it is made, and how it is used."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from rngtrace.format.frames import Frame
from rngtrace.usercode.syntax import (
    Assignment,
    Loop,
    assignments,
    function_at,
    identifiers,
    loops_around,
    name_of,
    nodes_of,
)

_REPORTING = ("print", "log", "info", "debug", "write", "save", "dump", "add_scalar", "set_postfix", "probe", "plot")
_SUMMING_UP = {"len", "sum", "min", "max", "mean", "std", "round", "float", "int", "item", "abs"}
_COLLECTING = ("add", "append", "extend", "update")


def _assignments_of(source: str, scope: int, name: str) -> list[Assignment]:
    """`scope` is the first line of the variable's function, or 0."""
    function = function_at(source, scope)
    return [
        each for each in assignments(source) if name in each.names and function_at(source, each.lines.start) is function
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
    function = function_at(source, line)
    return Frame(file, line, function.name if function else "<module>", "", user=True)


def is_assigned(source: str, attribute: str) -> bool:
    return any(f".{attribute}" in each.names for each in assignments(source))


def _is_unconditional(assignment: Assignment, loop: Loop) -> bool:
    statements = list(loop.body)
    for statement in statements:
        statements += statement.body if isinstance(statement, ast.With) else []
    return assignment.node is loop or assignment.node in statements


def is_set_in_each_round(source: str, scope: int, name: str, is_an_object: bool) -> bool:
    """Return whether a variable gets a fresh value in each round of a loop, and so carries nothing into the next."""
    found, function = _assignments_of(source, scope, name), function_at(source, scope)
    in_loops = [(each, loops[0]) for each in found if (loops := loops_around(source, each.lines.start))]
    if not in_loops:  # a function with no loop of its own is called for each step, and its objects are handed to it
        return bool(function and not is_an_object and not any(isinstance(node, Loop) for node in ast.walk(function)))
    innermost = max((loop for _, loop in in_loops), key=lambda loop: loop.col_offset)
    within = [each for each, loop in in_loops if loop is innermost]
    fresh = (
        each for each in within if not isinstance(each.node, ast.AugAssign) and name not in identifiers(each.value)
    )
    is_only_set_there = len(within) == len(found) and not (function and name in {a.arg for a in function.args.args})
    return is_only_set_there or any(_is_unconditional(each, innermost) for each in fresh)


@lru_cache(maxsize=8)
def _holders(source: str) -> dict[ast.AST, ast.AST]:
    return {child: node for node in nodes_of(source) for child in ast.iter_child_nodes(node)}


def _key_of(node: ast.AST) -> str:
    return f".{node.attr}" if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


class _Reporting:
    """Follows a value through the source, to see whether it ends only in what is printed, logged or saved."""

    def __init__(self, source: str) -> None:
        self._source, self._holders = source, _holders(source)
        self._followed: set[str] = set()

    def _is_a_record(self, name: str) -> bool:
        """What a resume loads is the program's state, even if it is only printed in the end."""
        return name in self._followed or (not is_loaded(self._source, name) and self.is_all_that_uses(name))

    def _is_harmless(self, statement: ast.AST) -> bool:
        """Return whether all that a statement does is to report, or to set what is only reported."""
        if isinstance(statement, ast.If):
            return all(map(self._is_harmless, (*statement.body, *statement.orelse)))
        if isinstance(statement, ast.Expr):
            return name_of(statement.value).startswith(_REPORTING)
        if isinstance(statement, ast.Assign | ast.AugAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            return isinstance(statement.value, ast.Dict) or all(map(self._is_a_record, map(_key_of, targets)))
        return False

    def _only_reports(self, use: ast.AST) -> bool:
        node, is_handed_on = use, False
        while not isinstance(node, ast.stmt):
            if isinstance(node, ast.JoinedStr):
                return True
            if isinstance(node, ast.Call):
                is_added_to = name_of(node) in _COLLECTING and use in ast.walk(node.func)
                if is_added_to or name_of(node).startswith(_REPORTING):
                    return True
                is_handed_on |= name_of(node) not in _SUMMING_UP
            node = self._holders[node]
        return not is_handed_on and self._is_harmless(node)

    def is_all_that_uses(self, name: str) -> bool:
        self._followed.add(name)
        named = (node for node in nodes_of(self._source) if isinstance(node, ast.Name | ast.Attribute))
        uses = [
            node
            for node in named
            if _key_of(node) == name
            and (isinstance(node.ctx, ast.Load) or isinstance(self._holders[node], ast.AugAssign))
        ]
        return bool(uses) and name != "self" and all(map(self._only_reports, uses))


def is_only_reported(source: str, name: str) -> bool:
    """Return whether a variable, or with a dot in front an attribute, bears only on what is printed, logged or saved."""
    return _Reporting(source).is_all_that_uses(name)


def is_the_checkpoint(source: str, name: str) -> bool:
    """Return whether a variable is a dict that is built to be saved whole."""
    calls = (
        node for node in nodes_of(source) if isinstance(node, ast.Call) and name_of(node).startswith(("save", "dump"))
    )
    built = (each for each in assignments(source) if name in each.names and isinstance(each.value, ast.Dict))
    is_built_anew = any(loops_around(source, each.lines.start) for each in built)
    return is_built_anew and any(isinstance(each, ast.Name) and each.id == name for call in calls for each in call.args)


def is_loaded(source: str, name: str) -> bool:
    """Return whether some line gives it a value that comes from a file."""
    loaded = {"load", "loads", "read", "read_text"}
    for each in assignments(source):
        if identifiers(each.value) & loaded and not loops_around(source, each.lines.start):
            loaded |= {bound.lstrip(".") for bound in each.names}
    return name.rpartition(".")[2] in loaded
