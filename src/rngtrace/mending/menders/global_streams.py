"""Seed a global stream that nobody has seeded, or move a seeding that comes too late."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from itertools import groupby

from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.menders.zero_seeds import tests_for_none
from rngtrace.mending.own_seed import seedings_in
from rngtrace.mending.program import Proposal, UserCall, UserCode
from rngtrace.mending.scopes import binding_of, names_in
from rngtrace.mending.script import Script
from rngtrace.mending.seeds import mixed
from rngtrace.mending.starts import starts_before
from rngtrace.model.trace import Slot, Stream
from rngtrace.rules.unseeded import FromEntropy, NeverSeeded
from rngtrace.usercode.syntax import name_of


def _is_a_seeding(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(map(_is_a_seeding, (*statement.body, *statement.orelse)))
    return isinstance(statement, ast.Expr) and "seed" in name_of(statement.value).lower()


def _as_moved(script: Script, statement: ast.stmt) -> str:
    """An `if seed:` is mended on the way, since it may be why the seeding did not run."""
    text = script.lines_of(statement)
    for edit in tests_for_none(script, [statement]):
        text = text.replace(script.text[edit.start : edit.end], edit.text, 1)
    return text


def _moved_up(use: UserCall, seeded_at: Collection[ast.AST]) -> Iterator[Proposal]:
    """Move a seeding that follows the first use in one of its blocks. The seedings next to it move with it."""
    script = use.script
    for first_use in (each for each in script.around(use.node) if isinstance(each, ast.stmt)):
        block = script.block_of(first_use)
        for is_a_seeding, group in groupby(block[block.index(first_use) + 1 :], _is_a_seeding):
            run = list(group)
            late = [
                each for each in run if isinstance(each, ast.If) or any(node in seeded_at for node in ast.walk(each))
            ]
            for moved in (run, late) if is_a_seeding and late else ():
                can_be_read = all(binding_of(script, name, first_use) for each in moved for name in names_in(each))
                if can_be_read and all(map(script.has_lines_of_its_own, moved)):
                    text = "\n".join(_as_moved(script, each) for each in moved)
                    yield [script.before(first_use, text), *map(script.remove, moved)]
                    return


def _late_seedings(program: UserCode, root: Stream) -> list[ast.AST]:
    same = (
        each for each in seedings_in(program) if (each.stream.process, each.stream.name) == (root.process, root.name)
    )
    return [call.node for seeding in same for call, _ in seeding.calls]


def _first_use(root: Stream) -> Slot:
    """A draw that only seeds a worker counts too."""
    return min((*root.slots, root.first_draw), key=lambda slot: (bool(slot.bookkeeping and root.draws), slot.time))


def propose(task: Task[NeverSeeded | FromEntropy]) -> Iterator[Proposal]:
    program, root = task.program, task.cause.streams[0]
    use, statement, late = _first_use(root), None, _late_seedings(program, root) if root.name else []
    if remedy := task.cause.library_remedy:
        statement = remedy.statement
    if isinstance(task.cause, NeverSeeded) and not (root.process.parent and len(task.cause.streams) > 1):
        statement = root.profile.spelling.seed_global
        for call in program.calls_in(use.stack):
            yield from _moved_up(call, late)
    if statement and use.process is root.process and not root.in_a_pool:
        for start in starts_before(program, use.stack, root.process, use.time):
            # With the very same seed, the later seeding would give the first numbers again.
            yield [start.put(code(statement, mixed(start.seed, ["1"]) if late else start.seed))]


MENDERS = [Mender(NeverSeeded | FromEntropy, propose, rank=30)]
