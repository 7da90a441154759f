"""Pass a seed to a library's call or object, by the name that its profile gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice

from rngtrace.format.frames import Stack
from rngtrace.libraries.known import profile_of
from rngtrace.libraries.spelling import SeedKeyword
from rngtrace.mending.imports import code, whole_name
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal, UserCall, UserCode, side_by_side
from rngtrace.mending.scopes import enclosing_loops
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.rules.unseeded import FromEntropy, NeverSeeded

_MOST_CALLERS = 2  # with more, one seeding of the global stream is the smaller edit


def _calls_that_take_one(program: UserCode, whole: Stack) -> list[tuple[UserCall, SeedKeyword]]:
    """Return those that the library's draw may go back to. One that is named like the module that drew is likelier."""
    stack = blame.own_frames(whole)
    stack += () if blame.user_frame(stack) else blame.starting_frames(whole)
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


def _passed(task: Task[NeverSeeded | FromEntropy], call: UserCall, keyword: SeedKeyword) -> Iterator[Proposal]:
    root = task.cause.streams[0]
    need = Need(call.script, call.node, root, bool(enclosing_loops(call.script, call.node)), is_handed_on=True)
    return task.with_each_seed(need, lambda seed: call.passing(keyword.name, code(keyword.value, seed)))


def _for_each_caller(task: Task[NeverSeeded | FromEntropy], stacks: Iterable[Stack]) -> Iterator[Proposal]:
    of_each = [
        [proposal for found in _calls_that_take_one(task.program, stack) for proposal in _passed(task, *found)]
        for stack in stacks
    ]
    return side_by_side(of_each)


def propose(task: Task[NeverSeeded | FromEntropy]) -> Iterator[Proposal]:
    """A global stream that the user draws from too needs a seed anyway, and then the library needs none."""
    root = task.cause.streams[0]
    if isinstance(task.cause, FromEntropy) or root.first_draw.process.parent:
        return _for_each_caller(task, [root.stack or root.first_draw.stack])
    callers = {blame.nearest_user(slot.stack).file_line: slot.stack for slot in reversed(root.drawn_slots)}
    is_only_the_librarys = not any(slot.stack[0].user for slot in root.drawn_slots if slot.stack)
    if is_only_the_librarys and len(callers) <= _MOST_CALLERS:
        return islice(_for_each_caller(task, callers.values()), 2)
    return iter(())


MENDERS = [Mender(NeverSeeded | FromEntropy, propose, rank=20)]
