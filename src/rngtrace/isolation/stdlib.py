"""The tracer's own copies of standard modules, which a program's mocks and frozen clocks can't reach.

Holding on to a function is not enough: `os.path.abspath` itself calls `os.getcwd`, and `linecache` calls `os.stat`.
So a copy's functions are made anew, to look their names up in the copy, and the modules that they use are copied too.
Classes and mutable objects, such as `linecache.cache`, stay shared. Code that runs in a traced program imports its
standard modules from here, except `sys` and `threading`, whose variables change; of those it imports single functions.
"""

from __future__ import annotations

import ast
import builtins
import ctypes
import dis
import functools
import gc
import importlib
import inspect
import json
import linecache
import os
import re
import shutil
import signal
import struct
import sys
import time
import tokenize
import weakref
import zlib
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

__all__ = [
    "ast",
    "ctypes",
    "dis",
    "functools",
    "gc",
    "inspect",
    "json",
    "linecache",
    "os",
    "re",
    "shutil",
    "signal",
    "struct",
    "time",
    "weakref",
    "zlib",
]

_ORIGINALS: dict[str, ModuleType] = {name: globals()[name] for name in __all__}
_USED_BY_THEM = (os.path, tokenize, *map(importlib.import_module, ("genericpath", "stat", os.name)))
_copies = {module: ModuleType(module.__name__) for module in (*_ORIGINALS.values(), *_USED_BY_THEM)}
_namespaces = {id(vars(module)): vars(copy) for module, copy in _copies.items()}


def _import(name: str, *arguments: Any, _original: Any = builtins.__import__) -> Any:
    """For what a copied function imports as it runs."""
    return next((copy for copy in _copies.values() if copy.__name__ == name), None) or _original(name, *arguments)


def _copy_of(value: Any) -> Any:
    if type(value) is ModuleType:
        return _copies.get(value, value)
    if type(value) is not FunctionType or id(value.__globals__) not in _namespaces:
        return value
    copy = FunctionType(value.__code__, _namespaces[id(value.__globals__)], None, value.__defaults__, value.__closure__)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


def _fill_copies() -> None:
    own_builtins = {**vars(builtins), "__import__": _import}
    for namespace in _namespaces.values():
        namespace["__builtins__"] = own_builtins
    for module, copy in _copies.items():
        vars(copy).update({name: _copy_of(value) for name, value in vars(module).items() if name != "__builtins__"})
    # A block may be opened under a mock. Those are put in `os`, and seldom in the C module that it took them from.
    vars(_copies[os]).update({name: value for name, value in vars(sys.modules[os.name]).items() if callable(value)})
    if type(os.environ) is os._Environ:  # the same variables, without a mock of `os.environ.get`
        _copies[os].environ = environ = object.__new__(os._Environ)  # type: ignore[attr-defined]
        vars(environ).update({name: value for name, value in vars(os.environ).items() if not hasattr(environ, name)})


if not TYPE_CHECKING:
    _fill_copies()
    globals().update({name: _copies[module] for name, module in _ORIGINALS.items()})
