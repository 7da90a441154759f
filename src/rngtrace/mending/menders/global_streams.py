"""Seed a global stream that nobody has seeded, or move a seeding that comes too late."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import seedings_in
from rngtrace.mending.program import Proposal, UserCall, UserCode
from rngtrace.mending.scopes import binding_of, names_in
from rngtrace.mending.starts import starts_before
from rngtrace.model.trace import Slot, Stream
from rngtrace.rules.unseeded import FromEntropy, NeverSeeded
from rngtrace.usercode.syntax import name_of


def _is_a_seeding(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and "seed" in name_of(statement.value).lower()


def _moved_up(seeding: UserCall, use: UserCall) -> Iterator[Proposal]:
    """The seedings next to it move with it."""
    script, late = seeding.script, seeding.script.statement_of(seeding.node)
    block = script.block_of(late)
    first_use = next((each for each in block if use.node in ast.walk(each)), None)
    if first_use is None or not _is_a_seeding(late) or block.index(first_use) >= block.index(late):
        return
    start = end = block.index(late)
    while _is_a_seeding(block[start - 1]) and block[start - 1] is not first_use:
        start -= 1
    while block[end + 1 :] and _is_a_seeding(block[end + 1]):
        end += 1
    for moved in (block[start : end + 1], [late]):
        can_be_read = all(binding_of(script, name, first_use) for each in moved for name in names_in(each))
        if can_be_read and all(map(script.has_lines_of_its_own, moved)):
            yield [script.before(first_use, "\n".join(map(script.lines_of, moved))), *map(script.remove, moved)]
            return


def _late_seedings(program: UserCode, root: Stream) -> list[UserCall]:
    same = (
        each for each in seedings_in(program) if (each.stream.process, each.stream.name) == (root.process, root.name)
    )
    return [call for seeding in same for call, _ in seeding.calls]


def _first_use(root: Stream) -> Slot:
    """A draw that only seeds a worker counts too."""
    return min((*root.slots, root.first_draw), key=lambda slot: (bool(slot.bookkeeping and root.draws), slot.time))


def propose(task: Task[NeverSeeded | FromEntropy]) -> Iterator[Proposal]:
    program, root = task.program, task.cause.streams[0]
    use, statement = _first_use(root), None
    if remedy := task.cause.library_remedy:
        statement = remedy.statement
    if isinstance(task.cause, NeverSeeded) and not (root.process.parent and len(task.cause.streams) > 1):
        statement = root.profile.spelling.seed_global
        for seeding in _late_seedings(program, root):
            for call in program.calls_in(use.stack):
                yield from _moved_up(seeding, call)
    if statement and use.process is root.process and not root.in_a_pool:
        for start in starts_before(program, use.stack, root.process, use.time):
            yield [start.put(code(statement, start.seed))]


MENDERS = [Mender(NeverSeeded | FromEntropy, propose, rank=30)]
