"""Note where pools of threads are made, and in an experiment give each only one."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.format.pins import Switch
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.sources.sites import site_here


def _watch(cls: type, size: str, patches: Patches) -> None:
    """`size` is the name of its first parameter."""

    def wrap(original: Any) -> Any:
        def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
            asked = args[0] if args else kwargs.get(size)
            site = None if asked == 1 else site_here(SourceKind.THREADS, size)
            if site and Switch.POOLS in site.pins.switches:
                args, kwargs = ((1, *args[1:]), kwargs) if args else (args, {**kwargs, size: 1})
            try:
                original(self, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return __init__

    if recorder.pins.sources.experiment:
        patches.wrap(cls, "__init__", wrap)


def install_executor(module: ModuleType, patches: Patches, fresh: bool) -> None:
    _watch(module.ThreadPoolExecutor, "max_workers", patches)


def watch_pool(module: ModuleType, patches: Patches) -> None:
    _watch(module.ThreadPool, "processes", patches)
