"""Find and load the native kernel that was built for a torch. Nothing here compiles, or imports torch."""

from __future__ import annotations

import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.speedups import PURE_PYTHON
from rngtrace.inside.record.system import read_file
from rngtrace.isolation.stdlib import os

MODULE = "rngtrace_torch_kernel"
SOURCE = os.path.join(os.path.dirname(__file__), "kernel.cpp")
DIGEST_BYTES = 16  # at the end of a build, where the system's loader does not look


def path_for(torch_folder: str) -> str:
    """Another build of torch, of Python or of the kernel has another path, so a stale build is never found."""
    libraries = os.path.join(torch_folder, "lib")
    sizes = [
        (name, os.path.getsize(os.path.join(libraries, name)))
        for name in sorted(os.listdir(libraries))
        if name.startswith(("libc10.", "libtorch_cpu.", "libtorch_python."))
    ]
    build = read_file(os.path.join(torch_folder, "version.py")) + read_file(SOURCE) + repr(sizes).encode()
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "rngtrace", f"torch-kernel-{xxh3_64_hexdigest(build)}{EXTENSION_SUFFIXES[0]}")


def sealed(build: bytes) -> bytes:
    return build + xxh3_64_hexdigest(build).encode()


def is_whole(path: str) -> bool:
    """Loading a library that is cut short kills the process, so its digest is checked first."""
    with Passing(OSError):
        build = read_file(path)
        return sealed(build[:-DIGEST_BYTES]) == build
    return False


def load_file(path: str) -> Any:
    """torch must be imported. The module is kept out of `sys.modules`."""
    loader = ExtensionFileLoader(MODULE, path)
    module = module_from_spec(ModuleSpec(MODULE, loader, origin=path))
    loader.exec_module(module)
    sys.modules.pop(MODULE, None)
    return module


def load(torch: Any) -> Any:
    """None if the Python kernel must serve."""
    with Passing(OSError, ImportError):
        if not PURE_PYTHON and is_whole(path := path_for(os.path.dirname(torch.__file__))):
            return load_file(path)
    return None
