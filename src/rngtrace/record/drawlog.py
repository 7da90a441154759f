"""The draws that are not yet in a block, kept in a memory-mapped file so that they outlive a kill."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from array import array
from contextlib import suppress

from rngtrace.format.codec import pack
from rngtrace.format.events import DrawsEvent
from rngtrace.format.tail import COUNT, FIRST, TAIL_BYTES, Tail
from rngtrace.record.speedups import speedups
from rngtrace.record.system import BINARY, real


def _map(path: str) -> mmap.mmap:
    descriptor = real.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | BINARY, 0o666)
    try:
        # Real zeros: a page of a sparse file that a full disk can't supply is a SIGBUS.
        if real.write(descriptor, bytes(TAIL_BYTES)) != TAIL_BYTES:
            raise OSError("No space left on device")
        if sys.version_info >= (3, 13) and os.name == "posix":
            return mmap.mmap(descriptor, TAIL_BYTES, trackfd=False)
        return mmap.mmap(descriptor, TAIL_BYTES)
    finally:
        real.close(descriptor)


class DrawLog(Tail):
    def __init__(self, stems: list[str], first: int) -> None:
        """Backed by `<stem>.tail` for each of `stems`, as far as the file system allows."""
        self.kept: set[str] = set()
        memory: mmap.mmap | bytearray = bytearray(TAIL_BYTES)
        with suppress(OSError, ValueError):
            for stem in stems:
                if self.kept:
                    os.link(f"{stems[0]}.tail", f"{stem}.tail")
                else:
                    memory = _map(f"{stem}.tail")
                self.kept.add(stem)
        self._stems = stems
        super().__init__(memoryview(memory))
        self.header[FIRST] = first

    @property
    def position(self) -> int:
        """How many draws this process has logged."""
        return self.header[FIRST] + self.header[COUNT]

    def block(self) -> DrawsEvent | None:
        count = self.header[COUNT]
        if not count:
            return None
        slots = array("I", self.slots[:count].tobytes())
        return DrawsEvent(
            first=self.header[FIRST],
            count=count,
            counts={str(slot): draws for slot, draws in speedups.count_slots(slots).items()},
            order=pack(slots),
            digests=pack(array("H", self.digests[:count].tobytes())),
        )

    def clear(self) -> None:
        # In this order, a kill between the two steps leaves an empty tail, not a wrong one.
        position = self.position
        self.header[COUNT] = 0
        self.header[FIRST] = position

    def abandon(self) -> None:
        """Never unmap: that closes the map's own descriptor, whose number may by now be the program's."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.memory))

    def remove_files(self) -> None:
        for stem in self._stems:
            with suppress(OSError):
                os.unlink(f"{stem}.tail")
