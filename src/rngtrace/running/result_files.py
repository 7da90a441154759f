"""`--result-file`: the files that one run wrote. They are read when it ends, before it is undone."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from xxhash import xxh3_128

from rngtrace.errors import RngtraceError
from rngtrace.format.codec import plain

_MAX_TEXT_BYTES = 16 << 20


class ResultFiles:
    """Made just before a run. A file that the run does not touch is no result."""

    def __init__(self, patterns: Sequence[str], own_folder: str) -> None:
        self._patterns, self._own = patterns, os.path.join(own_folder, "")
        self._before = self._stamps()
        self.digests: dict[str, str] = {}
        self.texts: dict[str, str] = {}  # to show the first line that differs

    def _stamps(self) -> dict[str, tuple[int, int, int]]:
        found = [path for pattern in self._patterns for path in glob.glob(os.path.expanduser(pattern), recursive=True)]
        found += [os.path.join(folder, name) for path in found for folder, _, names in os.walk(path) for name in names]
        stamps = {}
        for path in sorted(set(found)):
            with suppress(OSError):
                if os.path.isfile(path) and not os.path.abspath(path).startswith(self._own):
                    status = os.stat(path)
                    stamps[path] = status.st_ctime_ns, status.st_mtime_ns, status.st_size
        return stamps

    def read(self, not_written: Callable[[list[str]], Collection[str]]) -> None:
        """Read the files that the run has changed. `not_written` picks the files that another program has changed."""
        room = _MAX_TEXT_BYTES
        changed = [path for path, stamp in self._stamps().items() if stamp != self._before.get(path)]
        of_others = not_written(changed)
        for path in changed:
            if path in of_others:
                continue
            try:
                with open(path, "rb") as file:
                    head = file.read(room + 1)
                    digest = xxh3_128(head)
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
            except OSError as error:
                raise RngtraceError(f"cannot read the result file {path}: {error.strerror}") from None
            self.digests[plain(path)] = digest.hexdigest()
            if len(head) <= room and b"\0" not in head:
                self.texts[plain(path)] = head.decode(errors="backslashreplace")
                room -= len(head)
