"""Notice threads that run the user's code: the lines that they print come in any order."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.format.events import SettingEvent
from rngtrace.hooks.patching import Patches
from rngtrace.hooks.wrappers import observe
from rngtrace.libraries.threading.profile import POOLS, WORKER_THREADS
from rngtrace.record.recorder import guarded, recorder
from rngtrace.record.stacks import program_frames


@guarded
def _before_start(thread: Any) -> None:
    """Not a library's helper, such as the thread that watches over a progress bar."""
    starter = next((code for _, code in program_frames() if code.module != "threading"), None)
    if recorder.context.results and starter and (starter.user or starter.module.startswith(POOLS)):
        recorder.state_fact(SettingEvent(name=WORKER_THREADS, value=True))


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.once_results_count(lambda: patches.wrap(module.Thread, "start", observe(_before_start)))
