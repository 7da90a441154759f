"""Tell `inside/record/moments.py` of the moments in a torch program's training."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from rngtrace.format.notes import Note, Occasion
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record import moments
from rngtrace.inside.record.recorder import guarded
from rngtrace.inside.record.snapshots import part_for
from rngtrace.libraries.torch import batches, forward, graphs, replicas, tensors
from rngtrace.libraries.torch.optimizers import has_a_closure


def _holds(outer: Any, inner: Any) -> bool:
    return any(each is inner for _, each in sys.modules["torch"].nn.Module.named_modules(outer))


def _on_forward(module: Any, arguments: list[Any], trains: bool) -> None:
    def is_at_work(value: Any) -> bool:
        return tensors.is_a(value, "torch.nn", "Module") and (_holds(value, module) or _holds(module, value))

    def batch() -> int:
        return hash(tuple(part.digest for part in map(part_for, batches.tensors_in(arguments)) if part)) >> 12

    if trains:
        moments.reach(Occasion.MODEL, is_at_work, batch)


def _with_a_gradient(optimizer: Any) -> int:
    return sum(tensors.gradient_of(parameter) is not None for parameter in replicas.parameters_of(optimizer))


def _around_a_step(is_before: bool, optimizer: Any, args: Any, kwargs: Any) -> None:
    if has_a_closure(args, kwargs) != is_before and not graphs.is_being_compiled():
        moments.reach(Occasion.OPTIMIZER, lambda value: value is optimizer, partial(_with_a_gradient, optimizer))


@guarded
def _on_batch(batch: Any, iterator: Any) -> None:
    if sys.modules["torch"].is_grad_enabled():
        moments.note_batch(iterator._num_yielded + 1)


def watch(torch: Any, optimizers: Any, patches: Patches) -> None:
    forward.listen(torch, patches, _on_forward)
    batches.after_each_batch(patches, _on_batch)
    patches.on_undo(optimizers.register_optimizer_step_pre_hook(partial(_around_a_step, True)).remove)
    patches.on_undo(optimizers.register_optimizer_step_post_hook(partial(_around_a_step, False)).remove)
    patches.wrap(torch.serialization, "_save", observe(lambda *_: moments.note_counts(Note.COUNTS_AT_A_SAVE)))
