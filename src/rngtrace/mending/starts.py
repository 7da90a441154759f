"""Places for a line that must run once, before some other: beside the program's seedings, or at its start."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from rngtrace.format.frames import Stack
from rngtrace.mending.own_seed import constant_seed, named_seeds, seedings_in
from rngtrace.mending.program import UserCall, UserCode
from rngtrace.mending.scopes import enclosing_loops, is_the_main_part
from rngtrace.mending.script import Edit, Script, is_a_docstring
from rngtrace.model import blame
from rngtrace.model.trace import Process
from rngtrace.usercode.syntax import Function


class Start(NamedTuple):
    put: Callable[[str], Edit]
    seed: str  # the program's, as it is written there


def _beside_the_seedings(program: UserCode, process: Process, before: float) -> Iterator[Start]:
    """The latest comes first, so that the new line follows the others."""
    for stream, calls in reversed(seedings_in(program)):
        call, argument = calls[0]
        is_a_statement = isinstance(call.script.parent(call.node), ast.Expr)
        is_simple = not any(isinstance(node, ast.Call) for node in ast.walk(argument))
        if stream.name and stream.process is process and stream.time < before and is_a_statement and is_simple:
            if not any(isinstance(loop, ast.comprehension) for loop in enclosing_loops(call.script, call.node)):
                yield Start(partial(call.script.after, call.node), call.script.text_of(argument))


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    is_a_definition = isinstance(statement, Function | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Global)
    return is_a_definition or is_a_docstring(statement)


def _statements_up_to(script: Script, node: ast.AST) -> list[ast.stmt]:
    """Return those of its function, or of the module's main part, that do some work before it, and then its own."""
    own = script.statement_of(node)
    for outer in script.around(own):
        if isinstance(outer, Function | ast.Module) or is_the_main_part(outer):
            break
        own = outer if isinstance(outer, ast.stmt) else own
    block = script.block_of(own)
    earlier = block[: block.index(own)]
    imports = [at for at, each in enumerate(earlier) if isinstance(each, ast.Import | ast.ImportFrom)]
    return [*(each for each in earlier[max(imports, default=0) :] if not _only_defines(each)), own]


def _once_on_the_way(program: UserCode, stack: Stack) -> Iterator[tuple[UserCall, list[ast.stmt]]]:
    """Yield the calls that lead to a place, from the outermost to the first that is made in a loop."""
    for call in reversed(program.calls_in(blame.own_frames(stack) + blame.thread_frames(stack))):
        yield call, _statements_up_to(call.script, call.node)
        if enclosing_loops(call.script, call.node):
            return


def starts_before(program: UserCode, stack: Stack, process: Process, time: float) -> Iterator[Start]:
    """Yield places that run before the call chain `stack` did."""
    yield from list(_beside_the_seedings(program, process, time))[:1]
    way = list(_once_on_the_way(program, stack))
    for call, statements in way:
        seeds = ((each, seed) for each in statements for seed in named_seeds(program, call.script, each)[:1])
        if first := next(seeds, None):
            yield Start(_as_a_paragraph(call.script, first[0]), first[1])
    constant = constant_seed(program)
    for call, statements in way[:2] if constant else ():
        yield Start(_as_a_paragraph(call.script, statements[0]), str(constant))


def _as_a_paragraph(script: Script, statement: ast.stmt) -> Callable[[str], Edit]:
    """If a blank line parts the statement from one that sets something up, the new line goes with that one."""
    block = script.block_of(statement)
    earlier = block[: block.index(statement)][-1:]
    if earlier and isinstance(earlier[0], ast.Assign | ast.AnnAssign):
        return partial(script.after, earlier[0])
    return partial(script.before, statement)
