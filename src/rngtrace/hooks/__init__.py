"""One adapter for each library. A library is hooked when the program imports it, never before.

To trace another library, add a module with `install(module, patches, fresh)` and a line to `_ADAPTERS`.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from rngtrace.events import plain
from rngtrace.hooks.patching import Patches
from rngtrace.record.imports import ImportWatcher
from rngtrace.record.recorder import guarded, recorder

_ADAPTERS = {
    "random": "stdlib:install",
    "numpy.random": "numpy:install",
    "torch": "torch:install",
    "gymnasium": "gymnasium:install",
    "copy": "copy:install",
    "os": "processes:install_os",
    "subprocess": "processes:install_subprocess",
    "multiprocessing.process": "processes:install_process",
    "multiprocessing.spawn": "processes:install_spawn",
    "multiprocessing.connection": "processes:install_connection",
    "multiprocessing.queues": "processes:install_queues",
    "ray.actor": "ray:install_actors",
    "ray._private.function_manager": "ray:install_worker",
}
_installed: dict[str, Patches] = {}


@guarded
def _hook(name: str, module: ModuleType, fresh: bool) -> None:
    if name in _installed or (name in sys.stdlib_module_names and not _is_standard(module)):
        return
    adapter, _, function = _ADAPTERS[name].partition(":")
    package = name.partition(".")[0]
    patches = _installed[name] = Patches()
    if version := getattr(sys.modules.get(package), "__version__", None):
        recorder.state_fact("library", package, version=str(version))
    try:
        getattr(importlib.import_module(f"rngtrace.hooks.{adapter}"), function)(module, patches, fresh)
    except Exception as error:  # a version whose internals have moved
        patches.undo()
        recorder.state_fact("blind", name, reason=plain(f"{type(error).__name__}: {error}"))


def _is_standard(module: ModuleType) -> bool:
    return str(getattr(module, "__file__", "")).startswith(importlib.__path__[0].removesuffix("importlib"))


_watcher = ImportWatcher(frozenset(_ADAPTERS), lambda module: _hook(module.__name__, module, True))


def install(fresh: bool) -> None:
    sys.meta_path.insert(0, _watcher)
    for name in _ADAPTERS:
        if (module := sys.modules.get(name)) is not None:
            _hook(name, module, fresh)


def undo() -> None:
    if _watcher in sys.meta_path:
        sys.meta_path.remove(_watcher)
    while _installed:
        _installed.popitem()[1].undo()


def record_settings() -> None:
    for patches in _installed.values():
        if patches.settings:
            patches.settings()


@guarded
def announce_running_children() -> None:
    """Workers that were started before a block are out of its sight."""
    module = sys.modules.get("multiprocessing.process")
    if module is not None and getattr(module, "_children", None) and len(recorder.files) == 1:
        recorder.emit("unseen", name="processes started before the block")
