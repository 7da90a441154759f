"""The draws that are not yet in a block, kept in a memory-mapped file so that they outlive a kill."""

from __future__ import annotations

import mmap
from array import array

from rngtrace.format.codec import pack
from rngtrace.format.events import DrawsEvent
from rngtrace.format.tail import COUNT, FIRST, TAIL_BYTES, Tail
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.system import BINARY
from rngtrace.isolation.stdlib import ctypes, os, weakref

if os.name == "posix":
    _libc = ctypes.CDLL(None)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_mapped: dict[int, object] = {}


def _map_without_descriptor(descriptor: int) -> memoryview:
    """Before Python 3.13 the `mmap` module keeps a descriptor of its own, which the program would find."""
    address = _libc.mmap(None, TAIL_BYTES, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
    if address == -1:
        raise OSError("this file system can't map a file")
    memory = (ctypes.c_char * TAIL_BYTES).from_address(address)
    _mapped[address] = weakref.ref(memory, lambda _, unmap=_libc.munmap, size=TAIL_BYTES: unmap(address, size))  # type: ignore[misc]
    return memoryview(memory).cast("B")


def _map(path: str) -> memoryview:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | BINARY, 0o666)
    try:
        # Real zeros: a page of a sparse file that a full disk can't supply is a SIGBUS.
        if os.write(descriptor, bytes(TAIL_BYTES)) != TAIL_BYTES:
            raise OSError("No space left on device")
        return (
            _map_without_descriptor(descriptor) if os.name == "posix" else memoryview(mmap.mmap(descriptor, TAIL_BYTES))
        )
    finally:
        os.close(descriptor)


class DrawLog(Tail):
    def __init__(self, stems: list[str], first: int) -> None:
        """Backed by `<stem>.tail` for each of `stems`, as far as the file system allows."""
        self.kept: set[str] = set()
        memory = memoryview(bytearray(TAIL_BYTES))
        with Passing(OSError, ValueError):
            for stem in stems:
                if self.kept:
                    os.link(f"{stems[0]}.tail", f"{stem}.tail")
                else:
                    memory = _map(f"{stem}.tail")
                self.kept.add(stem)
        self._stems = stems
        super().__init__(memory)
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
        self.header[COUNT], self.header[FIRST] = 0, position

    def remove_files(self) -> None:
        for stem in self._stems:
            with Passing(OSError):
                os.unlink(f"{stem}.tail")
