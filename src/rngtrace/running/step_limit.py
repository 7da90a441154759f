"""Tell when a run under `--steps` has arrived. `inside/record/step_limit.py` is the program's side."""

from __future__ import annotations

import time

import orjson
import psutil

from rngtrace.format.notes import Note

_STEP_NOTE = orjson.dumps([Note.STEP])[:-1]
_PATIENCE_S = 10.0


class Arrivals:
    """Follows the notes of the processes that take steps."""

    def __init__(self, notes: str) -> None:
        self._notes, self._read = notes, 0
        self._has_arrived: dict[int, bool] = {}  # by pid
        self._began = self._last_news = time.monotonic()

    def _catch_up(self) -> None:
        with open(self._notes, "rb") as file:
            file.seek(self._read)
            lines = file.read().split(b"\n")[:-1]  # the last is empty, or still being written
        self._read += sum(len(line) + 1 for line in lines)
        for _, pid, is_the_last in (orjson.loads(line) for line in lines if line.startswith(_STEP_NOTE)):
            self._has_arrived[pid], self._last_news = is_the_last, time.monotonic()

    @property
    def saw_a_step(self) -> bool:
        return bool(self._has_arrived)

    @property
    def has_one_arrived(self) -> bool:
        return any(self._has_arrived.values())

    def are_complete(self) -> bool:
        """Return whether all have taken their last step, or the others seem to wait for those that have."""
        self._catch_up()
        is_one_behind = any(psutil.pid_exists(pid) for pid, arrived in self._has_arrived.items() if not arrived)
        patience = max(_PATIENCE_S, (self._last_news - self._began) / 4) if is_one_behind else 0.2
        return self.has_one_arrived and time.monotonic() > self._last_news + patience
