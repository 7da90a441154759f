"""One command at a time guards a working folder. The lock's file also says where that command's journal is."""

from __future__ import annotations

import errno
import json
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rngtrace.folders import DEFAULT_FOLDER, IGNORE_FILE, make_folder_of_runs
from rngtrace.keeper import disk

HEARTBEAT_FILE = "alive"
_LOCK_FILE = "files.lock"
_SILENCE_S = 60.0

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Holder(NamedTuple):
    """The command that has the lock, or had it when it was killed."""

    working_folder: str
    storage: str
    host: str
    pid: int


def last_heartbeat(storage: str) -> float:
    """When the keeper of this storage was last alive, by the disk's clock."""
    with suppress(OSError):
        return os.stat(os.path.join(storage, HEARTBEAT_FILE)).st_mtime
    return 0.0


class FolderLock:
    def __init__(self, working_folder: str, fallback: str) -> None:
        """The lock is kept in `fallback` if the working folder can't be written to."""
        self._working_folder = working_folder
        self.folder = os.path.join(working_folder, DEFAULT_FOLDER)
        self._path = os.path.join(self.folder, _LOCK_FILE)
        self._fallback = os.path.join(fallback, f"{zlib.crc32(os.fsencode(working_folder)):08x}.lock")
        self._descriptor = -1

    def _open(self) -> int:
        try:
            make_folder_of_runs(self.folder)
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            os.makedirs(os.path.dirname(self._fallback), exist_ok=True)
            self._path = self._fallback
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)

    def _holder(self) -> Holder | None:
        with suppress(ValueError, TypeError):
            holder = Holder(*json.loads(os.read(self._descriptor, 1 << 16)))
            return holder if holder.working_folder == self._working_folder else None  # or the folder was copied
        return None

    def _try(self) -> tuple[bool, Holder | None]:
        self._descriptor = self._open()
        is_locked = True
        try:
            _take(self._descriptor)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES, errno.EDEADLK):
                return False, None
            is_locked = False  # this file system has no locks
        with suppress(FileNotFoundError):  # the last holder removes the file
            if os.path.samestat(os.fstat(self._descriptor), os.stat(self._path)):
                holder = self._holder()
                # On some clusters a lock binds only the machine that took it.
                may_be_alive = holder and (holder.host != socket.gethostname() or not is_locked)
                return not (holder and may_be_alive and _is_beating(holder.storage)), holder
        return False, None

    def acquire(self, while_waiting: Callable[[], None]) -> Holder | None:
        """Wait for the lock. Returns its last holder, if that did not finish."""
        while True:
            is_ours, holder = self._try()
            if is_ours:
                return holder
            os.close(self._descriptor)
            while_waiting()
            time.sleep(0.05)

    def point_at(self, storage: str) -> None:
        os.ftruncate(self._descriptor, 0)
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        holder = Holder(self._working_folder, storage, socket.gethostname(), os.getpid())
        os.write(self._descriptor, json.dumps(holder).encode())
        os.fsync(self._descriptor)
        for folder in (os.path.dirname(self._path), self._working_folder):
            disk.sync(folder)

    def release(self) -> None:
        with suppress(OSError):
            os.ftruncate(self._descriptor, 0)
            os.unlink(self._path)
            if os.listdir(self.folder) == [IGNORE_FILE]:  # the runs went elsewhere
                os.unlink(os.path.join(self.folder, IGNORE_FILE))
                os.rmdir(self.folder)
        os.close(self._descriptor)


def _is_beating(storage: str) -> bool:
    return time.time() - last_heartbeat(storage) < _SILENCE_S
