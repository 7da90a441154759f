"""Pass a seed to a library's call or object, by the name that its profile gives."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from rngtrace.libraries.known import profile_of
from rngtrace.libraries.spelling import SeedKeyword
from rngtrace.mending.imports import code, whole_name
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal, UserCall, UserCode
from rngtrace.mending.scopes import enclosing_loops
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.rules.unseeded import FromEntropy, NeverSeeded


def _calls_that_take_one(program: UserCode, root: Stream) -> list[tuple[UserCall, SeedKeyword]]:
    """Return those that the library's draw may go back to. One that is named like the module that drew is likelier."""
    stack = blame.own_frames(root.stack or root.first_draw.stack)
    stack += () if blame.user_frame(stack) else blame.starting_frames(root.stack or root.first_draw.stack)
    inside = blame.inside_the_call(stack) if not stack[0].user else ()
    keywords = [
        each for package in dict.fromkeys(f.package for f in inside) for each in profile_of(package).spelling.keywords
    ]
    found = []
    for call in (each for outer in program.calls_in(stack) for each in program.calls_behind(outer)):
        name = whole_name(call.script, call.node.func)
        nearness = sum(frame.module.startswith(name.rpartition(".")[0]) for frame in inside)
        fitting = (each for each in keywords if any(fnmatchcase(name, pattern) for pattern in each.of))
        found += [(nearness, call, keyword) for keyword in fitting][:1]
    return [(call, keyword) for _, call, keyword in sorted(dict.fromkeys(found), key=lambda each: -each[0])]


def _proposals(task: Task[NeverSeeded | FromEntropy], last_resorts: bool) -> Iterator[Proposal]:
    root = task.cause.streams[0]
    for call, keyword in _calls_that_take_one(task.program, root):
        if last_resorts == (keyword.is_a_last_resort and not root.process.parent):
            yield from _passed(task, call, keyword)


def _passed(task: Task[NeverSeeded | FromEntropy], call: UserCall, keyword: SeedKeyword) -> Iterator[Proposal]:
    root = task.cause.streams[0]
    need = Need(call.script, call.node, root, bool(enclosing_loops(call.script, call.node)), is_handed_on=True)
    return task.with_each_seed(need, lambda seed: call.passing(keyword.name, code(keyword.value, seed)))


def propose(task: Task[NeverSeeded | FromEntropy]) -> Iterator[Proposal]:
    """A global stream that the user draws from too needs a seed anyway, and then the library needs none."""
    root = task.cause.streams[0]
    callers = {blame.nearest_user(slot.stack).file_line for slot in root.drawn_slots}
    is_only_the_librarys = not any(slot.stack[0].user for slot in root.drawn_slots if slot.stack)
    if isinstance(task.cause, FromEntropy) or (is_only_the_librarys and len(callers) <= 2):
        yield from _proposals(task, last_resorts=False)


def propose_last(task: Task[NeverSeeded | FromEntropy]) -> Iterator[Proposal]:
    return _proposals(task, last_resorts=True)


MENDERS = [
    Mender(NeverSeeded | FromEntropy, propose, rank=20),
    Mender(NeverSeeded | FromEntropy, propose_last, rank=90),
]
