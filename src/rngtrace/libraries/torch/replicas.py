"""Record what a rank's optimizers step, parameter by parameter, so that it can be held against the other ranks'."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh32_intdigest

from rngtrace.format.codec import pack, plain
from rngtrace.format.events import OptimizerEvent, Parameter, StepEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.results import can_record_here
from rngtrace.inside.record.stacks import current_stack
from rngtrace.inside.record.walker import opened, rough_digest
from rngtrace.libraries.reading import HowToRead, Leaf
from rngtrace.libraries.torch import digesting, graphs, groups, tensors
from rngtrace.libraries.torch.names import UsersName, names_in_reach

_EVERY_STEP = 128  # after so many steps, ever fewer are recorded. Replicas that have parted stay apart
_WITH_GRADIENTS = 16
_MOST_OPTIMIZERS = 32  # a program may make one for each batch


class _Stepper:
    def __init__(self, name: str) -> None:
        self.name, self.steps, self.next_recorded = name, 0, 1
        self.id, self.parameters = 0, list[int]()  # the ids of those that it was last declared with
        self.step: StepEvent | None = None  # the one that is under way, or the last if that is not yet written


class _Optimizers:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.watched: WeakKeyDictionary[Any, _Stepper] = WeakKeyDictionary()
        self.made: Counter[str] = Counter()
        self.unwritten: set[_Stepper] = set()  # whose last step may be; they outlive their optimizers
        # For each model, a sample of its weights at its last call, and their digests at its first.
        self.models: WeakKeyDictionary[Any, tuple[int, str]] | None = WeakKeyDictionary()
        self.steps = 0  # of all of them


_optimizers = _Optimizers()
recorder.on_change.append(_optimizers.forget)


def steps_so_far() -> int:
    return _optimizers.steps


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def read_each(values: Sequence[Any]) -> list[Any]:
    digests, how = digesting.digests_on_devices(values), HowToRead(may_wait=True)
    return [Leaf(digests[at], "tensor") if at in digests else opened(value, how) for at, value in enumerate(values)]


def _digests(read: Sequence[Any]) -> str:
    """0 stands for what is missing, or can't be read."""
    return pack(array("I", [xxh32_intdigest(each.data) | 1 if isinstance(each, Leaf) else 0 for each in read]))


def _copies_in_a_mesh(parameter: Any) -> list[int]:
    """Return the ranks that hold the same shard of a DTensor as this one."""
    mesh = parameter.device_mesh
    ranks = mesh.mesh
    groups.record_mesh(mesh)
    places = zip(parameter.placements, mesh.get_coordinate() or (), strict=False)
    return sorted(ranks[tuple(slice(None) if how.is_replicate() else at for how, at in places)].flatten().tolist())


def _described(parameters: Sequence[Any]) -> Iterator[Parameter]:
    names: dict[int, UsersName] = {}
    with Passing(Exception):
        names = names_in_reach() if recorder.context.results else {}
    wrapped = {id(parameter): ranks or [] for parameter, ranks in groups.wrapped_parameters()}
    for parameter in parameters:
        copies = wrapped.get(id(parameter))
        with tensors.Unobserved():
            if tensors.is_a(parameter, "torch.distributed.tensor", "DTensor"):
                copies = _copies_in_a_mesh(parameter)
            elif getattr(parameter, "_fsdp_flattened", False):
                copies = []
            shape = str(tuple(parameter.shape))
        is_loose = not tensors.is_a(parameter, "torch.nn", "Parameter")
        described = Parameter(shape=shape, copies=copies, is_loose=is_loose)
        if known := names.get(id(parameter)):
            file, scope = plain(known.root.file), known.root.scope
            described = described._replace(name=known.name, holder=known.holder, file=file, scope=scope)
        yield described


def _declare(watched: _Stepper, parameters: Sequence[Any]) -> None:
    _write_last_step(watched)
    watched.id, watched.parameters = next(recorder.ids), list(map(id, parameters))
    described, stack = list(_described(parameters)), recorder.stack_id(current_stack())
    kept = described if recorder.context.results else []
    recorder.emit(OptimizerEvent(id=watched.id, name=watched.name, stack=stack, parameters=kept))


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if can_record_here("optimizer steps") if recorder.context.results else not graphs.is_being_compiled():
        _begin_optimizers_step(optimizer)


@graphs.run_outside_graphs
@guarded
def _begin_optimizers_step(optimizer: Any) -> None:
    _optimizers.models = None
    rates = [group.get("lr") for group in optimizer.param_groups]
    _begin_step(optimizer, parameters_of(optimizer), [rate for rate in rates if isinstance(rate, float)])


def look_for_updates(model: Any) -> None:
    """Until an optimizer steps, take it for a step if a model's weights have changed since its last call."""
    if _optimizers.models is None or not (parameters := [each for _, each in tensors.parameters_of(model)]):
        return
    sample = rough_digest(parameters[-2:])[0]
    last_sample, first_weights = _optimizers.models.get(model) or (sample, _digests(read_each(parameters)))
    _optimizers.models[model] = sample, first_weights
    if sample != last_sample:
        _begin_step(model, parameters)
        if (watched := _optimizers.watched.get(model)) and watched.step:
            read = read_each(parameters) if watched.step.before else ()
            watched.step.before = first_weights if watched.steps == 1 else None
            end_step(model, read)


def _begin_step(optimizer: Any, parameters: Sequence[Any], rates: Sequence[float] = ()) -> None:
    _optimizers.steps += 1
    if optimizer not in _optimizers.watched:
        if _optimizers.made.total() >= _MOST_OPTIMIZERS or not recorder.is_a_rank:
            return
        line = frame.line if (frame := current_stack().user_frame) else 0
        _optimizers.made[kind := f"{type(optimizer).__name__} at line {line}"] += 1
        _optimizers.watched[optimizer] = _Stepper(plain(f"{kind} #{_optimizers.made[kind]}"))
    watched = _optimizers.watched[optimizer]
    if list(map(id, parameters)) != watched.parameters:
        _declare(watched, parameters)
    watched.steps += 1
    watched.step = step = StepEvent(optimizer=watched.id, number=watched.steps)
    if recorder.context.results and watched.steps >= watched.next_recorded:
        step.rates = xxh32_intdigest(repr(rates).encode())
        step.before = _digests(read_each(parameters))
        gradients = [tensors.gradient_of(parameter) for parameter in parameters]
        step.lacking = [index for index, gradient in enumerate(gradients) if gradient is None] or None
        if watched.steps <= _WITH_GRADIENTS:
            step.gradients = _digests(read_each(gradients))


def end_step(optimizer: Any, read: Sequence[Any]) -> None:
    """`read` is what the parameters hold now, if results count."""
    if (watched := _optimizers.watched.get(optimizer)) and watched.step:
        watched.step.after = _digests(read) if len(read) == len(watched.parameters) else None
        _optimizers.unwritten.add(watched)
        if watched.steps >= watched.next_recorded:
            skipped = 0 if watched.steps < _EVERY_STEP else 2 * watched.steps // _EVERY_STEP
            watched.next_recorded = watched.steps + 1 + skipped
            _write_last_step(watched)


def _write_last_step(watched: _Stepper) -> None:
    if watched.step:
        recorder.emit(watched.step)
        watched.step = None


def write_last_steps() -> None:
    for watched in _optimizers.unwritten:
        _write_last_step(watched)


def watch_steps(optimizers: Any, patches: Patches) -> None:
    patches.on_undo(optimizers.register_optimizer_step_pre_hook(_before_step).remove)
