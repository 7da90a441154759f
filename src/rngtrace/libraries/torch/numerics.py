"""Sketch a program's training, step by step: each module's input and output, the gradients and the updates.

A step runs from the first call of a model after an update to the end of the next update, so two optimizers that step
one after the other share it. Unless sketches were asked for, only a sample of the gradients and weights is taken.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import islice
from typing import Any, NamedTuple

from rngtrace.format.events import Sketched, SketchesEvent
from rngtrace.format.sketches import EARLIER, SEPARATE_CALLS, Quantity, type_named
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record import sketches
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.results import can_record_here
from rngtrace.inside.record.stacks import current_stack
from rngtrace.inside.record.walker import rough_digest
from rngtrace.isolation.stdlib import weakref
from rngtrace.libraries.torch import forward, graphs, optimizers, precision, sketching, tensors
from rngtrace.libraries.torch.subjects import Subjects

_MOST_ARRAYS = 8  # that an outermost call is given, or gives


class _ArrayKey(NamedTuple):
    quantity: Quantity
    name: str
    call: int = 0
    width: int = 0
    slot: int = 0
    trains: bool = True
    is_outermost: bool = False
    turn: int = 0
    stack: int = 0


def _arrays_in(value: Any, depth: int = 3) -> Iterator[Any]:
    kind = type(value)
    if tensors.is_tensor(value):
        yield value
    elif depth and issubclass(kind, list | tuple | dict):
        for item in islice(dict.values(value) if issubclass(kind, dict) else value, 64):
            yield from _arrays_in(item, depth - 1)
    elif depth and hasattr(kind, "__dataclass_fields__"):
        yield from _arrays_in(getattr(value, "__dict__", None), depth - 1)


def _type_of(tensor: Any) -> str:
    return type_named(str(tensor.dtype))


class _Sketcher:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._subjects, self._step, self._has_begun = Subjects(), 1, False
        self._unfetched: dict[_ArrayKey, sketching.Unfetched] = {}  # these add up over the steps that are not recorded
        self._before: dict[str, Any] = {}  # a sample of each weight, as the last step left it
        self._rates = optimizers.Rates()
        self._types: set[str] = set()
        self._turns: Counter[tuple[Quantity, str]] = Counter()
        self._by_hand: Any = weakref.WeakValueDictionary()  # the models, until an optimizer steps
        self._last_look: dict[str, int] = {}  # a digest of a few of each one's weights
        self._last_array: tuple[Any, int, sketching.Unfetched] | None = None
        self._start_step()

    def _start_step(self) -> None:
        self._event = SketchesEvent(step=self._step)
        self._arrays: list[Sketched] = []
        self._is_recorded = sketches.is_recorded(self._step)
        self._calls, self._call, self._trains = 0, 0, True
        self._stepped: set[int] = set()  # the optimizers that have, by their ids
        self._weighed: set[str] = set()
        self._awaited: list[Any] = []  # models whose update is due, kept alive so that the last one is seen

    def _write(self) -> None:
        fetched = zip(self._unfetched, sketching.fetch(list(self._unfetched.values())), strict=True)
        arrays = [Sketched(key.quantity, key.name, str(sketch), *key[2:]) for key, sketch in fetched]
        self._event.arrays, self._event.types = [*arrays, *self._arrays], sorted(self._types)
        sketches.write(self._event)
        self._unfetched = {}

    def _end_step(self) -> None:
        if self._is_recorded:
            self._write()
        self._step += 1
        self._start_step()

    def finish(self) -> None:
        if self._has_begun:
            self._look_for_updates()
            if self._stepped:
                self._end_step()
            self._event.is_last = True
            self._write()
            self.forget()

    def _add(self, key: _ArrayKey, sketch: sketching.Unfetched) -> None:
        self._unfetched[key] = self._unfetched[key].plus(sketch) if key in self._unfetched else sketch

    def _meet(self, weights: Sequence[tuple[str, Any]]) -> None:
        for name, weight in weights if recorder.context.sketches else ():
            if (values := sketching.values_of(weight)) is not None and values.numel():
                self._add(_ArrayKey(Quantity.FIRST_WEIGHT, name), sketching.of_all(values))
            if recorder.context.jitter:
                sketching.jitter(weight, recorder.context.jitter)

    def _sketch_of(self, tensor: Any, values: Any) -> sketching.Unfetched:
        """One module's output is most often the next one's input."""
        version = -1 if tensor.is_inference() else tensor._version
        if (last := self._last_array) and last[0]() is tensor and last[1] == version >= 0:
            return last[2]
        sketch = sketching.of_rows(values)
        self._last_array = (weakref.ref(tensor), version, sketch) if type(tensor).__name__ == "Tensor" else None
        return sketch

    def _add_arrays(self, quantity: Quantity, name: str, value: Any, is_outermost: bool) -> None:
        slots: Counter[int] = Counter()
        turn = min(self._turns[quantity, name], SEPARATE_CALLS)  # one ReLU may serve a whole block
        self._turns[quantity, name] += 1
        stack = self._subjects.stack_of_turn(name, turn) if turn else 0
        for tensor in islice(_arrays_in(value), _MOST_ARRAYS if is_outermost else 1):
            if (values := sketching.values_of(tensor)) is not None and values.numel():
                width = values.numel() // len(values) if values.dim() else 1
                key = _ArrayKey(
                    quantity, name, self._call, width, slots[width], self._trains, is_outermost, turn, stack
                )
                slots[width] += 1
                self._add(key, self._sketch_of(tensor, values))

    def _look_for_updates(self) -> None:
        """With no optimizer, a step has ended if there has been a backward pass and the weights have changed."""
        for name, model in list(self._by_hand.items()) if self._by_hand else ():
            weights = [each for _, each in tensors.parameters_of(model) if each.requires_grad]
            look, last = rough_digest([*weights[:1], *weights[-2:]])[0], self._last_look.get(name)
            self._last_look[name] = look
            if last not in (None, look) and self._event.backward is not None:
                self._stepped.add(id(model))
                self._event.stack = self._event.backward
                self._weigh([(each, None) for each in weights] if self._is_recorded else [])

    def _begin_call(self, model: Any, trains: bool) -> None:
        self._has_begun, self._last_array = True, None
        self._turns.clear()
        if self._event.backward is not None or not self._last_look:
            self._look_for_updates()
        if self._stepped:
            self._end_step()
        if not self._subjects.name_of_module(model):
            self._meet(self._subjects.add_model(model))
            if self._by_hand is not None and any(not tensors.is_lazy(each) for _, each in tensors.parameters_of(model)):
                self._by_hand[self._subjects.name_of_module(model)] = model
                self._look_for_updates()
        self._call = min(self._calls, SEPARATE_CALLS) if self._is_recorded else EARLIER
        self._calls, self._trains = self._calls + 1, trains

    def enter(
        self, module: Any, arguments: list[Any], is_outermost: bool, trains: bool, types: list[str]
    ) -> str | None:
        if is_outermost:
            self._begin_call(module, trains)
        if name := self._subjects.name_of_module(module) if is_outermost or self._is_recorded else None:
            if not self._subjects.is_declared(name):
                self._subjects.declare_call(module, name)
                self._types.update(precision.types_inside(module))
            self._types.update(types)
            self._add_arrays(Quantity.INPUT, name, arguments, is_outermost)
        return name

    def leave(self, name: str, output: Any, is_outermost: bool) -> None:
        self._add_arrays(Quantity.OUTPUT, name, output, is_outermost)

    def on_backward(self, roots: Any) -> None:
        if self._event.backward is None:
            self._event.backward = recorder.stack_id(current_stack())
            self._awaited = list(self._by_hand.values()) if self._by_hand else []
        if self._step <= 2:
            types, has_kinks = precision.survey_graph(_arrays_in(roots))
            self._types.update(types)
            self._event.has_kinks |= has_kinks

    def _named(self, weights: Sequence[tuple[Any, int | None]]) -> Iterator[tuple[str, Any, Any, int | None]]:
        for weight, group in weights:
            name = self._subjects.name_of_weight(weight)
            if name and (values := sketching.values_of(weight)) is not None and values.numel():
                yield name, weight, values, group

    def _weigh(self, weights: Sequence[tuple[Any, int | None]]) -> None:
        """Sketch some weights after their update. Each comes with its optimizer's group, if it has one."""
        samples: dict[tuple[str, Quantity | None], Any] = {}  # under None, the weight on the terms of its update
        facts: dict[str, tuple[str, int]] = {}
        for name, weight, values, group in self._named(weights):
            if name in self._weighed:  # by an optimizer inside this one
                continue
            self._weighed.add(name)
            samples[name, Quantity.WEIGHT] = after = sketching.sample_of(values)
            facts[name] = _type_of(values), -1 if group is None else group
            gradient = None if group is None else tensors.gradient_of(weight)
            gradient = None if gradient is None else sketching.values_of(gradient)
            if gradient is not None and not recorder.context.sketches:
                samples[name, Quantity.GRADIENT] = sketching.sample_of(gradient)
            elif group is not None and (before := self._before.pop(name, None)) is not None:
                weighting = 1.0 if gradient is None else sketching.sample_of(gradient).abs()
                samples[name, Quantity.UPDATE], samples[name, None] = (after - before) * weighting, after * weighting
        types = [facts[name][0] for name, _ in samples]
        made = dict(zip(samples, sketching.of_samples(list(samples.values()), types), strict=True))
        for (name, quantity), sketch in made.items():
            if quantity:
                floor = made[name, None].scale if quantity is Quantity.UPDATE else 0.0
                self._arrays.append(Sketched(quantity, name, str(sketch), facts[name][1], floor=floor))

    def _take_gradients(self, optimizer: Any) -> None:
        unscale = optimizers.unscaling(optimizer)
        for name, weight, *_ in self._named(optimizers.weights_of(optimizer)):
            gradient, key = tensors.gradient_of(weight), _ArrayKey(Quantity.GRADIENT, name)
            if gradient is not None and key not in self._unfetched:
                if (values := sketching.values_of(gradient)) is not None:
                    sketch = sketching.of_all(values)
                    self._add(key, sketch._replace(squares=sketch.squares * unscale**2, sums=sketch.sums * unscale))

    def _keep_samples(self, optimizer: Any) -> None:
        for name, _, values, _ in self._named(optimizers.weights_of(optimizer)):
            if name not in self._before:
                self._before[name] = sketching.sample_of(values)

    def before_step(self, optimizer: Any, has_a_closure: bool) -> None:
        self._has_begun, self._by_hand, self._awaited = True, None, []
        if id(optimizer) in self._stepped:
            self._end_step()
        if not self._is_recorded or not recorder.context.sketches:
            return
        weights = (weight for weight, _ in optimizers.weights_of(optimizer))
        self._meet(self._subjects.add_weights(weights, optimizer))
        self._keep_samples(optimizer)
        if not has_a_closure:
            self._take_gradients(optimizer)

    def after_step(self, optimizer: Any) -> None:
        self._has_begun, is_asked = True, recorder.context.sketches
        if not is_asked and id(optimizer) in self._stepped:
            self._end_step()
        self._stepped.add(id(optimizer))
        if is_asked:
            self._rates.add(optimizer)
        if self._is_recorded:
            event, weights = self._event, optimizers.weights_of(optimizer, len(self._event.groups))
            event.stack = recorder.stack_id(current_stack())
            if is_asked:
                self._take_gradients(optimizer)
                event.groups = [*event.groups, *self._rates.settings_of(optimizer)]
            else:
                self._subjects.add_weights((weight for weight, _ in weights), optimizer)
            self._weigh(weights)
        if is_asked and sketches.is_recorded(self._step + 1):
            self._keep_samples(optimizer)


