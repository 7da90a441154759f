"""How to word the kernels that don't repeat, and what to do about them."""

from __future__ import annotations

from collections.abc import Iterator

from rngtrace.format.events import KernelFault
from rngtrace.format.frames import Location
from rngtrace.libraries.known import DETERMINISTIC_HELP, KERNEL_REMEDIES, LENIENT_KERNELS_HELP, TIMED_KERNELS_HELP
from rngtrace.model import blame
from rngtrace.model.numerics import UnsteadyOp
from rngtrace.model.sources import Cure, Kernels
from rngtrace.numerics.sizes import share
from rngtrace.report.findings import Detail
from rngtrace.words import listing

_CURES = {
    Cure.NOT_TRIED: "",
    Cure.CURED: "; deterministic kernels cure it",
    Cure.REFUSED: "; it has no deterministic kernel",
    Cure.NONE: "; asking for deterministic kernels does not cure it",
}


def _name(op: UnsteadyOp) -> str:
    return f"{op.facts.op}, in the backward pass," if op.facts.node else op.facts.op


def label_for(kernels: Kernels) -> str:
    op = kernels.ops[0].op
    if op.facts.fault is KernelFault.IS_TIMED:
        return f"{_name(op)} uses whichever algorithm was the fastest in this run"
    return f"{_name(op)} gave other outputs from the same inputs"


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def details_of(kernels: Kernels, shown: Location | None) -> Iterator[Detail]:
    rows = {}
    for op, cure in kernels.ops:
        location, facts = blame.acting(op.stack).location, op.facts
        what = f"two calls differ by {share(facts.error)}" if facts.error else "its algorithm is chosen by timing"
        text = f"{facts.op}{f' in {facts.node}' if facts.node else ''} on {facts.device}: {what}{_CURES[cure]}"
        rows[facts.op, location, cure] = Detail("op", None if location == shown else location, text)
    yield from rows.values()
    for op in kernels.also_refused:
        yield Detail("would raise", blame.acting(op.stack).location, f"{op.facts.op} has no deterministic kernel")
    if kernels.step_times:
        before, after = kernels.step_times
        yield Detail("cost", None, f"a step took {_duration(after)} with the fix, and {_duration(before)} without")


def help_for(kernels: Kernels, one_thread: str | None) -> str:
    """`one_thread` is the help to give if the program has repeated on one."""
    uncured = [each.op.facts.op for each in kernels.ops if each.cure in (Cure.REFUSED, Cure.NONE)]
    parts = [DETERMINISTIC_HELP] if len(uncured) < len(kernels.ops) else []
    if any(each.op.facts.fault is KernelFault.IS_TIMED or "convolution" in each.op.facts.op for each in kernels.ops):
        parts.append(TIMED_KERNELS_HELP)
    if parts and kernels.also_refused:
        parts.append(LENIENT_KERNELS_HELP)
    if uncured:
        remedies = [remedy for part, remedy in KERNEL_REMEDIES.items() if any(part in name for name in uncured)]
        instead = one_thread or "; ".join(remedies) or "compute it with other ops, or on the CPU with one thread"
        parts.append(f"no switch for deterministic kernels cures {listing(uncured)}: {instead}")
    return "; ".join(parts)
