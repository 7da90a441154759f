"""What the names mean at one place in a script, and which loops are around it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from rngtrace.mending.script import Script
from rngtrace.usercode.syntax import Function

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = ast.Module | Function | ast.Lambda | Comprehension
AnyLoop = ast.For | ast.While | ast.comprehension


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Scope | ast.ClassDef):
            yield from _own_nodes(child)


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else node.name if isinstance(node, Function | ast.ClassDef) else None


@lru_cache(256)
def bindings_in(scope: ast.AST) -> dict[str, list[ast.AST]]:
    """Return, for each of a scope's own names, the nodes that bind it."""
    nodes = list(_own_nodes(scope))
    declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    found: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if (name := _name_bound_by(node)) and name not in declared:
            found.setdefault(name, []).append(node)
    return found


def scopes_around(script: Script, node: ast.AST) -> list[ast.AST]:
    """The innermost is the first."""
    return [each for each in script.around(node) if isinstance(each, Scope)]


def home_of(script: Script, name: str, node: ast.AST) -> ast.AST | None:
    """Return the scope in which a name is looked up from there."""
    return next((scope for scope in scopes_around(script, node) if name in bindings_in(scope)), None)


def binding_of(script: Script, name: str, node: ast.AST) -> ast.AST | None:
    """Return what has last bound a name by the time that `node` runs, as far as the text shows."""
    if not (home := home_of(script, name, node)):
        return None
    bindings, function = bindings_in(home)[name], script.function_around(node)
    if isinstance(home, Comprehension | ast.Lambda) or (function and function is not home):
        return bindings[-1]
    statement = script.statement_of(node)
    earlier = (each for each in bindings if script.start(each) < script.start(statement))
    return max(earlier, key=script.start, default=None)


def names_in(expression: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}


def is_the_main_part(node: ast.AST) -> bool:
    """Return whether it is the `if __name__ == "__main__":` of a script."""
    return isinstance(node, ast.If) and "__name__" in names_in(node.test)


def class_around(script: Script, node: ast.AST) -> ast.ClassDef | None:
    return next((each for each in script.around(node) if isinstance(each, ast.ClassDef)), None)


def enclosing_loops(script: Script, node: ast.AST) -> list[AnyLoop]:
    """Return those of its own function that run it again and again, the outermost first."""
    loops: list[AnyLoop] = []
    for inner, outer in zip((node, *script.around(node)), script.around(node), strict=False):
        if isinstance(outer, Function):
            break
        if isinstance(outer, ast.While) or (isinstance(outer, ast.For) and inner in outer.body):
            loops.append(outer)
        elif isinstance(outer, Comprehension) and not isinstance(inner, ast.comprehension):
            loops += reversed(outer.generators)
    return loops[::-1]


def counter_of(loop: AnyLoop) -> ast.Name | None:
    """Return the variable that numbers a loop's rounds."""
    if isinstance(loop, ast.While):
        return None
    called = {ast.unparse(node.func) for node in ast.walk(loop.iter) if isinstance(node, ast.Call)}
    if isinstance(loop.target, ast.Tuple) and "enumerate" in called:
        return loop.target.elts[0] if isinstance(loop.target.elts[0], ast.Name) else None
    return loop.target if isinstance(loop.target, ast.Name) and any(name.endswith("range") for name in called) else None


def unused_name(script: Script, *wishes: str) -> str:
    used = {_name_bound_by(node) for node in script.nodes} | {node.id for node in script.all(ast.Name)}
    return next(name for name in (*wishes, *(wishes[0] + "_" * n for n in range(1, len(used) + 2))) if name not in used)


def parameters_of(function: Function | ast.Lambda) -> list[str]:
    """Return those that can be given by position, less `self`."""
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args) if each.arg not in ("self", "cls")]
