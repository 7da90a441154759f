"""Set the switches with which a run has shown a racing kernel to repeat."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from rngtrace.format.events import KernelFault
from rngtrace.format.pins import Switch
from rngtrace.libraries.known import DETERMINISTIC, KERNEL_SWITCHES
from rngtrace.mending.imports import code, first_name_in, whole_name
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.program import Proposal, UserCode
from rngtrace.mending.script import Edit
from rngtrace.mending.starts import starts_before
from rngtrace.model.sources import Cure, Kernels, Source
from rngtrace.rules._rule import Cause


def _switches(source: Source, kernels: Kernels) -> Iterator[str]:
    switches = KERNEL_SWITCHES[0]
    if source.switch is Switch.THREADS:
        yield switches.one_thread
        return
    if any(each.op.facts.fault is KernelFault.IS_TIMED for each in kernels.ops):
        yield switches.untimed
    racing = [each for each in kernels.ops if each.op.facts.fault is not KernelFault.IS_TIMED]
    if racing and all(each.cure is Cure.CURED for each in racing):
        if any(each.op.facts.device != "cpu" for each in racing):
            yield from (f'`os.environ.setdefault`("{name}", "{value}")' for name, value in DETERMINISTIC.items())
        yield switches.lenient if kernels.also_refused else switches.deterministic


def _in_place(program: UserCode, switch: str) -> list[Edit]:
    """Return edits to the lines that set it otherwise."""
    edits = []
    for script in program.scripts.values():
        for node in (each for each in script.nodes if isinstance(each, ast.Expr | ast.Assign)):
            subject = node.targets[0] if isinstance(node, ast.Assign) else getattr(node.value, "func", None)
            if subject and whole_name(script, subject) == first_name_in(switch) and "environ" not in switch:
                edits.append(script.replace(node, code(switch)))
    return edits


def propose(task: Task[Cause]) -> Iterator[Proposal]:
    program = task.program
    for source in (each for each in task.cause.sources if each.kernels):
        assert source.kernels
        edits = {switch: _in_place(program, switch) for switch in _switches(source, source.kernels)}
        changed = [edit for each in edits.values() for edit in each]
        if not (added := "\n".join(code(switch) for switch in edits if not edits[switch])):
            yield changed
            continue
        name = source.process.name if source.process else None
        process = program.trace.by_name.get(name or "", program.trace.processes[0])
        for start in starts_before(program, source.place.stack, process, float("inf")):
            yield [*changed, start.put(added)]


MENDERS = [Mender(Cause, propose)]
