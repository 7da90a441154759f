"""Tell when a run under `--steps` has arrived. `inside/record/step_limit.py` is the program's side."""

from __future__ import annotations

import time

import orjson
import psutil

from rngtrace.format.notes import Note

_STEP_NOTE = orjson.dumps([Note.STEP])[:-1]
PATIENCE_S = 10.0


class Arrivals:
    """Follows the notes of the processes that take steps."""

    def __init__(self, notes: str) -> None:
        self._notes, self._read = notes, 0
        self.behind = 0  # processes that have not arrived, once one has
        self._has_arrived: dict[int, bool] = {}  # by pid
        self._began, self._longest_step = time.monotonic(), 0.0
        self._last_news: dict[int, float] = {}

    def _catch_up(self) -> None:
        with open(self._notes, "rb") as file:
            file.seek(self._read)
            lines = file.read().split(b"\n")[:-1]  # the last is empty, or still being written
        self._read += sum(len(line) + 1 for line in lines)
        for _, pid, is_the_last in (orjson.loads(line) for line in lines if line.startswith(_STEP_NOTE)):
            now = time.monotonic()
            self._longest_step = max(self._longest_step, now - self._last_news.get(pid, now))
            self._last_news[pid] = now
            self._has_arrived[pid] = self._has_arrived.get(pid) or is_the_last  # another of its threads may go on

    @property
    def saw_a_step(self) -> bool:
        return bool(self._has_arrived)

    @property
    def has_one_arrived(self) -> bool:
        return any(self._has_arrived.values())

    def are_complete(self) -> bool:
        """Return whether all have taken their last step, or the others have ceased to, as if they waited for those."""
        self._catch_up()
        if not self.has_one_arrived:
            return False
        self.behind = sum(psutil.pid_exists(pid) for pid, arrived in self._has_arrived.items() if not arrived)
        last_news = max(self._last_news.values())
        patience = max(PATIENCE_S, (last_news - self._began) / 4, 2 * self._longest_step) if self.behind else 0.2
        return time.monotonic() > last_news + patience
