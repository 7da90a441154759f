"""Give a seed to a generator that was made with none, or stop a call that throws a seed away."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from rngtrace.format.events import Action, Origin
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import seed_argument
from rngtrace.mending.program import Proposal, UserCall, is_none
from rngtrace.mending.script import Edit
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.rules.unseeded import FromEntropy
from rngtrace.usercode.syntax import name_of

_HOLDS_A_GENERATOR = re.compile(r"_?(?:\w+_)?(?:p?rng|generator|gen|np_random|rs|rnd)")


def _not_reseeding(call: UserCall, seed: ast.expr | None) -> Iterator[Proposal]:
    script, statement = call.script, call.script.parent(call.node)
    if isinstance(statement, ast.Expr | ast.Assign) and script.has_lines_of_its_own(statement):
        if seed is None or is_none(seed):
            yield [script.remove(statement)] if isinstance(statement, ast.Expr) else []
        else:
            guard = f"if {script.text_of(seed)} is not None:\n{script.indent_of(statement)}{script.indent_step}"
            yield [script.insert(script.start(statement), guard)]


def _need_at(task: Task[FromEntropy], call: UserCall, takes_a_list: bool) -> Need:
    streams = task.cause.streams
    ran_once = len(streams) == 1 and task.program.is_in_a_loop(call)
    return Need(call.script, call.node, streams[0], len(streams) > 1, takes_a_list, ran_once=ran_once)


def _replaces_a_seeded_one(task: Task[FromEntropy], call: UserCall) -> bool:
    """Return whether the line sets an attribute, and was given a seed on an earlier call."""
    statement, root = call.script.parent(call.node), task.cause.streams[0]
    if not (isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Attribute)):
        return False
    earlier = (each for each in root.process.streams.values() if each.source is Origin.SEED and each.time < root.time)
    is_a_constructor = getattr(call.script.function_around(statement), "name", "") == "__init__"
    return not is_a_constructor and blame.acting(root.stack).file_line in (
        blame.acting(each.stack).file_line for each in earlier
    )


def _at_the_making(task: Task[FromEntropy], call: UserCall) -> Iterator[Proposal]:
    script, root = call.script, task.cause.streams[0]
    spelling, given = root.profile.spelling, seed_argument(call, root)
    need = _need_at(task, call, spelling.mixes_lists)

    def edit_for(seed: str) -> Edit:
        if other := spelling.in_place_of.get(name_of(call.node)):
            return script.replace(call.node, code(other, script.text_of(call.node.func).rpartition(".")[0], seed))
        return script.replace(given, seed) if given else script.add_argument(call.node, seed)

    if given is None or is_none(given):
        yield from task.with_each_seed(need, edit_for)


def _is_handed_on_as_it_is(parameter: str, making: UserCall) -> bool:
    """Return whether a parameter goes straight to the making of the generator, and has no annotation to obey."""
    function = making.script.function_around(making.node)
    plain = [each.arg for each in function.args.args if not each.annotation] if function else []
    return parameter in plain and parameter in map(name_of, making.node.args)


def _at_a_caller(
    task: Task[FromEntropy], call: UserCall, parameter: str, making: UserCall | None
) -> Iterator[Proposal]:
    root = task.cause.streams[0]
    generator = root.profile.spelling.generator_of(root.type) if _HOLDS_A_GENERATOR.fullmatch(parameter) else None
    goes_straight_in = making and _is_handed_on_as_it_is(parameter, making)
    need = _need_at(task, call, bool(generator or goes_straight_in) and root.profile.spelling.mixes_lists)
    return task.with_each_seed(need, lambda seed: call.passing(parameter, code(generator or "{}", seed)))


def propose(task: Task[FromEntropy]) -> Iterator[Proposal]:
    program, cause, root = task.program, task.cause, task.cause.streams[0]
    if root.owner_kind:
        return
    names = (*root.profile.spelling.seeded_by, *root.profile.spelling.in_place_of)
    making = program.call_at(root.stack, blame.acting(root.stack).depth, names)
    making = making if making and name_of(making.node) in names else None
    if making and ((root.action is Action.RESEED and blame.lost_seed(root)) or _replaces_a_seeded_one(task, making)):
        yield from _not_reseeding(making, seed_argument(making, root))
    parameter = cause.parameter if cause.place.frame and cause.place.frame.user else cause.lack.offered
    blamed = blame.nearest_user(cause.place.stack[cause.place.depth :]).depth + cause.place.depth
    if parameter and (call := program.call_at(cause.place.stack, blamed)):
        yield from _at_a_caller(task, call, parameter, making)
    if making:
        yield from _at_the_making(task, making)


MENDERS = [Mender(FromEntropy, propose)]
