"""Remember the line that starts each thread, and notice those that run the user's code."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from rngtrace.format.events import SettingEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import THREAD_STARTS, current_stack, program_frames
from rngtrace.isolation.stdlib import weakref
from rngtrace.libraries.threading.profile import POOLS, WORKER_THREADS

_alive: dict[int, weakref.ref[Any]] = {}  # ids are reused, so this stays small


@guarded
def _before_start(thread: Any) -> None:
    if (stack := current_stack()).started and stack.started.started:  # a timer that starts the next one, for ever
        stack = stack.started
    THREAD_STARTS[id(thread)] = stack
    _alive[id(thread)] = weakref.ref(thread, partial(THREAD_STARTS.pop, id(thread)))
    # The lines that such threads print come in any order. A library's helper, as for a progress bar, prints none.
    starter = next((code for _, code in program_frames() if code.module != "threading"), None)
    if recorder.context.results and starter and (starter.user or starter.module.startswith(POOLS)):
        recorder.state_fact(SettingEvent(name=WORKER_THREADS, value=True))


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap(module.Thread, "start", observe(_before_start))
