"""Tell the run's changes to a file from those that another program made afterwards, which must not be undone.

While the run has a file open, whatever happens to it is taken for the run's doing. Once it has let go, the journal
notes how it left the file. If the file is found in another state later, someone else has changed it.
"""

from __future__ import annotations

import ctypes
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from rngtrace.keeper import disk
from rngtrace.keeper.journal import Journal

_IN_CLOSE_WRITE, _IN_OPEN = 0x8, 0x20
_EVENT = struct.Struct("iIII")


@dataclass
class _OpenFile:
    inode: str
    path: str  # the latest that the run used
    writers: int = 0  # how many times the run has it open for writing


class Closings:
    """Linux's inotify, which tells when a file that was open for writing is closed, also by a child or a memory map."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)  # -1 if the user has too many

    def follow(self, path: str) -> int:
        """Returns the number that the file's closings will have, or -1."""
        # Openings are of no interest, but keep two closings in a row from being reported as one.
        return int(self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _IN_CLOSE_WRITE | _IN_OPEN))

    def forget(self, number: int) -> None:
        self._libc.inotify_rm_watch(self._descriptor, number)

    def read(self) -> Iterator[int]:
        with suppress(OSError):
            while True:
                for number, mask, _, _ in _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16)):
                    if mask & _IN_CLOSE_WRITE:
                        yield number


class Authors:
    def __init__(self, journal: Journal, closings: Closings | None = None) -> None:
        self._journal, self.closings = journal, closings
        self._open: dict[int, _OpenFile] = {}
        self._by_inode: dict[str, _OpenFile] = {}
        self._calls = 0  # under way, in any of the run's threads
        self._finished: set[str] = set()  # paths to look at once no call is

    def someone_else_changed(self, path: str) -> bool:
        journal, status = self._journal, disk.status_of(path)
        if path in journal.shared:
            return True
        if status is None and disk.is_hidden(path):
            return False
        if path in journal.occupants and journal.occupants[path] != (status and status.st_ino):
            return True
        return bool(status and journal.stamps.get(disk.inode_of(status)) not in (None, disk.stamp_of(status)))

    def unsettle(self, paths: Iterable[str]) -> None:
        """The run is about to change these."""
        for path in paths:
            self._journal.drop("occupants", path)
            if status := disk.status_of(path):
                self._journal.drop("stamps", disk.inode_of(status))

    def settle(self, path: str, content: bool = True) -> None:
        """Note how the run has left `path`; with `content`, it does not have the file open any more."""
        status = disk.status_of(path)
        if status is None and disk.is_hidden(path):
            return
        self._journal.put("occupants", path, status and status.st_ino)
        if content and status and stat.S_ISREG(status.st_mode):
            self._journal.put("stamps", disk.inode_of(status), disk.stamp_of(status))

    def call_begins(self) -> None:
        self._calls += 1

    def _count_opening(self, way: str, path: str) -> bool:
        """Returns whether `way` still leads to a file."""
        number = self.closings.follow(way) if self.closings else -1
        try:
            inode = disk.inode_of(os.stat(way))
        except OSError:
            return False
        # One that can't be followed counts as open to the end.
        file = self._open.setdefault(number, _OpenFile(inode, path)) if number >= 0 else _OpenFile(inode, path)
        self._by_inode[inode], file.path = file, path
        file.writers += 1
        return True

    def call_ends(self, paths: Iterable[str], opened: str | None) -> None:
        """`opened` leads to the file that the call has opened for writing."""
        paths = list(paths)
        # A thread that is killed takes its descriptors along, but the file's closing is reported all the same.
        if opened and not self._count_opening(opened, paths[0]):
            self._count_opening(paths[0], paths[0])
        self._finished.update(paths)
        self._calls -= 1
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the files that have been closed."""
        if self._calls:  # one of them may be opening the file again
            return
        for number in self.closings.read() if self.closings else ():
            if file := self._open.get(number):
                file.writers -= 1
                self._finished.add(file.path)
                status = disk.status_of(file.path)
                if file.writers < 0 and status and disk.inode_of(status) == file.inode:
                    self._journal.put("shared", file.path)
        while self._finished:
            path = self._finished.pop()
            status = disk.status_of(path)
            if status and (file := self._by_inode.get(disk.inode_of(status))):
                file.path = path
                is_closed = file.writers == 0
            else:
                key = self._journal.paths.get(path)
                is_closed = bool(key and status and disk.stamp_of(status) == self._journal.originals[key].stamp)
                is_closed = is_closed and key not in self._journal.copies and key not in self._journal.appended
            if path not in self._journal.occupants or (status and self._journal.occupants[path] == status.st_ino):
                self.settle(path, is_closed)
        self._journal.flush()

    def close(self) -> None:
        if self.closings:
            for number in self._open:
                self.closings.forget(number)
