"""The user's code as one run has shown it: from frames to calls, and from a variable to where it was made."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rngtrace.format.frames import Frame, Stack
from rngtrace.mending.scopes import binding_of, class_around, enclosing_loops, parameters_of
from rngtrace.mending.script import Edit, Script
from rngtrace.model.trace import Stream, Trace
from rngtrace.rules._rule import Cause
from rngtrace.usercode.notebooks import split_cell_file
from rngtrace.usercode.syntax import name_of

Proposal = Sequence[Edit]  # one way to mend a cause


class UserCall(NamedTuple):
    """A call in the user's code that a run was in."""

    script: Script
    node: ast.Call
    callers: Stack = ()

    def keyword(self, name: str) -> ast.expr | None:
        return next((each.value for each in self.node.keywords if each.arg == name), None)

    def passing(self, name: str, value: str) -> Edit | None:
        """Return None if the user passes something there that is not plainly None."""
        given = self.keyword(name)
        if given is None:
            return self.script.add_argument(self.node, f"{name}={value}")
        return self.script.replace(given, value) if is_none(given) else None


class Made(NamedTuple):
    """An assignment that gave a variable its value."""

    script: Script
    statement: ast.Assign
    target: ast.expr
    callers: Stack

    @property
    def name(self) -> str:
        return self.script.text_of(self.target)


def side_by_side(of_each: Iterable[Iterable[Proposal]]) -> Iterator[Proposal]:
    """Join the first proposals for several places into one, then the second ones, and so on."""
    return (tuple(chain.from_iterable(parts)) for parts in zip(*of_each, strict=False))


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _begins_at(call: ast.Call, frame: Frame, line: int) -> bool:
    """A call of a method on a later line than its object is said to begin at the method's name."""
    function = call.func
    if isinstance(function, ast.Attribute) and function.end_lineno != call.lineno:
        return (function.end_lineno, (function.end_col_offset or 0) - len(function.attr)) == (line, frame.column)
    return (call.lineno, call.col_offset) == (line, frame.column)


def _files_with_sources(causes: Sequence[Cause]) -> Iterator[str]:
    for source in (source for cause in causes for source in cause.sources):
        yield from (frame.file for frame in source.place.stack if frame.user)
        yield from (location.file for location in source.also)


class UserCode:
    def __init__(self, trace: Trace, causes: Sequence[Cause], also: Iterable[str] = ()) -> None:
        """`also` are further files of the user's. A trace names only those that led to a draw."""
        self.trace, self.causes = trace, causes
        named = (*trace.file_digests, *_files_with_sources(causes), *also)
        self.texts = {file: text for file in named if (text := trace.source_of(file))}  # by the name that frames use
        files = dict.fromkeys(split_cell_file(file)[0] for file in self.texts)
        self.scripts = {script.file: script for script in map(Script.read, files) if script.nodes}
        self.varying: set[Stream] = {stream for cause in causes for stream in cause.streams}

    def script_of(self, frame: Frame | None) -> Script | None:
        return self.scripts.get(split_cell_file(frame.file)[0]) if frame and frame.user else None

    def nodes_at(self, frame: Frame | None) -> list[ast.expr]:
        """Return the expressions that a frame's line is a part of, the outer before the inner."""
        if not (frame and (script := self.script_of(frame))):
            return []
        line = script.line_in(frame.file, frame.line)
        return [node for node in script.all(ast.expr) if node.lineno <= line <= (node.end_lineno or 0)]

    def call_at(self, stack: Stack, depth: int, names: Collection[str] = ()) -> UserCall | None:
        """Return the call that a frame is making. `names` are what it may be called, for where its column won't tell."""
        frame = stack[depth] if depth < len(stack) else None
        if not (frame and (script := self.script_of(frame))):
            return None
        line, called = script.line_in(frame.file, frame.line), stack[depth - 1].function if depth else ""
        calls = [node for node in self.nodes_at(frame) if isinstance(node, ast.Call)]

        def likelihood(call: ast.Call) -> tuple[bool, bool, int]:
            name = name_of(call)
            is_named = name in (*names, called) or (called == "__init__" and name[:1].isupper())
            return _begins_at(call, frame, line), is_named, script.start(call) - script.end(call)

        return UserCall(script, max(calls, key=likelihood), stack[depth + 1 :]) if calls else None

    def calls_in(self, stack: Stack, names: Collection[str] = ()) -> list[UserCall]:
        """Return the user's own, the innermost first."""
        return [call for depth in range(len(stack)) if (call := self.call_at(stack, depth, names))]

    def is_in_a_loop(self, call: UserCall) -> bool:
        return any(enclosing_loops(each.script, each.node) for each in (call, *self.calls_in(call.callers)))

    def _argument_for(self, script: Script, parameter: ast.arg, callers: Stack) -> tuple[UserCall, ast.expr] | None:
        function = script.function_around(parameter)
        for call in self.calls_in(callers, [function.name])[:1] if function else ():
            assert function
            by_position = dict(zip(parameters_of(function), call.node.args, strict=False))
            if argument := call.keyword(parameter.arg) or by_position.get(parameter.arg):
                return call, argument
        return None

    def where_made(self, script: Script, variable: ast.expr, callers: Stack) -> Made | None:
        """Follow a variable, or an attribute of `self`, back to its assignment; through the callers, for a parameter."""
        targets: list[ast.AST | None] = []
        if isinstance(variable, ast.Name):
            targets = [binding := binding_of(script, variable.id, variable)]
            if isinstance(binding, ast.arg) and (passed := self._argument_for(script, binding, callers)):
                return self.where_made(passed[0].script, passed[1], passed[0].callers)
        elif isinstance(variable, ast.Attribute) and (owner := class_around(script, variable)):
            attributes = (node for node in ast.walk(owner) if isinstance(node, ast.Attribute))
            targets = [node for node in attributes if ast.unparse(node) == ast.unparse(variable)]
        for target in (each for each in targets if isinstance(each, ast.expr)):
            statement = script.parent(target)
            if isinstance(statement, ast.Assign) and target in statement.targets and not is_none(statement.value):
                return Made(script, statement, target, callers)
        return None

    def calls_behind(self, call: UserCall, steps: int = 3) -> Iterator[UserCall]:
        """Yield a call, those inside it, and those that made the variables in it."""
        yield from (call._replace(node=node) for node in ast.walk(call.node) if isinstance(node, ast.Call))
        for variable in (node for node in ast.walk(call.node) if isinstance(node, ast.Name | ast.Attribute) and steps):
            made = self.where_made(call.script, variable, call.callers)
            if made and isinstance(made.statement.value, ast.Call):
                yield from self.calls_behind(UserCall(made.script, made.statement.value, made.callers), steps - 1)
