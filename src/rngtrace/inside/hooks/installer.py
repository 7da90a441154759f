"""Hook each library when the program imports it, never before. Profiles say which modules to wait for."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import BlindEvent, LibraryEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import ImportWatcher
from rngtrace.inside.record.interruptions import is_from_signal_handler
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.isolation.own_imports import own_imports
from rngtrace.libraries.known import GAUGES, PROFILES, SEEDERS
from rngtrace.libraries.profile import Profile


def _is_standard(module: ModuleType) -> bool:
    folder = importlib.__path__[0].removesuffix("importlib")
    return str(getattr(module, "__file__", folder)).startswith(folder)  # a built-in module has no file


def _record_version(package: str) -> None:
    if version := getattr(sys.modules.get(package), "__version__", None):
        recorder.state_fact(LibraryEvent(name=package, version=str(version)))


class Installer:
    """`table` gives a profile's hooks, which are functions in the file `plug_in` beside it."""

    def __init__(self, plug_in: str, table: Callable[[Profile], Mapping[str, str]]) -> None:
        self._plug_in = plug_in
        self._hooks = {
            module: (library, function)
            for library, profile in PROFILES.items()
            for module, function in table(profile).items()
        }
        self._installed: dict[str, Patches] = {}
        self._watcher = ImportWatcher(frozenset(self._hooks), lambda module: self.hook(module.__name__, module, True))

    @guarded
    def hook(self, name: str, module: ModuleType, fresh: bool) -> None:
        if name in self._installed or (name in sys.stdlib_module_names and not _is_standard(module)):
            return
        patches = self._installed[name] = Patches()
        try:
            self._patch(name, module, patches, fresh)
            self.catch_up()
        except Exception as error:  # a version whose internals have moved
            patches.undo()
            if is_from_signal_handler(error):
                raise
            recorder.state_fact(BlindEvent(name=name, reason=plain(f"{type(error).__name__}: {error}")))

    def _patch(self, name: str, module: ModuleType, patches: Patches, fresh: bool) -> None:
        library, function = self._hooks[name]
        _record_version(name.partition(".")[0])
        with own_imports():
            hooks = import_module(f"rngtrace.libraries.{library}.{self._plug_in}")
        getattr(hooks, function)(module, patches, fresh)

    @guarded
    def catch_up(self) -> None:
        for patches in list(self._installed.values()):
            patches.catch_up()

    @property
    def is_on(self) -> bool:
        return self._watcher in sys.meta_path

    def install(self, fresh: bool) -> None:
        sys.meta_path.insert(0, self._watcher)
        for name in self._hooks:
            if (module := sys.modules.get(name)) is not None:
                self.hook(name, module, fresh)

    def undo(self) -> None:
        if self.is_on:
            sys.meta_path.remove(self._watcher)
        while self._installed:
            self._installed.popitem()[1].undo()

    def take_stock(self) -> None:
        """Record how the libraries are set."""
        for patches in self._installed.values():
            if patches.settings:
                patches.settings()
        if recorder.ran_out_of_stack:
            recorder.state_fact(BlindEvent(name="a call", reason="it came within a few frames of the recursion limit"))
        for name in SEEDERS:
            _record_version(name)


class GaugeInstaller(Installer):
    """Hooks the profiles' gauges, which need no code of their own."""

    def __init__(self) -> None:
        super().__init__("", lambda profile: dict.fromkeys(profile.gauges, ""))

    def _patch(self, name: str, module: ModuleType, patches: Patches, fresh: bool) -> None:
        with own_imports():
            from rngtrace.inside.record.sources.gauges import wrap_gauge

        for gauge in GAUGES[name]:
            *holders, function = gauge.split(".")
            owner: Any = module
            for holder in holders:
                owner = getattr(owner, holder, None)
            make = wrap_gauge(f"{name}.{gauge}")
            found = vars(owner).get(function) if owner else None  # not every system has each
            if isinstance(found, BuiltinFunctionType):
                patches.wrap_everywhere({found: make})
            elif isinstance(found, FunctionType):
                patches.wrap(owner, function, make)
