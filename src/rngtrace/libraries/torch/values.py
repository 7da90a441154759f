"""Read tensors, models, optimizers and schedules, and run none of the hooks that the program has put on them."""

import sys
from typing import Any

from rngtrace.libraries.reading import HowToRead, Leaf, Parts, Unread
from rngtrace.libraries.torch import tensors


def waits_for_others() -> bool:
    """Return whether a `state_dict` may be a collective, which would hang if only this rank called it."""
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _tensor(tensor: Any, how: HowToRead) -> Leaf:
    reading = tensors.read(
        tensor, may_sync=how.may_wait, shown=how.shown, with_shape=how.for_probe, sampled=how.sampled
    )
    data, digest = reading.shape.encode() + reading.digest.digest(), reading.digest.intdigest()
    if reading.is_one_value:
        return Leaf(data, repr(reading.first[0]), None, digest)
    return Leaf(data, f"tensor{reading.shape}", reading.first, digest, length=reading.length)


def read(value: Any, how: HowToRead) -> Any:
    if tensors.is_tensor(value):
        return _tensor(value, how)
    if tensors.is_a(value, "torch.nn", "Module"):
        return Parts(tensors.state_of(value))
    if tensors.is_a(value, "torch.optim", "Optimizer"):
        groups = value.param_groups
        state = [value.state.get(parameter) for group in groups for parameter in group["params"]]
        return Parts(state=state, param_groups=[Parts(group, params=None) for group in groups])
    if tensors.is_a(value, "torch.optim.lr_scheduler", "LRScheduler"):
        return Parts({name: item for name, item in vars(value).items() if name != "optimizer" and not callable(item)})
    if tensors.is_a(value, "torch.utils.data", "DataLoader"):  # a stateful one starts its workers to give its state
        return Unread.UNKNOWN
    return value
