"""Put the program's seed in the place of one from the clock, the process id or OS entropy."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.format.events import SourceKind
from rngtrace.mending.imports import code, whole_name
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import last_name, names_a_seed, seed_argument
from rngtrace.mending.program import Proposal, UserCall
from rngtrace.mending.scopes import names_in
from rngtrace.mending.script import Script
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.rules.unstable_seed import UnstableSeed
from rngtrace.usercode.syntax import name_of

_UNSTABLE = ("time.", "datetime.", "os.", "uuid.", "secrets.", "random.SystemRandom")
_CONVERSIONS = {"int", "float", "round", "abs", "str", "hash", "from_bytes", "unpack"}
_KINDS = (SourceKind.CLOCK, SourceKind.PID, SourceKind.ENTROPY, SourceKind.UNKNOWN)


def _only_converts(outer: ast.AST, inner: ast.AST) -> bool:
    if isinstance(outer, ast.BinOp):
        return not names_in(outer.right if inner is outer.left else outer.left)
    if isinstance(outer, ast.Call):
        return outer.func is inner or name_of(outer) in _CONVERSIONS
    return isinstance(outer, ast.Attribute) or (isinstance(outer, ast.Subscript) and outer.value is inner)


def _whole_value(script: Script, reading: ast.AST) -> ast.AST:
    """Return all of `int(time.time() * 1000) % 2**32`, given the reading of the clock."""
    while _only_converts(outer := script.parent(reading), reading):
        reading = outer
    return reading


def _is_only_a_seed(script: Script, value: ast.AST, argument: ast.expr | None) -> bool:
    """A time that has another name may be put to other uses too."""
    statement = script.statement_of(value)
    if argument and value in ast.walk(argument):
        return True
    if isinstance(statement, ast.Return):
        return "seed" in getattr(script.function_around(value), "name", "").lower()
    return any(
        names_a_seed(last_name(node)) or names_a_seed(getattr(node, "arg", None)) for node in ast.walk(statement)
    ) or ("-seed" in script.text_of(statement))


def _readings(
    task: Task[UnstableSeed], seeding: UserCall, argument: ast.expr | None
) -> Iterator[tuple[Script, ast.AST]]:
    frames = [source.place.site for source in task.cause.sources]
    taken_in = [frame._replace(line=frame.reads.line) for frame in task.cause.place.stack if frame.reads]
    for frame in (*frames, *taken_in):
        script = task.program.script_of(frame)
        for call in (node for node in task.program.nodes_at(frame) if isinstance(node, ast.Call)):
            assert script
            if whole_name(script, call.func).startswith(_UNSTABLE) or name_of(call) == "id":
                value = _whole_value(script, call)
                if _is_only_a_seed(script, value, argument if script is seeding.script else None):
                    yield script, value


def _without(script: Script, value: ast.AST) -> Iterator[Proposal]:
    """The rest of a sum or a list may be seed enough."""
    outer = script.parent(value)
    if isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Add | ast.BitXor):
        rest = outer.right if value is outer.left else outer.left
        if any(names_a_seed(last_name(node)) for node in ast.walk(rest)):
            yield [script.replace(outer, script.text_of(rest))]
    elif isinstance(outer, ast.List | ast.Tuple) and len(outer.elts) > 1:
        yield [script.replace(outer, f"[{', '.join(script.text_of(e) for e in outer.elts if e is not value)}]")]


def _replaced(
    task: Task[UnstableSeed], script: Script, value: ast.AST, takes_a_list: bool = False
) -> Iterator[Proposal]:
    streams, is_a_term = task.cause.streams, isinstance(script.parent(value), ast.BinOp)
    is_one_of_many = len({(stream.process, stream.stack_id) for stream in streams}) < len(streams) or any(
        stream.process is not streams[0].process for stream in streams
    )
    need = Need(script, value, streams[0], is_one_of_many and not is_a_term, takes_a_list, but=script.text_of(value))
    if streams[0].process.role.own_seed:
        yield [script.replace(value, code(streams[0].process.role.own_seed))]
    yield from task.with_each_seed(
        need, lambda seed: script.replace(value, f"({seed})" if is_a_term and " " in seed else seed)
    )


def propose(task: Task[UnstableSeed]) -> Iterator[Proposal]:
    stream = task.cause.streams[0]
    if any(source.kind not in _KINDS for source in task.cause.sources):
        return
    stack, spelling = blame.own_frames(stream.stack), stream.profile.spelling
    for seeding in task.program.calls_in(stack, spelling.seeded_by)[:1]:
        argument = seed_argument(seeding, stream)
        takes_a_list = spelling.mixes_lists and name_of(seeding.node) in spelling.seeded_by and not stream.owner_kind
        for script, value in list(_readings(task, seeding, argument))[:1]:
            yield from _without(script, value)
            yield from list(_replaced(task, script, value, takes_a_list and value is argument))[:3]
        if argument and not names_a_seed(last_name(argument)):
            yield from _replaced(task, seeding.script, argument, takes_a_list)


MENDERS = [Mender(UnstableSeed, propose)]
