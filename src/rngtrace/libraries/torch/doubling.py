"""Run each op twice on the same memory, and record those whose outputs differ.

Copies of the inputs would lie elsewhere, and a kernel may round by its alignment. So what an op overwrites is saved,
and put back before the second call.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import KernelEvent, KernelFault
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, unlocked
from rngtrace.inside.record.stacks import LiveStack, current_stack
from rngtrace.libraries.torch import modes, sketching, tensors

_TRIES = 32  # of each op at each place
_MOST_NODES = 200_000
_REFUSAL = "does not have a deterministic implementation"
_SCRATCH = 0.5  # a further output that differs by this much was never written


def tensors_in(values: Any) -> Iterator[Any]:
    for value in values if isinstance(values, list | tuple) else [values]:
        yield from [value] if tensors.is_tensor(value) else tensors_in(value) if isinstance(value, list | tuple) else ()


def _copies(found: Sequence[Any]) -> list[Any]:
    with tensors.Unobserved():
        return [None if (values := sketching.values_of(each)) is None else values.clone() for each in found]


def _distance(one: Any, other: Any) -> float:
    """Return how far apart two copies are, as a share of their size."""
    if one is None or other is None or one.shape != other.shape or one.element_size() == 1:
        return 0.0
    one, other = (each.nan_to_num() if each.is_floating_point() else each for each in (one, other))
    if one.equal(other):
        return 0.0
    wide = "float" if one.is_mps else "double"
    one, other = getattr(one, wide)(), getattr(other, wide)()
    error = float((one - other).norm() / one.norm().maximum(other.norm()))
    return error if 0 < error < 2 else 2.0


def _put_back(written: Sequence[Any], saved: Sequence[Any], now: Sequence[Any]) -> None:
    with tensors.Unobserved():
        for tensor, before, after in zip(written, saved, now, strict=True):
            if before is not None and not before.equal(after):
                sketching.values_of(tensor).copy_(before)


class Trials:
    """Runs things twice, for their first few calls at each place."""

    def __init__(self) -> None:
        self._tries: Counter[Hashable] = Counter()
        self._recorded: set[Hashable] = set()

    def is_due(self, name: str, stack: LiveStack) -> bool:
        self._tries[name, stack] += 1
        return self._tries[name, stack] <= _TRIES and (name, stack, KernelFault.RACES) not in self._recorded

    @guarded
    def record(self, event: KernelEvent, stack: LiveStack) -> None:
        if (event.op, stack, event.fault) not in self._recorded:
            self._recorded.add((event.op, stack, event.fault))
            event.stack = recorder.stack_id(stack)
            recorder.emit(event)

    def run_twice(
        self, run: Callable[[], Any], written: Sequence[Any], outputs: Callable[[Any], Sequence[Any]]
    ) -> tuple[Any, float]:
        """Return a result, and how far it is from the other. `written` are the tensors that `run` may change."""
        saved, position = unlocked(_copies)(written), recorder.log.position
        try:
            result = run()
        except BaseException as error:
            hide_frame(error)
            raise
        if saved is None or recorder.log.position != position:  # it has drawn, and would now get other numbers
            return result, 0.0
        return result, unlocked(self._again)(run, written, saved, [*written, *outputs(result)], outputs) or 0.0

    def _again(
        self, run: Callable[[], Any], written: Sequence[Any], saved: list[Any], made: list[Any], outputs: Any
    ) -> float:
        first = _copies(made)
        pairs = zip(saved, first, strict=False)
        if any(before is None or after is None or before.shape != after.shape for before, after in pairs):
            return 0.0
        _put_back(written, saved, first[: len(written)])
        second = _copies([*written, *outputs(run())])
        with tensors.Unobserved():
            errors = [_distance(one, other) for one, other in zip(first, second, strict=False)]
        sure = max(len(written), 1)
        return max([*errors[:sure], *(error for error in errors[sure:] if error < _SCRATCH)], default=0.0)


trials = Trials()


@cache
def _could_race(op: Any) -> bool:
    """Those that work value by value can't, and those that draw would give other numbers."""
    tag, name = sys.modules["torch"].Tag, op.__name__
    if (
        not hasattr(op, "_schema")
        or not modes.computes(op)
        or name.startswith(("_foreach", "_fused", "_local", "set_"))
    ):
        return False
    draws = tag.nondeterministic_seeded in op.tags and "backward" not in name  # attention's reuses its forward's seed
    return not draws and {tag.pointwise, tag.inplace_view}.isdisjoint(op.tags)


