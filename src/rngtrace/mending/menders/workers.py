"""Give each worker a stream of its own, where they have none or copies of one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.format.events import Origin
from rngtrace.libraries.spelling import Initialiser
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal, UserCall, UserCode
from rngtrace.mending.scopes import Comprehension, enclosing_loops, unused_name
from rngtrace.mending.script import Script
from rngtrace.mending.seeds import Need
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.rules.duplicate_stream import DuplicateStream
from rngtrace.rules.unseeded import NeverSeeded
from rngtrace.usercode.syntax import Function, name_of


def _entry_of(program: UserCode, stream: Stream) -> tuple[Script, ast.stmt] | None:
    """Return the first statement of the user's function that a worker runs."""
    for call in reversed(program.calls_in(blame.own_frames(stream.first_draw.stack))):
        if function := call.script.function_around(call.node):
            return call.script, call.script.first_in(function.body)
    return None


def _original(program: UserCode, copy: Stream) -> tuple[UserCall, ast.expr] | None:
    """Return the call that made the generator which is copied, and the variable that it went into."""
    for call in program.calls_in(blame.own_frames(copy.root.stack), copy.profile.spelling.seeded_by)[:1]:
        statement = call.script.statement_of(call.node)
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name | ast.Attribute):
            return call, statement.targets[0]
    return None


def _at_the_entry(task: Task[NeverSeeded | DuplicateStream], stream: Stream) -> Iterator[Proposal]:
    spelling, template = stream.profile.spelling, stream.profile.spelling.seed_global
    if not stream.name:
        original = _original(task.program, stream)
        is_the_modules = original and not original[0].script.function_around(original[1])
        name = original[0].script.text_of(original[1]) if original else ""
        template = f"global {name}\n{name} = {spelling.generator_of(stream.type)}" if is_the_modules else None
    if template and (entry := _entry_of(task.program, stream)):
        script, statement = entry
        need = Need(script, statement, stream, True, spelling.mixes_lists)
        yield from task.with_each_seed(need, lambda seed: script.before(statement, code(template, seed)))


def _reseedings(task: Task[DuplicateStream], stream: Stream, how: Initialiser) -> Iterator[str]:
    """Yield the lines for a function that runs as each worker starts."""
    remedy, seed = task.cause.library_remedy, code(str(stream.process.role.own_seed))
    if not (original := _original(task.program, stream)):
        return
    script, variable = original[0].script, original[1]
    name, generator = script.text_of(variable), code(str(stream.profile.spelling.generator_of(stream.type)), seed)
    names = [name] if isinstance(variable, ast.Name) else []
    for name in [*names, *(f"{code(holder)}.{name_of(variable)}" for holder in how.holders)]:
        if remedy and remedy.reseeding:
            yield code(remedy.reseeding, name, seed)
        else:
            yield (f"global {name}\n" if name in names else "") + f"{name} = {generator}"


def _in_an_initialiser(task: Task[DuplicateStream], stream: Stream, how: Initialiser) -> Iterator[Proposal]:
    """It is a function of the module, since a lambda can't be sent to a worker that is spawned."""
    program = task.program
    makers = [UserCall(s, c) for s in program.scripts.values() for c in s.all(ast.Call) if name_of(c) == how.of]
    launch = next(filter(program.script_of, blame.launch_frames(stream.process)), None)
    used = [node for node in program.nodes_at(launch) if isinstance(node, ast.Name | ast.Attribute)]
    script = program.script_of(launch)
    made = [each.statement for node in used if script and (each := program.where_made(script, node, ()))]
    makers.sort(key=lambda call: call.script.statement_of(call.node) not in made)
    for call in makers[:1]:
        script, given = call.script, call.keyword(how.keyword)
        existing = [
            each for each in script.nodes if isinstance(each, Function) and given and each.name == name_of(given)
        ]
        top = next(each for each in script.body if call.node in ast.walk(each))
        name = unused_name(script, how.name)
        for lines in _reseedings(task, stream, how):
            body = "".join(f"\n{script.indent_step}{line}" for line in lines.split("\n"))
            if existing:
                yield [script.after(existing[0].body[-1], lines)]
            elif passing := call.passing(how.keyword, name):
                yield [script.as_a_definition_before(top, f"def {name}({how.parameter}):{body}"), passing]


def _with_children(program: UserCode, stream: Stream) -> Iterator[Proposal]:
    """For a generator that is handed to each task or worker in a loop."""
    spelling, original = stream.profile.spelling, _original(program, stream)
    if not (original and (child := spelling.child_of(stream.type))):
        return
    script, name = original[0].script, original[0].script.text_of(original[1])
    for use in (node for node in script.all(ast.expr) if isinstance(node, ast.Name | ast.Attribute)):
        is_handed_on = isinstance(script.parent(use), ast.Tuple | ast.List | ast.Call | ast.keyword | Comprehension)
        if is_handed_on and script.text_of(use) == name and (loops := enclosing_loops(script, use)):
            loop, many = loops[-1], spelling.children.get(stream.type)
            if many and isinstance(loop, ast.comprehension) and ast.unparse(loop.target) == "_":
                if isinstance(loop.iter, ast.Call) and name_of(loop.iter) == "range" and len(loop.iter.args) == 1:
                    own, count = unused_name(script, "child"), script.text_of(loop.iter.args[0])
                    rest = [script.replace(loop.target, own), script.replace(loop.iter, code(many, name, count))]
                    yield [script.replace(use, own), *rest]
            yield [script.replace(use, code(child, name))]


def for_copies(task: Task[DuplicateStream]) -> Iterator[Proposal]:
    stream = task.cause.twins.first
    if stream.source is not Origin.STATE or stream.is_key:
        return
    if initialiser := stream.process.role.initialiser:
        yield from _in_an_initialiser(task, stream, initialiser)
        return
    if not stream.name:
        yield from _with_children(task.program, stream)
    if stream.process.parent:
        yield from _at_the_entry(task, stream)


def for_unseeded(task: Task[NeverSeeded]) -> Iterator[Proposal]:
    root = task.cause.streams[0]
    return _at_the_entry(task, root) if root.process.parent else iter(())


MENDERS = [Mender(DuplicateStream, for_copies), Mender(NeverSeeded, for_unseeded)]
