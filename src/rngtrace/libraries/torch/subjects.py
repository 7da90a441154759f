"""The modules and weights that are sketched: give each a name of its own, and declare it to the trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from rngtrace.format.codec import plain
from rngtrace.format.events import ModuleEvent, WeightEvent
from rngtrace.format.frames import Location
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.stacks import current_stack
from rngtrace.isolation.stdlib import weakref
from rngtrace.libraries.torch import sketching, tensors
from rngtrace.libraries.torch.names import UsersName, modules_of, names_in_reach

T = TypeVar("T")
_MOST_SEARCHES = 64  # through the user's variables. A program may make a module for each batch


class _ByIdentity(Generic[T]):
    """Like a `WeakKeyDictionary`, for keys whose `==` is the program's own."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, T]] = {}

    def get(self, key: Any) -> T | None:
        entry = self._entries.get(id(key))
        return entry[1] if entry and entry[0]() is key else None

    def put(self, key: Any, value: T) -> None:
        self._entries[id(key)] = weakref.ref(key), value


class Subjects:
    def __init__(self) -> None:
        self._modules = _ByIdentity[str]()
        # By id, with what holds each and so keeps that id its own. `Module.to` refuses a tensor with a weak reference.
        self._weights: dict[int, tuple[str, Any]] = {}
        self._taken: Counter[str] = Counter()
        self._called: set[str] = set()
        self._held: dict[str, list[str]] = {}  # the weights in each module
        self._made_at: dict[tuple[type, int], str] = {}  # of modules with no weights, by their class and their line
        self._later_turns: dict[tuple[str, int], int] = {}
        self._searches = 0

    def _search(self) -> dict[int, UsersName]:
        self._searches += 1
        with Passing(Exception):
            return names_in_reach() if self._searches <= _MOST_SEARCHES else {}
        return {}

    def _unique(self, name: str) -> str:
        self._taken[name] += 1
        return plain(name if self._taken[name] == 1 else f"{name} #{self._taken[name]}")

    def name_of_module(self, module: Any) -> str | None:
        return self._modules.get(module)

    def name_of_weight(self, weight: Any) -> str | None:
        name, holder = self._weights.get(id(weight), (None, None))
        return name if holder and holder() is not None else None

    def _add_weight(self, weight: Any, name: str, holder: Any) -> tuple[str, Any]:
        name = self._unique(name)
        self._weights[id(weight)] = name, weakref.ref(holder)
        recorder.emit(WeightEvent(name=name, shape=tuple(weight.shape), is_a_shard=sketching.is_a_shard(weight)))
        return name, weight

    def add_weights(self, weights: Iterable[Any], optimizer: Any) -> list[tuple[str, Any]]:
        """Name those that are new, and return them with their names."""
        new = [(number, weight) for number, weight in enumerate(weights, 1) if not self.name_of_weight(weight)]
        known, owner = self._search() if new else {}, type(optimizer).__name__
        return [
            self._add_weight(
                weight, known[id(weight)].name if id(weight) in known else f"weight {number} of {owner}", optimizer
            )
            for number, weight in new
        ]

    def add_model(self, model: Any) -> list[tuple[str, Any]]:
        """Name a module that is called for the first time, and all in it. Return the weights that are new."""
        weights = [pair for pair in tensors.parameters_of(model) if not tensors.is_lazy(pair[1])]
        place = type(model), frame.line if (frame := current_stack().user_frame) else 0
        if not weights and place in self._made_at:  # as in `nn.MSELoss()(output, target)`
            self._modules.put(model, self._made_at[place])
            return []
        known = self._search()

        def name_for(part: Any, path: str) -> str:
            return known[id(part)].name if id(part) in known else f"{type(model).__name__}.{path}".rstrip(".")

        new = [
            self._add_weight(each, name_for(each, path), model)
            for path, each in weights
            if not self.name_of_weight(each)
        ]
        for path, module in modules_of(model):
            if not self._modules.get(module):
                self._modules.put(module, name := self._unique(name_for(module, path)))
                # Now, since FSDP puts other tensors in their place for the length of a call.
                held = (self.name_of_weight(each) for _, each in tensors.parameters_of(module))
                self._held[name] = list(dict.fromkeys(filter(None, held)))
        if not weights and id(model) not in known:
            self._made_at[place] = self._modules.get(model) or ""
        return new

    def stack_of_turn(self, name: str, turn: int) -> int:
        if (name, turn) not in self._later_turns:
            self._later_turns[name, turn] = recorder.stack_id(current_stack())
        return self._later_turns[name, turn]

    def is_declared(self, name: str) -> bool:
        return name in self._called

    def declare_call(self, module: Any, name: str) -> None:
        self._called.add(name)
        code = getattr(getattr(type(module), "forward", None), "__code__", None)
        event = ModuleEvent(
            name=name,
            type=plain(type(module).__name__),
            stack=recorder.stack_id(current_stack()),
            weights=self._held[name],
            children=list(map(plain, module._modules)),
            forward=Location(plain(code.co_filename), code.co_firstlineno, code.co_name) if code else None,
        )
        recorder.emit(event)
