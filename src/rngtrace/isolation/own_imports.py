"""Import rngtrace's needs from the standard library, even if the program has a `uuid.py` or a `logging.py` of its own.

It imports only what the interpreter has loaded before it runs any program.
"""

import os
import sys

_DEPENDENCIES = ("orjson", "psutil", "structlog", "xxhash")
_STANDARD = os.path.dirname(os.__file__)
_listdir, _isfile, _join = os.listdir, os.path.isfile, os.path.join

_shadowing: dict[str, frozenset[str]] = {}  # by folder
_ours: dict[str, object] = {}  # standard modules that only rngtrace may see


def _shadowing_names(folder: str) -> frozenset[str]:
    if folder not in _shadowing:
        try:
            names = set(_listdir(folder or "."))
        except (OSError, ValueError):
            names = set()
        files = {name for name in (*sys.stdlib_module_names, *_DEPENDENCIES) if f"{name}.py" in names}
        packages = {name for name in names & sys.stdlib_module_names if _isfile(_join(folder, name, "__init__.py"))}
        _shadowing[folder] = frozenset(files | packages)
    return _shadowing[folder]


def _take(packages: set[str]) -> dict[str, object]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}


class own_imports:
    """Nearly always this does nothing. `script_folder` is for start-up, when that is not on the path yet."""

    def __init__(self, script_folder: str | None = None) -> None:
        ahead = sys.path[: sys.path.index(_STANDARD)] if _STANDARD in sys.path else []
        folders = [folder for folder in (*ahead, script_folder) if isinstance(folder, str)]
        self._folders = [folder for folder in folders if _shadowing_names(folder)]
        self._names = {name for folder in self._folders for name in _shadowing_names(folder)}

    def __enter__(self) -> None:
        if not self._names:
            return
        for name in self._names & sys.modules.keys():  # one that the program got from the standard library is shared
            if str(getattr(sys.modules[name], "__file__", _STANDARD)).startswith(_join(_STANDARD, "")):
                self._names.remove(name)
            elif name in sys.builtin_module_names:
                self._names.remove(name)
        self._theirs, self._path = _take(self._names), sys.path[:]
        sys.modules.update({name: ours for name, ours in _ours.items() if name.partition(".")[0] in self._names})  # type: ignore[misc]
        sys.path.sort(key=lambda folder: folder in self._folders)

    def __exit__(self, *exception: object) -> None:
        if hasattr(self, "_path"):
            _ours.update(_take(self._names))
            sys.modules.update(self._theirs)  # type: ignore[arg-type]
            sys.path[:] = self._path