def _written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Batch norm moves its running statistics without saying so."""
    given = {each.name: value for each, value in zip(op._schema.arguments, args, strict=False)} | kwargs
    arguments = (a for a in op._schema.arguments if (a.alias_info and a.alias_info.is_write) or "running_" in a.name)
    return list(tensors_in([given.get(each.name) for each in arguments]))


def _outputs(result: Any, args: Any, is_backward: bool) -> list[Any]:
    """Beside its first, a forward op may return scratch memory; a backward op, gradients that nobody asked for."""
    if not is_backward or not isinstance(result, tuple):
        return list(tensors_in(result))[:1]
    mask = args[-1] if args and isinstance(args[-1], list) and len(args[-1]) == len(result) else [True] * len(result)
    return list(tensors_in([each for each, is_wanted in zip(result, mask, strict=True) if is_wanted is not False]))


class OpDoubler:
    def __init__(self, torch: Any) -> None:
        self._torch, self._set_deterministic = torch, torch._C._set_deterministic_algorithms
        self._forwards: dict[int, LiveStack] = {}  # by the number of the node that each has left for the backward pass

    @guarded
    def _place(self) -> tuple[LiveStack, str | None]:
        """Return the stack to blame, and the name of the backward pass's node if this is in one."""
        core = self._torch._C
        node = core._current_autograd_node()
        if node and not core.is_grad_enabled():
            return self._forwards.get(node._sequence_nr()) or current_stack(), plain(node.name())
        if len(self._forwards) > _MOST_NODES:
            self._forwards.clear()
        stack = current_stack()
        self._forwards.setdefault(core._autograd._get_sequence_nr() - 1, stack)
        return stack, None

    def _despite_a_refusal(self, run: Callable[[], Any], event: KernelEvent, stack: LiveStack) -> Any:
        """Where the program was made to ask for deterministic kernels and there is none, note that and go on."""
        try:
            return run()
        except RuntimeError as error:
            if _REFUSAL not in str(error) or not recorder.pins.sources.switches:
                hide_frame(error)
                raise
        trials.record(event.but(fault=KernelFault.IS_REFUSED), stack)
        self._set_deterministic(False)
        try:
            return run()
        finally:
            self._set_deterministic(True)

    def __call__(self, op: Any, types: Any, args: Any, kwargs: dict[str, Any], run: Callable[[], Any]) -> Any:
        is_ours = recorder.lock.is_held() or not modes.has_real_values(self._torch)
        place = None if is_ours else self._place()
        subject = next(tensors_in(args), None)
        try:
            if not place or types or subject is None or not _could_race(op):
                return run()
            (stack, node), name = place, plain(str(op).removesuffix(".default"))
            event = KernelEvent(op=name, stack=0, fault=KernelFault.RACES, device=subject.device.type, node=node)
            if "convolution" in name and self.is_timed(subject):
                trials.record(event.but(fault=KernelFault.IS_TIMED), stack)

            def once() -> Any:
                return self._despite_a_refusal(run, event, stack)

            if not trials.is_due(name, stack):
                return once()
            written = _written_by(op, args, kwargs)
            result, error = trials.run_twice(once, written, lambda result: _outputs(result, args, bool(node)))
        except BaseException as raised:
            hide_frame(raised)
            raise
        if error:
            trials.record(event.but(error=error), stack)
        return result

    def is_timed(self, subject: Any) -> bool:
        """In benchmark mode cuDNN chooses once in each process, so two calls in one run agree."""
        return bool(subject.is_cuda and self._torch._C._get_cudnn_benchmark())
