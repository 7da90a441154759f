"""Read from the source what a line does with `os.getpid()`.

Another run's pid belongs to a dead process or a stranger, and a pid can reach the system in too many ways to translate
it back: a path in /proc, a shell command, a C library, a pid file. So a line is handed one only if its source shows
that the pid is a mere number there. Whatever is not known to be harmless gets the real one.
"""

from __future__ import annotations

from collections.abc import Iterator

from rngtrace.isolation.stdlib import ast
from rngtrace.usercode.syntax import name_of, nodes_of

_SEEDS = {"seed", "manual_seed", "manual_seed_all", "seed_everything", "set_seed", "random_state"}
_GENERATORS = {"Random", "RandomState", "default_rng", "SeedSequence", "PRNGKey"}
_CONVERSIONS = {"int", "float", "str", "repr", "abs", "hash"}
_READS_VARIABLES = {"locals", "globals", "vars", "eval", "exec"}
_CARRIERS = (ast.Tuple, ast.List, ast.JoinedStr, ast.FormattedValue)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _scrambles(operation: ast.BinOp, operand: ast.AST) -> bool:
    """Whether the result is no longer a pid. A sum may still be one."""
    other = operation.right if operand is operation.left else operation.left
    number = other.value if isinstance(other, ast.Constant) and type(other.value) in (int, float) else None
    if isinstance(operation.op, ast.Mod):  # a large modulus leaves the pid as it is
        return number is not None and number <= 10_000  # type: ignore[operator]
    return number not in (None, 0, 1) and isinstance(operation.op, ast.Mult | ast.Div | ast.FloorDiv | ast.LShift)


class _Uses:
    """Follows a value through the statements of one file."""

    def __init__(self, nodes: list[ast.AST], is_main: bool, may_print: bool) -> None:
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._is_main, self._may_print = is_main, may_print
        self._followed: set[tuple[ast.AST, bool]] = set()

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _variable_is_harmless(self, target: ast.AST, is_number: bool) -> bool:
        scope = next(node for node in self._around(target) if isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Module)))
        is_the_scripts = self._is_main and isinstance(scope, ast.Module)
        if not isinstance(target, ast.Name) or not (isinstance(scope, _FUNCTIONS) or is_the_scripts):
            return False
        for node in ast.walk(scope):
            is_shared = isinstance(node, ast.Global | ast.Nonlocal) and target.id in node.names
            is_read = isinstance(node, ast.Name) and node.id == target.id and isinstance(node.ctx, ast.Load)
            if is_shared or name_of(node) in _READS_VARIABLES or (is_read and not self.is_harmless(node, is_number)):
                return False
        return True

    def _argument_is_harmless(self, call: ast.Call, is_number: bool) -> bool:
        name = name_of(call)
        if name in _CONVERSIONS:
            return self.is_harmless(call, is_number and name not in ("str", "repr"))
        if isinstance(call.func, ast.Name) and name == "print":
            return self._may_print and all(keyword.arg in ("end", "sep", "flush") for keyword in call.keywords)
        return name in _SEEDS or name in _GENERATORS

    def is_harmless(self, node: ast.AST, is_number: bool = True) -> bool:
        """Whether this expression can't give anyone the pid. If it is no number, it is text or a list that holds it."""
        if (node, is_number) in self._followed:  # as in `seed = seed + 1`
            return True
        self._followed.add((node, is_number))
        user = self._parents[node]
        if isinstance(user, ast.BinOp):
            is_number = is_number and not (isinstance(user.op, ast.Mod) and node is user.right)
            return (is_number and _scrambles(user, node)) or self.is_harmless(user, is_number)
        if isinstance(user, ast.Assign):
            return all(self._variable_is_harmless(target, is_number) for target in user.targets)
        if isinstance(user, ast.AnnAssign | ast.AugAssign):
            return self._variable_is_harmless(user.target, False)
        if isinstance(user, ast.keyword):
            return user.arg in _SEEDS
        if isinstance(user, ast.Call):
            return self._argument_is_harmless(user, is_number)
        return isinstance(user, _CARRIERS) and self.is_harmless(user, False)


def uses_pid_as_a_number(source: str, line: int, is_main: bool, may_print: bool) -> bool:
    """Return whether each `getpid()` on this line only goes into arithmetic, a seed or, if it `may_print`, a print.

    `is_main` says that the file is the script, whose variables no other module imports.
    """
    nodes = nodes_of(source)
    calls = [node for node in nodes if isinstance(node, ast.Call) and name_of(node) == "getpid"]
    calls = [call for call in calls if call.lineno <= line <= (call.end_lineno or call.lineno)]
    return bool(calls) and all(map(_Uses(nodes, is_main, may_print).is_harmless, calls))
