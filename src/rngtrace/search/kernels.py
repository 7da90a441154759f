"""Find all the kernels that don't repeat in one run, which calls each op twice on the same inputs.

A second such run, with the library's switch for deterministic kernels on, shows for each op whether that cures it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from rngtrace.format.events import KernelFault, SourceKind
from rngtrace.format.pins import Switch
from rngtrace.libraries.known import RACING_SETTINGS
from rngtrace.model import blame
from rngtrace.model.numerics import UnsteadyOp
from rngtrace.model.sources import Cure, Kernels, Source, UnsteadyKernel
from rngtrace.model.trace import Trace
from rngtrace.numerics.sizes import size_of
from rngtrace.rules.result_differs import in_the_draws
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Condition, Plan
from rngtrace.search.candidates import HASH_SEED
from rngtrace.search.experiments import WATCHING_SLOWDOWN, Setup


def may_race(trace: Trace) -> bool:
    values = (trace.settings.get(name, False) for name in RACING_SETTINGS)
    return any(value is True or (isinstance(value, int) and value > 1) for value in values)


def could_explain(setup: Setup) -> bool:
    """Return whether the runs part as a race would part them: in a result, and by little at first."""
    if not may_race(setup.runs[0]) or in_the_draws(setup.seen.causes) or not setup.seen.differences:
        return False
    return size_of(setup.runs, setup.seen.differences).starts_as_rounding is not False


def plan_for(setup: Setup, purpose: str, far_enough: Condition | None) -> Plan:
    """The hash seed is free, so that the run also shows which orders can vary."""
    plan = setup.plan(purpose, [HASH_SEED])
    hold = plan.hold | Hold(tracer={"doubles_ops": True})
    return plan._replace(hold=hold, stop=setup.when_to_stop(far_enough, WATCHING_SLOWDOWN))


def _key(op: UnsteadyOp) -> Hashable:
    return op.facts.op, op.facts.node, *(frame.file_line for frame in op.stack if not blame.is_machinery(frame))


def unsteady_in(trace: Trace) -> list[UnsteadyOp]:
    """Return each op at each place once, with its gravest fault, however many processes have it."""
    ops = (op for process in trace.processes for op in process.numerics.kernels)
    faults = [KernelFault.IS_TIMED, KernelFault.RACES, KernelFault.IS_REFUSED]
    return list({_key(op): op for op in sorted(ops, key=lambda op: faults.index(op.facts.fault))}.values())


def any_races(ops: Sequence[UnsteadyOp]) -> bool:
    return any(op.facts.fault is KernelFault.RACES for op in ops)


def sources_for(ops: Sequence[UnsteadyOp], left: Sequence[UnsteadyOp] | None) -> list[Source]:
    """Return one for each line of the user's. `left` are the ops that are still unsteady with the switch on."""
    cures = {_key(op): Cure.REFUSED if op.facts.fault is KernelFault.IS_REFUSED else Cure.NONE for op in left or ()}
    known = set(map(_key, ops))
    # Some race only now and then, and so have shown only in the second run.
    ops = [*ops, *(op for op in left or () if _key(op) not in known and op.facts.fault is KernelFault.RACES)]
    refused = [op for op in left or () if _key(op) not in known and op.facts.fault is KernelFault.IS_REFUSED]
    by_line: dict[Hashable, list[UnsteadyKernel]] = defaultdict(list)
    for op in ops:
        site, cure = blame.acting(op.stack).site, Cure.NOT_TRIED if left is None else cures.get(_key(op), Cure.CURED)
        by_line[site and site.file_line].append(UnsteadyKernel(op, cure))
    return [
        Source(SourceKind.KERNELS, blame.acting(found[0].op.stack), kernels=Kernels(found, refused))
        for found in by_line.values()
    ]


def switch_for(sources: Sequence[Source], left: Sequence[UnsteadyOp]) -> Switch | None:
    """Return the switch that cures them all, if there is one."""
    if any(each.cure is not Cure.CURED for source in sources if source.kernels for each in source.kernels.ops):
        return None
    return Switch.KERNELS if left else Switch.STRICT_KERNELS


def _step_time(trace: Trace) -> float | None:
    """Return the middle one of the recorded stretches. The first steps also compile and allocate."""
    for process in trace.processes:
        events = [event for event in trace.sketches_of(process) if event.result is None and not event.is_last]
        pairs = pairwise(events[1:])
        if times := sorted((later.time - each.time) / (later.step - each.step) for each, later in pairs):
            return times[len(times) // 2]
    return None


def with_its_cost(source: Source, setup: Setup) -> Source:
    if not (source.kernels and source.switch):
        return source
    before, after = _step_time(setup.runs[1]), _step_time(setup.reference)
    return source._replace(kernels=source.kernels._replace(step_times=(before, after))) if before and after else source
