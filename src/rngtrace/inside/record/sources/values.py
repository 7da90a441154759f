"""In an experiment, note the variables that each statement of the user's code names, once it has run."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from rngtrace.format import encoding
from rngtrace.format.codec import plain
from rngtrace.format.frames import Location
from rngtrace.format.values import MAX_VISITS, PRINTED, RETURNED, LineValue
from rngtrace.inside.record.interruptions import is_from_signal_handler
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.sources.keys import attributes_of
from rngtrace.inside.record.sources.variables import digest_of, short_text, sketch_of
from rngtrace.inside.record.stacks import code_of, program_frames
from rngtrace.inside.record.system import BINARY
from rngtrace.inside.record.writer import stem_for
from rngtrace.isolation.stdlib import ast, linecache, os, time
from rngtrace.libraries.torch import graphs
from rngtrace.usercode.syntax import Block, nodes_of

_MISSING = object()


class _Statement(NamedTuple):
    line: int
    names: tuple[tuple[str, ...], ...]  # such as ("self", "weights"); those that it assigns come first
    branches: bool


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without the statements in its body."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child
            yield from _own_nodes(child)


def _path(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (owner := _path(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


@cache
def _statements(file: str) -> dict[int, _Statement]:
    by_line = {}
    for node in nodes_of("".join(linecache.getlines(file))):
        if isinstance(node, ast.stmt):
            named = [inner for inner in _own_nodes(node) if _path(inner)]
            named.sort(key=lambda inner: (not isinstance(getattr(inner, "ctx", None), ast.Store), -len(_path(inner))))
            statement = _Statement(node.lineno, tuple(dict.fromkeys(map(_path, named))), isinstance(node, Block))
            by_line.update(dict.fromkeys(range(node.lineno, (node.end_lineno or node.lineno) + 1), statement))
    return by_line


class _Notebook:
    """This process's scratch file."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self.visits: Counter[tuple[Location, str]] = Counter()

    def write(self, value: LineValue) -> None:
        if self._descriptor is None:
            path = stem_for(recorder.pins.sources.values or "", recorder.pins.process)
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY, 0o600)
        fields = value._replace(location=tuple(value.location))  # type: ignore[arg-type]
        os.write(self._descriptor, encoding.dumps(tuple(fields)))

    def start_afresh(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
        self.visits.clear()


_notebook = _Notebook()
recorder.on_change.append(_notebook.start_afresh)


@guarded
def note(location: Location, name: str, value: object, inputs: int | None = None) -> None:
    visits = _notebook.visits[location, name] = _notebook.visits[location, name] + 1
    if visits > MAX_VISITS or not recorder.pins.sources.values:
        return
    try:
        digest = digest_of(value)
        text = "" if digest is None else short_text(value)
        sketch = sketch_of(value) if recorder.context.sketches else None
    except Exception as error:  # an object that is half built, or that another thread is changing
        if is_from_signal_handler(error):
            raise
        return
    if digest is not None:
        _notebook.write(
            LineValue(time.time(), thread_name(), location, name, digest, text, inputs, visits == MAX_VISITS, sketch)
        )


def _location(frame: FrameType, line: int) -> Location:
    return Location(plain(code_of(frame).file), line, plain(frame.f_code.co_name))


def users_line() -> Location | None:
    frame = next((frame for frame, code in program_frames() if code.user), None)
    return _location(frame, frame.f_lineno or 0) if frame else None


@guarded
def _note_statement(frame: FrameType, statement: _Statement) -> None:
    location, variables = _location(frame, statement.line), frame.f_locals
    for first, *attributes in statement.names:
        value = variables.get(first, frame.f_globals.get(first, _MISSING))
        for attribute in attributes:
            value = attributes_of(value).get(attribute, _MISSING)
        if value is not _MISSING:
            note(location, ".".join((first, *attributes)), value)
    if statement.branches:
        note(location, "", None)


class _Follower:
    """The trace function of one frame."""

    def __init__(self, statements: dict[int, _Statement]) -> None:
        self._statements = statements
        self._running: _Statement | None = None
        self._visits: Counter[int] = Counter()

    def __call__(self, frame: FrameType, event: str, argument: object) -> _Follower:
        ran, self._running = self._running, self._statements.get(frame.f_lineno or 0)
        if ran and (event == "return" or (event == "line" and ran is not self._running)):
            self._visits[ran.line] += 1
            if self._visits[ran.line] <= MAX_VISITS:
                _note_statement(frame, ran)
                if event == "return" and argument is not None:
                    note(_location(frame, ran.line), RETURNED, argument)
        return self


@guarded
def _follower_for(frame: FrameType) -> _Follower | None:
    return None if graphs.is_compiling() else _Follower(_statements(frame.f_code.co_filename))


def _on_call(frame: FrameType, event: str, argument: object) -> _Follower | None:
    name = frame.f_code.co_name
    # A comprehension or a lambda is a part of its statement.
    if recorder.on and code_of(frame).user and (name == "<module>" or not name.startswith("<")):
        return None if recorder.lock.is_held() else _follower_for(frame)
    return None


def start() -> Callable[[], None]:
    """Returns the function that stops it."""
    before = sys.gettrace(), threading.gettrace()
    sys.settrace(_on_call)
    threading.settrace(_on_call)

    def stop() -> None:
        sys.settrace(before[0])
        threading.settrace(before[1])

    return stop


def wrap_print(original: Any) -> Any:
    """A value may be computed and printed in one statement, and never have a name."""

    def print(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe().f_back
        if caller and code_of(caller).user and kwargs.get("file") in (None, sys.stdout):
            note(_location(caller, caller.f_lineno or 0), PRINTED, args)
        return original(*args, **kwargs)

    return print
