"""Read tensors, models, optimizers and schedules, and run none of the hooks that the program has put on them."""

import sys
from collections.abc import Iterator
from typing import Any

from rngtrace.format.notes import MODE
from rngtrace.libraries.reading import HowToRead, Leaf, Parts, Unread
from rngtrace.libraries.torch import sketching, tensors


def waits_for_others() -> bool:
    """Return whether a `state_dict` may be a collective, which would hang if only this rank called it."""
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _tensor(tensor: Any, how: HowToRead) -> Leaf:
    reading = tensors.read(
        tensor, may_sync=how.may_wait, shown=how.shown, with_shape=how.for_probe, sampled=how.sampled
    )
    data, digest = reading.shape.encode() + reading.digest.digest(), reading.digest.intdigest()
    sketch = sketching.of_any(tensor) if how.sketches else None
    if reading.is_one_value:
        return Leaf(data, repr(reading.first[0]), None, digest, sketch=sketch)
    return Leaf(data, f"tensor{reading.shape}", reading.first, digest, length=reading.length, sketch=sketch)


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


def _state_of_a_model(model: Any) -> Iterator[tuple[str, Any]]:
    layers = list(sys.modules["torch"].nn.Module.named_modules(model))
    training = sum(layer.training for _, layer in layers)
    mode = "train" if training == len(layers) else "eval" if not training else "partly eval"
    yield MODE, Leaf(bytes(layer.training for _, layer in layers), mode)
    parameters = tensors.parameters_of(model)
    with tensors.Unobserved():
        trainable = [(f"requires_grad of {name}", parameter.requires_grad) for name, parameter in parameters]
    yield from trainable
    yield from ((f"parameter {name}", parameter) for name, parameter in parameters)
    for prefix, layer in layers:
        for name, buffer in layer._buffers.items():
            noun = "non-persistent buffer" if name in layer._non_persistent_buffers_set else "buffer"
            yield f"{noun} {f'{prefix}.{name}'.lstrip('.')}", buffer
        numbers = ((name, each) for name, each in vars(layer).items() if type(each) in (int, float) and name[0] != "_")
        yield from ((f"attribute {prefix}.{name}", each) for name, each in numbers if prefix)


def _state_of_an_optimizer(optimizer: Any) -> Iterator[tuple[str, Any]]:
    by_name: dict[str, list[Any]] = {}
    for group in optimizer.param_groups:
        states = (optimizer.state.get(parameter, {}) for parameter in group["params"])
        for name, value in (item for each in (group, *states) for item in each.items()):
            if name not in ("params", "initial_lr", "param_names"):
                by_name.setdefault(str(name), []).append(value)
    yield from by_name.items()


def state_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield by name what a checkpoint should hold of an object that the profile lists. A list counts as one part."""
    if tensors.is_a(value, "torch.nn", "Module"):
        yield from _state_of_a_model(value)
    elif tensors.is_a(value, "torch.optim", "Optimizer"):
        yield from _state_of_an_optimizer(value)
    else:  # a gradient scaler, which makes its tensors only when it is first used
        yield from (
            (name.lstrip("_"), each) for name, each in sys.modules["torch"].amp.GradScaler.state_dict(value).items()
        )
