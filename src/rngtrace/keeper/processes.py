"""What other processes are doing. psutil is imported late, since most runs never need it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from rngtrace.format import CONTEXT_VARIABLE

if TYPE_CHECKING:
    import psutil


def descendants(pid: int) -> set[int]:
    """Those that are still at work."""
    import psutil

    found = set()
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                if child.status() != psutil.STATUS_ZOMBIE:
                    found.add(child.pid)
    return found - {os.getpid()}


def is_alive(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def open_files(pids: Iterable[int], unless_told: str = "w") -> set[str]:
    """The files that these have open for writing. `unless_told` is the mode to assume where only Linux would tell."""
    import psutil

    paths = set()
    for pid in pids:
        with suppress(psutil.Error, OSError, KeyError):
            files = psutil.Process(pid).open_files()
            paths |= {file.path for file in files if getattr(file, "mode", unless_told) != "r"}
    return paths


def open_elsewhere(owner: int, unless_told: str) -> set[str]:
    """The files that are open for writing in processes that `owner` has not started."""
    import psutil

    return open_files(set(psutil.pids()) - descendants(owner) - {owner, os.getpid()}, unless_told)


def traced_into(folder: str, or_longer: bool = False) -> Iterator[psutil.Process]:
    """Yield the other processes whose environment names this run's folder, or with `or_longer`, any that starts so."""
    import psutil

    mark = json.dumps(folder)[:-1] if or_longer else json.dumps(folder)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and mark in process.environ().get(CONTEXT_VARIABLE, ""):
                yield process


def kill_runs_of(check_folder: str) -> bool:
    """Kill the processes that are traced into this folder, and wait for their end. Returns whether there were any."""
    import psutil

    found = []
    for process in traced_into(os.path.join(check_folder, "run-"), or_longer=True):
        with suppress(psutil.Error):
            process.kill()
            found.append(process)
    psutil.wait_procs([process for process in found if is_alive(process.pid)], 3)
    return bool(found)


def boot_time() -> float:
    import psutil

    return psutil.boot_time()
