"""Forked children leave through `os._exit`, which skips `atexit`."""

from __future__ import annotations

import sys
from types import ModuleType

from rngtrace.hooks.patching import Patches, like
from rngtrace.tracing.session import session


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    original = module._exit

    def _exit(status: int) -> None:
        if isinstance(status, int):
            session.finish(failed=status != 0)
        original(status)

    like(original, _exit)
    for owner in (module, sys.modules[original.__module__]):  # both, so that it still pickles
        patches.replace(owner, "_exit", lambda _: _exit)
