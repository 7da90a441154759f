"""Put a stable digest in the place of `hash()`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.format.events import SourceKind
from rngtrace.mending.imports import code
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal
from rngtrace.mending.scopes import binding_of
from rngtrace.mending.script import Edit, Script
from rngtrace.rules._rule import Cause
from rngtrace.usercode.syntax import name_of

_SHORT = "`zlib.crc32`({}.encode())"
_LONG = "int(`hashlib.sha256`({}.encode()).hexdigest()[:15], 16)"  # as a key, 32 bits would soon collide


def _is_text(script: Script, node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        annotation = getattr(binding_of(script, node.id, node), "annotation", None)
        return bool(annotation) and name_of(annotation) == "str"  # type: ignore[arg-type]
    is_a_literal = isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
    return is_a_literal or (isinstance(node, ast.Call) and name_of(node) in ("str", "repr", "join", "format"))


def _stable(script: Script, name: ast.Name, is_for_a_seed: bool) -> Edit:
    call = script.parent(name)
    is_reduced = any(isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mod) for each in script.around(name))
    template = _SHORT if is_for_a_seed or is_reduced else _LONG
    if not (isinstance(call, ast.Call) and call.func is name and call.args):
        function = f"lambda value: {code(template, 'str(value)')}"
        return script.replace(name, function if isinstance(call, ast.Call | ast.keyword) else f"({function})")
    text = script.text_of(call.args[0])
    return script.replace(call, code(template, text if _is_text(script, call.args[0]) else f"str({text})"))


def propose(task: Task[Cause]) -> Iterator[Proposal]:
    edits = []
    for frame in (source.place.site for source in task.cause.sources if source.kind is SourceKind.HASH):
        script, nodes = task.program.script_of(frame), task.program.nodes_at(frame)
        for name in (node for node in nodes if isinstance(node, ast.Name) and node.id == "hash"):
            assert script
            edits.append(_stable(script, name, is_for_a_seed=bool(task.cause.streams)))
    if edits:
        yield edits


MENDERS = [Mender(Cause, propose)]
