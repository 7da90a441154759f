"""Keep numba to one thread in an experiment, even if the program asks for more."""

from __future__ import annotations

from types import ModuleType

from rngtrace.format.pins import Switch
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.recorder import recorder


def install(numba: ModuleType, patches: Patches, fresh: bool) -> None:
    if Switch.THREADS in recorder.pins.sources.switches:  # it refuses more than its variable allows
        patches.wrap(numba, "set_num_threads", lambda original: lambda n: original(1))
