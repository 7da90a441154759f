"""Tell a library's files from the user's own."""

from __future__ import annotations

import sys
from functools import lru_cache

from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.system import absolute, read_file
from rngtrace.isolation.stdlib import os

_USUAL_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


@lru_cache(256)
def _installed_in(folder: str) -> frozenset[str]:
    """Return the packages and modules that an installer has put into this folder, as by `pip install --target`."""
    names: list[str] = []
    with Passing(OSError):
        for record in (
            f"{folder}{os.sep}{name}{os.sep}RECORD" for name in os.listdir(folder) if name.endswith(".dist-info")
        ):
            with Passing(OSError):
                lines = read_file(record).decode(errors="replace").splitlines()
                names += (line.partition(",")[0].partition("/")[0] for line in lines)
    return frozenset(names)


def is_installed(file: str) -> bool:
    if any(marker in file for marker in _USUAL_FOLDERS):
        return True
    path = absolute(file)
    folders = (absolute(entry) for entry in sys.path if isinstance(entry, str))
    inside = ((folder, path[len(folder) + 1 :]) for folder in folders if path.startswith(folder + os.sep))
    return any(rest.partition(os.sep)[0] in _installed_in(folder) for folder, rest in inside)
