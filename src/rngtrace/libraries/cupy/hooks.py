"""CuPy's `RandomState`, which also serves its module-level functions, with one for each device.

Its state lies inside cuRAND, and can't be read. It is known here by its seed, and by how far CuPy has counted from
that. A `Generator` is seeded through numpy's `SeedSequence`, so numpy's hooks see how it was.
"""

from __future__ import annotations

import operator
import sys
from types import FunctionType, ModuleType
from typing import Any

from rngtrace.format.events import Action, UnseenEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import draw
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, leave_stream
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import program_frames


class _CuPy(streams.Library):
    name = "cupy"
    entropy_bytes = 7
    module: Any = None
    becoming_global: Any = None  # it is seeded before it is put in its device's place

    def _device_of(self, generator: Any) -> int | None:
        if generator is self.becoming_global:
            return int(self.module.cuda.Device().id)
        return next((device for device, each in self.module._random_states.items() if each is generator), None)

    def type_name(self, generator: Any) -> str:
        return "RandomState(cuda)"

    def global_name(self, generator: Any) -> str | None:
        device = self._device_of(generator)
        return None if device is None else f"the global stream of cupy on cuda:{device}"

    def global_key(self, generator: Any) -> str:
        return f"cuda:{self._device_of(generator)}"

    def state_digest(self, generator: Any) -> str:
        return hex(int(generator._rk_seed))

    def snapshot(self, generator: Any) -> Any:
        return None


LIBRARY = _CuPy()


@guarded
def _begin(generator: Any, seed: Any) -> tuple[streams.Seeding, Action] | None:
    is_new = not hasattr(generator, "_rk_seed")
    callers = [code.code.co_name for (_, code), _ in zip(program_frames(), range(2), strict=False)]
    is_global = is_new and callers[1:] == ["get_random_state"]
    if not is_new:
        leave_stream(LIBRARY, generator)
    LIBRARY.becoming_global = generator if is_global else None
    number: int | None = None
    if seed is not None:
        with Passing(TypeError):
            number = operator.index(seed)
        if number is None:  # an array, which CuPy hashes
            return None
    never_seeded = LIBRARY.global_key(generator) if is_global and seed is None else None
    return streams.prepare_seeding(LIBRARY, number, never_seeded=never_seeded), Action.NEW if is_new else Action.RESEED


@guarded
def _after_hashing(generator: Any, was_new: bool) -> None:
    streams.prepare_seeding(LIBRARY, int(generator._rk_seed)).commit(
        generator, Action.NEW if was_new else Action.RESEED
    )


def _wrap_seed(original: Any) -> Any:
    def seed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        was_new, begun = not hasattr(self, "_rk_seed"), _begin(self, args[0] if args else kwargs.get("seed"))
        try:
            result = original(self, begun[0].seed) if begun and begun[0].replaced else original(self, *args, **kwargs)
            if begun:
                begun[0].commit(self, begun[1])
            else:
                _after_hashing(self, was_new)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            LIBRARY.becoming_global = None
        return result

    return seed


@guarded
def _take_stock() -> None:
    if "cupy.random._generator_api" in sys.modules:
        recorder.state_fact(UnseenEvent(name="the draws of CuPy's Generator", library="cupy"))


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    LIBRARY.module, owner = module, module.RandomState
    for name, value in list(vars(owner).items()):
        if isinstance(value, FunctionType) and not name.startswith("_") and name != "seed":
            patches.wrap(owner, name, draw(Method(LIBRARY, name), owner))
    patches.wrap(owner, "seed", _wrap_seed)
    patches.settings = _take_stock
