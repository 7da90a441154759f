"""Seed an object that has a generator of its own, such as an env or a space."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.libraries.profile import Owner
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import constant_seed, named_seeds, seedings_in
from rngtrace.mending.program import Made, Proposal, UserCall, UserCode
from rngtrace.mending.scopes import class_around, enclosing_loops
from rngtrace.mending.script import Script
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.rules.unseeded import FromEntropy, UnseededInside
from rngtrace.usercode.syntax import Function, name_of


def _handing_it_on(calls: list[UserCall], owner: Owner) -> Iterator[Proposal]:
    """For a method that takes the seed and drops it."""
    for call in calls[:1]:
        methods = getattr(class_around(call.script, call.node), "body", [])
        for method in (each for each in methods if isinstance(each, Function) and each.name == owner.seeded_by):
            yield [call.script.before(call.script.first_in(method.body), owner.seedings[0])]


def _objects(program: UserCode, call: UserCall, owner: Owner) -> Iterator[tuple[Made, str]]:
    """Yield each variable that may lead to the object, with the attributes that go the rest of the way."""
    function, statement = call.node.func, call.script.statement_of(call.node)
    used = [function.value] if isinstance(function, ast.Attribute) and function.attr in owner.used_by else []
    passed = (*call.node.args, *(each.value for each in call.node.keywords))
    for whole in (*used, *(each for each in passed if owner.name in name_of(each))):
        variable = whole
        while not (made := program.where_made(call.script, variable, call.callers)):
            if not isinstance(variable, ast.Attribute):
                break
            variable = variable.value
        if made:
            yield made, call.script.text_of(whole).removeprefix(call.script.text_of(variable))
    if isinstance(statement, ast.Assign) and owner.name in name_of(statement.targets[0]):
        yield Made(call.script, statement, statement.targets[0], call.callers), ""


def _last_seeding_of(program: UserCode, made: Made) -> ast.stmt:
    """Return the statement after which to seed a part of it: the one that seeds the whole, or else its making."""
    for call, _ in (each for seeding in seedings_in(program) for each in seeding.calls):
        if call.script is made.script and ast.unparse(call.node.func).startswith(f"{made.name}."):
            statement = call.script.statement_of(call.node)
            if statement in made.script.block_of(made.script.statement_of(made.statement)):
                return statement
    return made.statement


def _seeded_after(
    task: Task[FromEntropy], script: Script, statement: ast.AST, name: str, how: str
) -> Iterator[Proposal]:
    may_run_again = bool(enclosing_loops(script, statement) or script.function_around(statement))
    need = Need(script, statement, task.cause.streams[0], may_run_again and len(task.cause.streams) > 1)
    return task.with_each_seed(need, lambda seed: script.after(statement, code(how, name, seed)))


def _after_its_loss(task: Task[FromEntropy], calls: list[UserCall], owner: Owner) -> Iterator[Proposal]:
    """An env may make its spaces anew at each reset."""
    root = task.cause.streams[0]
    for loss in task.program.calls_in(root.owner_stack)[:1] if blame.lost_seed(root) else ():
        for function in (call.node.func for call in calls[:1] if isinstance(call.node.func, ast.Attribute)):
            yield from _seeded_after(task, loss.script, loss.node, ast.unparse(function.value), owner.seedings[0])


def _by_its_first_call(task: Task[FromEntropy], call: UserCall, name: str) -> Iterator[Proposal]:
    variable, loops = getattr(call.node.func, "value", None), enclosing_loops(call.script, call.node)
    made = variable and task.program.where_made(call.script, variable, call.callers)
    if made and loops and loops != enclosing_loops(made.script, made.statement):  # it is to be seeded only once
        return
    if loops or len(task.cause.streams) == 1:
        need = Need(call.script, call.node, task.cause.streams[0], len(task.cause.streams) > 1)
        if need.is_one_of_many or not task.program.is_in_a_loop(call):
            yield from task.with_each_seed(need, lambda seed: call.passing(name, seed))


def propose(task: Task[FromEntropy]) -> Iterator[Proposal]:
    program, cause, root = task.program, task.cause, task.cause.streams[0]
    if not (owner := root.owner_kind or (cause.library_remedy and cause.library_remedy.owner)):
        return
    calls = program.calls_in(root.stack, owner.used_by)
    if not owner.used_by:
        yield from _handing_it_on(calls, owner)
        return
    yield from _after_its_loss(task, calls, owner)
    blamed = program.call_at(cause.place.stack, cause.place.depth, owner.used_by)
    if blamed and (cause.parameter or name_of(blamed.node) == owner.seeded_by):
        yield from list(_by_its_first_call(task, blamed, cause.parameter or "seed"))[:2]
    # A vector env's space is a copy, so where it is drawn from says more than where its generator was made.
    uses = program.calls_in(root.first_draw.stack, owner.used_by)[:1] if root.first_draw.stream is not root else []
    for made, rest in [each for call in (*uses, *calls) for each in _objects(program, call, owner)][:2]:
        for how in owner.seedings:
            statement = _last_seeding_of(program, made)
            yield from list(_seeded_after(task, made.script, statement, made.name + rest, how))[:2]


def for_a_native_env(task: Task[UnseededInside]) -> Iterator[Proposal]:
    program, place = task.program, task.cause.sources[0].place
    if not (reset := program.call_at(place.stack, place.depth, ["reset"])):
        return
    seeds = [*named_seeds(program, reset.script, reset.node)[:2], *filter(None, [constant_seed(program)])]
    if not program.is_in_a_loop(reset):
        yield from ([edit] for seed in seeds if (edit := reset.passing("seed", seed)))
    variable = getattr(reset.node.func, "value", None)
    if made := variable and program.where_made(reset.script, variable, reset.callers):
        seeds = [*named_seeds(program, made.script, made.statement)[:2], *filter(None, [constant_seed(program)])]
        yield from ([made.script.after(made.statement, f"{made.name}.reset(seed={seed})")] for seed in seeds)


MENDERS = [Mender(FromEntropy, propose), Mender(UnseededInside, for_a_native_env)]
