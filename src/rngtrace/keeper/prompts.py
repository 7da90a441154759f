"""What was typed at the program's prompts, for its later runs. It may be a password, so it stays in memory."""

from __future__ import annotations

from collections import defaultdict, deque

TERMINAL = "terminal"  # the way in for bytes that are read from standard input; the others are functions' names


class Answers:
    def __init__(self) -> None:
        self._typed: dict[str, list[bytes]] = defaultdict(list)  # by the way that they came in
        self._left: dict[str, deque[bytes]] = {}
        self._reads_before = 0  # of the terminal, when a function last had to ask

    def rewind(self) -> None:
        """A new run begins."""
        self._left = {way: deque(typed) for way, typed in self._typed.items()}

    def note(self, way: str, typed: bytes) -> None:
        if way != TERMINAL:  # the function may have read the terminal for it, and won't next time
            del self._typed[TERMINAL][self._reads_before :]
        self._typed[way].append(typed)

    def recall(self, way: str, most: int | None = None) -> bytes | None:
        """The next answer that an earlier run was given. None if this run is the first to get so far."""
        if not (left := self._left.get(way)):
            if way != TERMINAL:
                self._reads_before = len(self._typed[TERMINAL])
            return None
        typed = left.popleft()
        if most is not None and len(typed) > most:
            left.appendleft(typed[most:])
        return typed[:most]
