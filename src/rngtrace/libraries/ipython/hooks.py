"""Name the cells of the notebook that rngtrace is running. The kernel names them by its pid and a hash."""

from __future__ import annotations

from collections import deque
from types import ModuleType
from typing import Any

from rngtrace.hooks.patching import Patches
from rngtrace.notebooks import NOTEBOOK_VARIABLE, cell_file, cells_to_run
from rngtrace.record.stacks import NOTEBOOK_CELLS
from rngtrace.stdlib import os


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    if not (path := os.environ.get(NOTEBOOK_VARIABLE)):
        return
    waiting = deque(cells_to_run(path))

    def wrap(original: Any) -> Any:
        def cache(self: Any, transformed_code: str, number: int = 0, raw_code: str | None = None) -> Any:
            name = original(self, transformed_code, number, raw_code)
            if waiting and raw_code == waiting[0].code:  # and not code that a magic runs
                NOTEBOOK_CELLS[name] = cell_file(path, waiting.popleft().number)
            return name

        return cache

    patches.wrap(module.CachingCompiler, "cache", wrap)
