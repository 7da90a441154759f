"""A subinterpreter is not traced, so a run that makes one was not seen whole."""

from __future__ import annotations

from types import ModuleType

from rngtrace.format.events import BlindEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.recorder import guarded, recorder


@guarded
def _made(*result_and_arguments: object) -> None:
    recorder.state_fact(BlindEvent(name="a subinterpreter", reason="only a process's main interpreter is"))


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap(module, "create", observe(after=_made))
