"""Follow the notebook that rngtrace is running, and name its cells: the kernel's names hold its pid and a hash."""

from __future__ import annotations

import atexit
from collections import deque
from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.stacks import NOTEBOOK_CELLS
from rngtrace.inside.tracing.session import session
from rngtrace.isolation.stdlib import os
from rngtrace.usercode.notebooks import NOTEBOOK_VARIABLE, cell_file, cells_to_run


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    if not (path := os.environ.get(NOTEBOOK_VARIABLE)):
        return
    waiting = deque(cells_to_run(path))
    first = waiting[0] if waiting else None

    def wrap(original: Any) -> Any:
        def cache(self: Any, transformed_code: str, number: int = 0, raw_code: str | None = None) -> Any:
            name = original(self, transformed_code, number, raw_code)
            if waiting and raw_code == waiting[0].code:  # and not code that a magic runs
                if waiting[0] is first:
                    # ipykernel's exit handler sometimes hangs until it is killed. Handlers run last to first,
                    # so this ends the trace after those of the cells and before the kernel's.
                    atexit.register(session.finish)
                NOTEBOOK_CELLS[name] = cell_file(path, waiting.popleft().number)
            return name

        return cache

    patches.wrap(module.CachingCompiler, "cache", wrap)
