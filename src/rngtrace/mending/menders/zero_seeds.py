"""`if seed:` and `seed or ...` take a seed of 0 for none."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import last_name, names_a_seed, setting_the_seed
from rngtrace.mending.program import Proposal
from rngtrace.mending.script import Edit, Script
from rngtrace.rules._rule import Cause
from rngtrace.rules.unseeded import FromEntropy, NeverSeeded
from rngtrace.rules.unstable_seed import UnstableSeed


def _is_a_seed(node: ast.AST) -> bool:
    return names_a_seed(last_name(node))


def tests_for_none(script: Script, nodes: Iterable[ast.AST]) -> Iterator[Edit]:
    for node in nodes:
        if isinstance(node, ast.If | ast.IfExp):
            test = node.test
            if _is_a_seed(test):
                yield script.replace(test, f"{script.text_of(test)} is not None")
            elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not) and _is_a_seed(test.operand):
                yield script.replace(test, f"{script.text_of(test.operand)} is None")
        elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) and len(node.values) == 2:
            seed, otherwise = map(script.text_of, node.values)
            if _is_a_seed(node.values[0]) and isinstance(script.parent(node), ast.Assign | ast.Call | ast.keyword):
                yield script.replace(node, f"{otherwise} if {seed} is None else {seed}")


def propose(task: Task[Cause]) -> Iterator[Proposal]:
    if not setting_the_seed(task.program):
        yield from ([edit] for script in task.program.scripts.values() for edit in tests_for_none(script, script.nodes))


MENDERS = [Mender(NeverSeeded | FromEntropy | UnstableSeed, propose, rank=10)]
