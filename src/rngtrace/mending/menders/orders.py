"""Put a set or a directory's listing in a fixed order, where that order is used."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from rngtrace.format.events import SourceKind
from rngtrace.format.frames import Frame
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal, UserCode
from rngtrace.mending.script import Edit, Script
from rngtrace.model.sources import Source
from rngtrace.rules._rule import Cause
from rngtrace.usercode.syntax import name_of

_MAKE_SETS = {"set", "frozenset", "union", "difference", "intersection", "symmetric_difference"}
_KEEP_ORDER = {
    "list",
    "tuple",
    "enumerate",
    "zip",
    "iter",
    "join",
    "map",
    "filter",
    "extend",
    "sum",
    "min",
    "max",
    "fromkeys",
}
_IGNORE_ORDER = {*_MAKE_SETS, "sorted", "len", "isinstance", "any", "all", "update"}
_LISTINGS = {"listdir", "glob", "iglob", "rglob", "iterdir", "scandir", "walk"}


def _is_a_set(program: UserCode, script: Script, node: ast.AST, steps: int = 4) -> bool:
    """Return whether the text shows it."""
    if isinstance(node, ast.BinOp):
        is_a_set_operation = isinstance(node.op, ast.BitOr | ast.BitAnd | ast.BitXor | ast.Sub)
        sides = (_is_a_set(program, script, side, steps) or name_of(side) == "keys" for side in (node.left, node.right))
        return is_a_set_operation and any(sides)
    if isinstance(node, ast.Name | ast.Attribute) and steps and (made := program.where_made(script, node, ())):
        return _is_a_set(program, made.script, made.statement.value, steps - 1)
    return isinstance(node, ast.Set | ast.SetComp) or (isinstance(node, ast.Call) and name_of(node) in _MAKE_SETS)


def _is_gone_through(script: Script, node: ast.expr) -> bool:
    outer = script.parent(node)
    if isinstance(outer, ast.For | ast.comprehension):
        return outer.iter is node
    if isinstance(outer, ast.Assign):
        return outer.value is node and isinstance(outer.targets[0], ast.Tuple | ast.List)
    is_an_argument = isinstance(outer, ast.Call) and node in outer.args and name_of(outer) in _KEEP_ORDER
    return is_an_argument or isinstance(outer, ast.Starred | ast.YieldFrom)


def _is_handed_on(script: Script, node: ast.expr) -> bool:
    outer = script.parent(node)
    is_an_argument = isinstance(outer, ast.Call) and node in outer.args and name_of(outer) not in _IGNORE_ORDER
    return is_an_argument or isinstance(outer, ast.keyword)


def _may_be_a_set(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return name_of(node) not in {*_KEEP_ORDER, "range", "sorted", "items", "values", "keys", "split"}
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.BinOp | ast.Set | ast.SetComp)


def _sets_at(program: UserCode, frame: Frame | None) -> list[tuple[Script, ast.expr]]:
    """Return what may be the set whose order a line uses, the likeliest first."""
    if not (script := program.script_of(frame)):
        return []
    scores = {}
    for node in filter(_may_be_a_set, program.nodes_at(frame)):
        is_a_set, is_gone_through = _is_a_set(program, script, node), _is_gone_through(script, node)
        if is_gone_through or (is_a_set and _is_handed_on(script, node)):
            scores[node] = is_a_set, is_gone_through
    return [(script, node) for node in sorted(scores, key=scores.__getitem__, reverse=True)]


def _sorted(script: Script, node: ast.expr, key: str = "") -> Edit:
    outer = script.parent(node)
    is_made_a_list = isinstance(outer, ast.Call) and ast.unparse(outer.func) == "list"
    return script.replace(outer if is_made_a_list else node, f"sorted({script.text_of(node)}{key and f', key={key}'})")


def _in_first_order(script: Script, node: ast.expr) -> Iterator[Proposal]:
    """For items that can't be sorted."""
    if isinstance(node, ast.Call) and name_of(node) in ("set", "frozenset") and node.args:
        yield [script.replace(node.func, "dict.fromkeys")]
    elif isinstance(node, ast.SetComp):
        yield [script.replace(node, f"dict.fromkeys({script.text_of(node)[1:-1]})")]
    elif isinstance(node, ast.Set):
        yield [script.replace(node, f"[{script.text_of(node)[1:-1]}]")]


def _for_a_set(program: UserCode, source: Source) -> Iterator[Proposal]:
    found = _sets_at(program, source.place.site)
    # Other lines may count on getting the set in the same order as this one.
    others = [each for at in source.also for each in _sets_at(program, Frame(*at, user=True))[:1]]
    for script, node in found[:2]:
        yield [_sorted(script, node)]
        if others:
            yield [_sorted(script, node), *(_sorted(*other) for other in others)]
        yield from _in_first_order(script, node)
    if found[1:]:
        yield [_sorted(*each) for each in found if _is_a_set(program, *each)]
    yield from ([_sorted(*each, key="repr")] for each in found[:1])


def _for_a_walk(script: Script, call: ast.Call) -> Sequence[Edit]:
    loop = script.parent(call)
    if not (isinstance(loop, ast.For) and isinstance(loop.target, ast.Tuple) and len(loop.target.elts) == 3):
        return []
    _, folders, files = map(script.text_of, loop.target.elts)
    lines = "\n".join(f"{name}.sort()" for name in (folders, files) if name != "_")
    edits = [script.before(loop.body[0], lines)] if lines else []
    return [*edits, _sorted(script, call)] if folders == "_" else edits


def _for_a_listing(program: UserCode, source: Source) -> Iterator[Proposal]:
    script = program.script_of(source.place.site)
    for call in program.nodes_at(source.place.site):
        if script and isinstance(call, ast.Call) and (name := name_of(call)) in _LISTINGS:
            key = "lambda entry: entry.name" if name == "scandir" else ""
            yield _for_a_walk(script, call) if name == "walk" else [_sorted(script, call, key)]
    # A listing that is made lazily is read where it is gone through.
    yield from ([_sorted(*each)] for each in _sets_at(program, source.place.site)[:1])


def propose(task: Task[Cause]) -> Iterator[Proposal]:
    ways = {SourceKind.SET_ORDER: _for_a_set, SourceKind.DIRECTORY_ORDER: _for_a_listing}
    of_each = [list(ways[each.kind](task.program, each)) for each in task.cause.sources if each.kind in ways]
    for number in range(max(map(len, of_each), default=0)):
        yield [edit for proposals in of_each for proposal in proposals[: number + 1][-1:] for edit in proposal]


MENDERS = [Mender(Cause, propose)]
