"""Give each rank its own numbers once the shared work is done, and tell a sampler the epoch."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from rngtrace.format.frames import Stack
from rngtrace.libraries.known import RANK_CALLS, SET_EPOCH
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import constant_seed, named_seeds, seed_argument
from rngtrace.mending.program import Proposal, UserCode
from rngtrace.mending.scopes import binding_of, enclosing_loops
from rngtrace.mending.script import Edit, Script
from rngtrace.mending.seeds import counters_around, mixed
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.rules._ranks import seeding_of
from rngtrace.rules.duplicate_stream import SharedByRanks
from rngtrace.rules.repeated_seed import SameOrderInEachEpoch
from rngtrace.usercode.syntax import name_of

_RANK_NAMES = ("rank", "global_rank", "ddp_rank", "RANK")  # and no local rank, which repeats on each machine


def _rank_at(script: Script, node: ast.AST) -> str:
    return next((name for name in _RANK_NAMES if binding_of(script, name, node)), code(RANK_CALLS[0]))


def _outermost_loop(program: UserCode, stack: Stack) -> tuple[Script, ast.AST] | None:
    loops = [
        (call.script, loop) for call in program.calls_in(stack) for loop in enclosing_loops(call.script, call.node)[:1]
    ]
    return loops[-1] if loops else None


def _reseeded(program: UserCode, stream: Stream, stack: Stack) -> Edit | None:
    """The first weights and the split keep the shared seed, so this comes just before the training loop."""
    template, loop = stream.profile.spelling.seed_global, _outermost_loop(program, stack)
    if not (template and loop):
        return None
    script, statement = loop[0], loop[0].statement_of(loop[1])
    seed = next(iter(named_seeds(program, script, statement)), None) or constant_seed(program)
    return script.before(statement, code(template, mixed(seed, [_rank_at(script, statement)]))) if seed else None


def _with_the_rank(program: UserCode, stream: Stream) -> Edit | None:
    for call in program.calls_in(blame.own_frames(stream.stack), stream.profile.spelling.seeded_by):
        if seed := seed_argument(call, stream):
            return call.script.replace(seed, mixed(call.script.text_of(seed), [_rank_at(call.script, call.node)]))
    return None


def for_shared_numbers(task: Task[SharedByRanks]) -> Iterator[Proposal]:
    edits = []
    for draw in task.cause.draws if task.cause.was_tested else ():
        stream, stack = seeding_of(draw.stream), draw.slot.stack
        stack = stack if draw.slot.process is stream.process else blame.launch_frames(draw.slot.process)
        edits.append(_reseeded(task.program, stream, stack) if stream.name else _with_the_rank(task.program, stream))
    if all(edits):
        yield list(filter(None, edits))


def _samplers(program: UserCode, script: Script, loader: ast.expr, loop: ast.AST) -> Iterator[str]:
    """Yield the names by which the loop can reach the sampler."""
    made = program.where_made(script, loader, ())
    for keyword in getattr(made and made.statement.value, "keywords", ()):
        if (
            keyword.arg == "sampler"
            and isinstance(keyword.value, ast.Name)
            and binding_of(script, keyword.value.id, loop)
        ):
            yield keyword.value.id
    yield from (f"{script.text_of(loader)}.{attribute}" for attribute in ("sampler", "batch_sampler.sampler"))


def _told_before(program: UserCode, script: Script, node: ast.AST, loaders: Sequence[ast.expr]) -> Iterator[Proposal]:
    counters, renamings = counters_around(script, node)
    epoch = "epoch" if binding_of(script, "epoch", node) else counters[0] if len(counters) == 1 else None
    for loader in sorted(loaders, key=lambda each: "load" not in name_of(each))[:1] if epoch else ():
        for sampler in _samplers(program, script, loader, node):
            yield [*(renamings if epoch != "epoch" else ()), script.before(node, code(SET_EPOCH[0], sampler, epoch))]


def for_one_order(task: Task[SameOrderInEachEpoch]) -> Iterator[Proposal]:
    program, place = task.program, task.cause.place
    for frame in place.stack[place.depth :]:
        nodes = program.nodes_at(frame)
        read = [n for n in nodes if isinstance(n, ast.Name | ast.Attribute) and isinstance(n.ctx, ast.Load)]
        if (script := program.script_of(frame)) and read:
            variables = [each for each in read if getattr(script.parent(each), "func", None) is not each]
            yield from _told_before(program, script, script.statement_of(read[0]), variables)


MENDERS = [Mender(SharedByRanks, for_shared_numbers), Mender(SameOrderInEachEpoch, for_one_order)]
