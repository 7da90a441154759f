"""Wait for a program, pass signals on to it, and leave none of its processes behind."""

from __future__ import annotations

import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import psutil

from rngtrace.keeper.processes import traced_into

_GRACE_S = 3.0
_PASSED_ON = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _describe(process: psutil.Process) -> str:
    """Its arguments may be secret."""
    with suppress(psutil.Error):
        return f"{process.name()} (pid {process.pid})"
    return f"pid {process.pid}"


class Supervisor:
    """The program shares our process group, so that the terminal and job control treat it as if we weren't there."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._family: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._family.add(psutil.Process(process.pid))
        self._witness: subprocess.Popen[bytes] | None = None
        self.signalled: int | None = None

    def _note_family(self) -> None:
        """From every member, since one whose parent has died is no longer among the program's descendants."""
        self._family = set(filter(_is_alive, self._family))
        descendants: set[psutil.Process] = set()
        for member in sorted(self._family, key=psutil.Process.create_time):
            if member not in descendants:
                with suppress(psutil.Error):
                    descendants.update(member.children(recursive=True))
        self._family |= descendants

    def _post_witness(self) -> None:
        """An idle process in our group: if a signal kills it too, the program has had that signal already."""
        with suppress(OSError):
            self._witness = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def _dismiss_witness(self) -> None:
        if self._witness and self._witness.stdin:
            self._witness.stdin.close()
            self._witness.wait()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number in (signal.SIGINT, signal.SIGTERM) or number == getattr(signal, "SIGHUP", None):
            self.signalled = number
        self._note_family()
        self._dismiss_witness()
        if self._witness and self._witness.returncode == 0:
            self._process.send_signal(number)
        self._post_witness()

    def wait(self, limit: float | None, has_shown_enough: Callable[[], bool] | None = None) -> bool:
        """Returns whether the program had to be stopped."""
        self._post_witness()
        previous: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
            previous = {number: signal.signal(number, self._on_signal) for number in heeded}
        deadline = None if limit is None else time.monotonic() + limit
        stopped, pause = False, 0.25 if has_shown_enough else 1
        try:
            while self._process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(pause if deadline is None else min(pause, max(deadline - time.monotonic(), 0)))
                # Once the program has died, its orphans can no longer be told from other processes.
                self._note_family()
                is_late = deadline is not None and time.monotonic() >= deadline
                if (is_late or (has_shown_enough and has_shown_enough())) and self._process.poll() is None:
                    stopped = True
                    self._end_all()
            if self.signalled:
                self._end_all()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            self._dismiss_witness()
        return stopped

    def end_leftovers(self, run: str) -> list[str]:
        """End what is still at work a moment after the program has ended, since it could go on writing. Returns its names."""
        deadline = time.monotonic() + _GRACE_S
        # A launcher is gone before anyone can note its children, but each has the run's folder in its environment.
        while (left := list(filter(_is_alive, {*self._family, *traced_into(run)}))) and time.monotonic() < deadline:
            time.sleep(0.05)
        names = sorted(map(_describe, left))
        if left:
            self._family.update(left)
            self._end_all()
        return names

    def _end_all(self) -> None:
        for number in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
            self._note_family()
            for member in self._family:
                with suppress(psutil.Error):
                    member.send_signal(number)
            deadline = time.monotonic() + _GRACE_S
            while time.monotonic() < deadline and (self._process.poll() is None or any(map(_is_alive, self._family))):
                time.sleep(0.02)
