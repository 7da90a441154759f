"""Import the tracer's needs unnoticed, and learn of the program's imports."""

from __future__ import annotations

import importlib.util
import sys
from _thread import get_ident
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# structlog imports these if it can. rich draws from the global `random` as it loads.
_OPTIONAL = ("rich", "colorama", "better_exceptions", "greenlet", "twisted", "zope")


class _Refuser:
    def __init__(self) -> None:
        self.thread = get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if get_ident() == self.thread and name.partition(".")[0] in _OPTIONAL:
            raise ModuleNotFoundError(name=name)


def _forget_structlog() -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == "structlog"]:
        del sys.modules[name]


def _import_structlog_parts() -> Any:
    """Only the logger and the renderer: the package's `__init__` would bring in asyncio and ssl as well."""
    spec: Any = importlib.util.find_spec("structlog")
    package: Any = sys.modules.setdefault("structlog", importlib.util.module_from_spec(spec))
    package.BoundLogger = importlib.import_module("structlog._generic").BoundLogger
    importlib.import_module("structlog.processors")
    return package


def import_structlog() -> Any:
    """A private structlog. If the program imports it later, it gets a whole one of its own."""
    if sys.modules.get("structlog") is not None:
        return sys.modules["structlog"]
    refuser = _Refuser()
    sys.meta_path.insert(0, refuser)
    try:
        return _import_structlog_parts()
    except (ImportError, AttributeError):  # a version that is laid out otherwise
        _forget_structlog()
        return importlib.import_module("structlog")
    finally:
        sys.meta_path.remove(refuser)
        _forget_structlog()


class _NotifyingLoader:
    """Stands in for a module's loader until the module runs, so the module only ever sees the real one."""

    def __init__(self, spec: ModuleSpec, notify: Callable[[ModuleType], None]) -> None:
        self._spec, self._notify = spec, notify
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_frame(error)
            raise
        self._notify(module)


class ImportWatcher:
    """Calls `notify` with each of the named modules, as soon as the program has imported it."""

    def __init__(self, names: frozenset[str], notify: Callable[[ModuleType], None]) -> None:
        self._names, self._notify = names, notify
        self._searching: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        search = (get_ident(), name)
        if name not in self._names or search in self._searching:
            return None
        self._searching.add(search)
        try:
            for finder in list(sys.meta_path):
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _NotifyingLoader(spec, self._notify)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._searching.discard(search)


def hide_frame(error: BaseException) -> None:
    """Take the catching frame out of the traceback; a bare `raise` then leaves it out."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next