_sketcher = _Sketcher()
recorder.on_change.append(_sketcher.forget)


def _unobserved(method: Callable[..., Any]) -> Callable[..., Any]:
    @graphs.run_outside_graphs
    @guarded
    @wraps(method)
    def call(*arguments: Any) -> Any:
        if thread_name() is not None or not recorder.context.makes_sketches or graphs.is_being_captured():
            return None
        with tensors.Unobserved():
            return method(*arguments)

    return call


finish, after_step = _unobserved(_sketcher.finish), _unobserved(_sketcher.after_step)
_before_step, _enter, _leave = (
    _unobserved(_sketcher.before_step),
    _unobserved(_sketcher.enter),
    _unobserved(_sketcher.leave),
)
_on_backward, _autocast_types = _unobserved(_sketcher.on_backward), guarded(precision.autocast_types)


class _ModuleWatcher:
    def enter(self, module: Any, arguments: list[Any], is_outermost: bool) -> str | None:
        torch = sys.modules["torch"]
        if torch._C._current_graph_task_id() != -1 or not recorder.context.sketches:  # a checkpoint's second pass
            return None
        types = _autocast_types()
        name: str | None = _enter(module, arguments, is_outermost, torch.is_grad_enabled(), types)
        return name

    def leave(self, name: str, output: Any, is_outermost: bool) -> None:
        _leave(name, output, is_outermost)


def _on_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if can_record_here("optimizer steps"):
        _before_step(optimizer, optimizers.has_a_closure(args, kwargs))


def watch(torch: Any, patches: Patches) -> None:
    forward.watch_every_call(torch, patches, _ModuleWatcher())
    patches.on_undo(sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(_on_step).remove)
    patches.wrap(torch.autograd, "_engine_run_backward", observe(lambda roots, *_: _on_backward(roots)))
