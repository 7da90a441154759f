"""Give each its own seed, where one line gives the same to many generators, episodes or rounds."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.format.events import Origin
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import seed_argument
from rngtrace.mending.program import Proposal, UserCall
from rngtrace.mending.scopes import counter_of, enclosing_loops
from rngtrace.mending.seeds import Need, counters_around
from rngtrace.model import blame
from rngtrace.rules._repeats import RepeatCause
from rngtrace.usercode.syntax import name_of


def _only_the_first_time(call: UserCall, seed: ast.expr) -> Iterator[Proposal]:
    script, (counters, renamings) = call.script, counters_around(call.script, call.node)
    for loop in enclosing_loops(script, call.node) if len(counters) == 1 else ():
        if counter_of(loop) and not isinstance(loop, ast.While):
            ranges = [each for each in ast.walk(loop.iter) if isinstance(each, ast.Call) and name_of(each) == "range"]
            first = script.text_of(ranges[0].args[0]) if ranges and ranges[0].args[1:] else "0"
            yield [*renamings, script.replace(seed, f"{script.text_of(seed)} if {counters[0]} == {first} else None")]


def _with_a_first_seed(task: Task[RepeatCause], call: UserCall, how: str) -> Iterator[Proposal]:
    need = Need(call.script, call.node, task.cause.twins.first, is_one_of_many=True)
    return task.with_each_seed(need, lambda seed: call.script.insert(call.script.end(call.node), code(how, seed)))


def _with_a_number(task: Task[RepeatCause], call: UserCall, seed: ast.expr) -> Iterator[Proposal]:
    script, stream = call.script, task.cause.twins.first
    spelling = stream.profile.spelling
    takes_a_list = spelling.mixes_lists and name_of(call.node) in spelling.seeded_by and not stream.owner_kind
    need = Need(script, call.node, stream, True, takes_a_list, base=script.text_of(seed))
    if own := stream.process.role.own_seed:
        yield [script.replace(seed, code(own))]
    yield from task.with_each_seed(need, lambda text: script.replace(seed, text))


def propose(task: Task[RepeatCause]) -> Iterator[Proposal]:
    stream, twins = task.cause.twins.first, task.cause.twins
    # Whoever reseeds a global stream in a loop may want fixed numbers there, or fresh ones.
    if stream.is_key or (stream.name and twins.processes == 1):
        return
    spelling, stack = stream.profile.spelling, blame.own_frames(stream.stack)
    calls = task.program.calls_in(stack, (*spelling.seeded_by, stream.type.partition("(")[0]))
    if stream.source is Origin.CONSTANT and spelling.seed_a_new_one:
        yield from _with_a_first_seed(task, calls[0], spelling.seed_a_new_one) if calls else ()
    for call in calls if stream.source is Origin.SEED else ():
        if seed := seed_argument(call, stream):
            if stream.owner_kind and name_of(call.node) == stream.owner_kind.seeded_by:
                yield from _only_the_first_time(call, seed)
            yield from _with_a_number(task, call, seed)


MENDERS = [Mender(RepeatCause, propose)]
