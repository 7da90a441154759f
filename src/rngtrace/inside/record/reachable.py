"""Find the objects that the user's variables lead to, each under a name that the user could type.

None of the program's own code is run for this: attributes are read as they are stored.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.sources.keys import attributes_of
from rngtrace.inside.record.stacks import program_frames, read_locals
from rngtrace.inside.record.walker import SEQUENCES, is_array, is_users
from rngtrace.libraries.known import stateful_kind

_MOST_OBJECTS = 5000
MOST_ITEMS = 64  # a longer container is data, and counts as one value
_DEEPEST = 12
_STANDARD_HOLDERS = ("SimpleNamespace", "Namespace")


class Variable(NamedTuple):
    """One of the user's variables, and the scope that has it."""

    name: str
    file: str
    scope: int  # the first line of its function, or 0 for a module


class Reached(NamedTuple):
    name: str  # such as `agent.replay` or `optimizers[0]`
    value: Any
    root: Variable
    holder: Reached | None = None
    depth: int = 0
    first_name: str | None = None  # if the same object has been reached before


def is_container(value: object) -> bool:
    return issubclass(type(value), (dict, *SEQUENCES))


def has_attributes_to_follow(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, type | ModuleType | FunctionType | MethodType) or is_array(value) or is_container(value):
        return False
    package = str(kind.__module__).partition(".")[0]
    return kind.__name__ in _STANDARD_HOLDERS or not (package in sys.stdlib_module_names or package == "rngtrace")


def _items(container: Any) -> Iterator[tuple[str, Any]]:
    base: Any = next(each for each in (dict, *SEQUENCES) if issubclass(type(container), each))
    if base.__len__(container) > MOST_ITEMS:
        return
    if base is dict:
        for key, item in list(dict.items(container)):
            if type(key) is int or (type(key) is str and len(key) <= 40):
                yield f"[{key!r}]", item
    else:
        fields = getattr(type(container), "_fields", ())
        for index, item in enumerate(list(base.__iter__(container))):
            yield f".{fields[index]}" if index < len(fields) else f"[{index}]", item


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """Leave out what is a library's own affair: the private attributes of its objects, and of those built on them."""
    kind = stateful_kind(type(value))
    shows_private = is_users(type(value)) and not kind
    for name, item in attributes_of(value).items():
        if (shows_private or not str(name).startswith("_")) and not (kind and name in kind.leaves_out):
            yield f".{name}", item
    for name in kind.leads_to if kind else ():
        with Passing(Exception):
            yield f".{name}", getattr(value, name)


def _variables_of(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    return read_locals(frame, [*code.co_varnames, *code.co_cellvars, *code.co_freevars])


def _roots() -> Iterator[Reached]:
    """Yield the variables of the user's frames, the outermost first: that is most often where an object was made."""
    frames = []
    for frame, code in program_frames(stop_at_a_check=True):
        if code.user:
            frames.append((frame, code.file))
    modules: set[int] = set()
    for frame, file in reversed(frames):
        scopes = [] if id(frame.f_globals) in modules else [(0, dict(frame.f_globals))]
        modules.add(id(frame.f_globals))
        if frame.f_code.co_name != "<module>":
            scopes.append((frame.f_code.co_firstlineno, _variables_of(frame)))
        for scope, variables in scopes:
            named = ((name, value) for name, value in variables.items() if name.isidentifier() and name.strip("_"))
            yield from (Reached(name, value, Variable(name, file, scope)) for name, value in named if name[:2] != "__")


def reachable() -> Iterator[Reached]:
    """Yield everything that the user's frames lead to, by the shortest way first."""
    waiting, objects = deque(_roots()), 0
    first_names: dict[int, Reached] = {}  # each keeps its object alive, and so its id
    while waiting:
        reached = waiting.popleft()
        value = reached.value
        if not (is_container(value) or has_attributes_to_follow(value)):
            yield reached
        elif (first := first_names.setdefault(id(value), reached)) is not reached and type(value) is not tuple:
            yield reached._replace(first_name=first.name)
        else:
            yield reached
            objects += 1
            if objects < _MOST_OBJECTS and reached.depth < _DEEPEST:
                parts = _items(value) if is_container(value) else _attributes(value)
                waiting += (
                    Reached(reached.name + step, item, reached.root, reached, reached.depth + 1) for step, item in parts
                )
