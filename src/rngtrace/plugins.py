"""Find what the files of a folder define, so that adding a rule or a kind of result means adding one file."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any


def load_all(folder: ModuleType, name: str) -> list[Any]:
    """Return the attribute `name` of each module in the folder, less those whose name starts with an underscore."""
    modules = (module.name for module in pkgutil.iter_modules(folder.__path__) if not module.name.startswith("_"))
    return [getattr(importlib.import_module(f"{folder.__name__}.{module}"), name) for module in modules]
