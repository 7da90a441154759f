"""What was at each path before a run changed it, written down so that it can be put back even after a power cut.

The journal holds states, not steps: a path is noted once, as it was when the run first touched it. Undoing therefore
needs no order, can be started again if it is cut short, and is right whether or not an announced change was then made.

Nothing is copied that need not be. A file that is deleted or renamed is kept alive by a hard link. Only one that is
opened for writing is copied, and of a large one that is only appended to, the length is enough.
"""

from __future__ import annotations

import errno
import json
import os
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from rngtrace.keeper import disk
from rngtrace.keeper.changes import WRITING, Act, Change

JOURNAL_FILE = "journal"
LARGE_BYTES = 16 << 20


class Original(NamedTuple):
    """A file, folder or link as the run found it."""

    inode: str
    number: int  # the inode's, which unlike the device's is the same after a restart
    stamp: str
    mode: int
    names: int  # how many hard links it has
    owner: int
    group: int
    size: int
    accessed: int
    modified: int
    changed: int
    target: str | None  # of a symbolic link
    listing: int | None  # a digest of a folder's names
    attributes: dict[str, str]  # extended ones, in hex


def digest_of_names(names: Iterable[str]) -> int:
    return zlib.crc32(os.fsencode("/".join(sorted(names))))


def listing_of(folder: str) -> int | None:
    with suppress(OSError):
        return digest_of_names(os.listdir(folder))
    return None


def attributes_of(path: str) -> dict[str, str]:
    with suppress(OSError, AttributeError):  # only Linux has these functions
        names = os.listxattr(path, follow_symlinks=False)
        return {name: os.getxattr(path, name, follow_symlinks=False).hex() for name in names}
    return {}


def describe(path: str, status: os.stat_result) -> Original:
    return Original(
        disk.inode_of(status),
        status.st_ino,
        disk.stamp_of(status),
        status.st_mode,
        status.st_nlink,
        status.st_uid,
        status.st_gid,
        status.st_size,
        status.st_atime_ns,
        status.st_mtime_ns,
        status.st_ctime_ns,
        os.readlink(path) if stat.S_ISLNK(status.st_mode) else None,
        listing_of(path) if stat.S_ISDIR(status.st_mode) else None,
        attributes_of(path),
    )


class Journal:
    """The notes on one run. They are tables, and each line of the file sets or drops one entry of one table."""

    def __init__(self, folder: str, reusable: dict[str, str] | None = None) -> None:
        """`reusable` has the copies of large files that earlier runs left in `folder`, by `version_of` each."""
        self.folder = folder
        self.paths: dict[str, str | None] = {}  # the key of the original that was there, if there was one
        self.vacated: dict[str, bool] = {}  # the paths whose original may have been removed or renamed
        self.originals: dict[str, Original] = {}  # by key, as are the next four
        self.copies: dict[str, str] = {}  # the name in `folder` of a copy of its content
        self.links: dict[str, str] = {}  # the name in `folder` of a hard link to it
        self.appended: dict[str, bool] = {}
        self.touched: dict[str, bool] = {}  # its mode or times may have changed
        # How the run left things, where it is known to be done with them. `Authors` keeps these three.
        self.occupants: dict[str, int | None] = {}  # by path, an inode's number
        self.stamps: dict[str, str] = {}  # by inode
        self.shared: dict[str, str | bool] = {}  # the paths to leave alone: why, or true if another program changed it
        self._reusable = reusable or {}
        self._keys: dict[str, str] = {}  # by inode
        self._unmet_names: dict[str, int] = {}  # by key, how many of its hard links no change has concerned yet
        self._lines: list[str] = []
        self._must_sync = self._has_saved = False
        self._descriptor: int | None = None

    @classmethod
    def load(cls, folder: str) -> Journal:
        """The journal that a killed keeper left."""
        journal = cls(folder)
        with suppress(FileNotFoundError), open(journal.file, "rb+") as file:
            whole = 0
            with suppress(ValueError):  # a line that was cut short announced nothing
                for line in file:
                    journal._apply(*json.loads(line[: line.index(b"\n")]))
                    whole += len(line)
            file.truncate(whole)
        return journal

    @property
    def file(self) -> str:
        return os.path.join(self.folder, JOURNAL_FILE)

    def saved(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def _apply(self, table: str, key: str, *value: Any) -> None:
        if not value:
            del getattr(self, table)[key]
        else:
            getattr(self, table)[key] = Original(*value[0]) if table == "originals" else value[0]

    def put(self, table: str, key: str, value: object = True) -> None:
        if getattr(self, table).get(key, self) != value:
            self._apply(table, key, value)
            self._lines.append(json.dumps([table, key, value]) + "\n")

    def drop(self, table: str, key: str) -> None:
        if key in getattr(self, table):
            self._apply(table, key)
            self._lines.append(json.dumps([table, key]) + "\n")

    def flush(self, sync: bool = False) -> None:
        """Write the new lines. They go to the disk at once if an original depends on them."""
        if self._lines and self._descriptor is None:
            self._descriptor = os.open(self.file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            self._has_saved = True
        if self._descriptor is None:
            return
        if self._has_saved:
            disk.sync(self.folder)
        data = "".join(self._lines).encode()
        self._lines.clear()
        while data:
            data = data[os.write(self._descriptor, data) :]
        if sync or self._must_sync:
            os.fsync(self._descriptor)
        self._must_sync = self._has_saved = False

    def discard(self) -> dict[str, str]:
        """Delete the notes and what they saved, but for the copies that another run can use. Returns those."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        if not os.path.exists(self.file):
            return self._reusable
        os.unlink(self.file)
        disk.sync(self.folder)
        reusable = {}
        for name in self.links.values():
            with suppress(FileNotFoundError):
                os.unlink(self.saved(name))
        for path, key in self.paths.items():
            if (
                key in self.copies
                and self.originals[key].size > LARGE_BYTES
                and os.path.exists(self.saved(self.copies[key]))
            ):
                if (status := disk.status_of(path)) and disk.stamp_of(status) == self.originals[key].stamp:
                    reusable[version_of(status)] = self.copies[key]
        for name in {*self.copies.values(), *self._reusable.values()} - {*reusable.values()}:
            with suppress(FileNotFoundError):
                os.unlink(self.saved(name))
        return reusable

    def is_unchanged_original(self, status: os.stat_result) -> bool:
        """Whether this is a file that the run has only given another name."""
        key = self._keys.get(disk.inode_of(status))
        return key is not None and self.originals[key].stamp == disk.stamp_of(status)

    def _known_by_another_name(self, status: os.stat_result) -> str | None:
        """An inode's number is used again once it is free, so only a file with names still to be met can be known."""
        key = self._keys.get(disk.inode_of(status))
        if key is None or stat.S_ISDIR(status.st_mode) or self._unmet_names.get(key, 0) < 1:
            return None
        self._unmet_names[key] -= 1
        return key

    def _note(self, path: str, status: os.stat_result | None) -> str | None:
        """Note what is at `path`, if this is its first change. Returns the key of the original that is there now."""
        if path not in self.paths:
            if status is None and disk.is_real_folder(os.path.dirname(path)) and disk.is_hidden(path):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))  # noted as absent, it would be deleted
            key = self._known_by_another_name(status) if status else None
            if status and key is None:
                key = self._keys[disk.inode_of(status)] = str(len(self.originals))
                self.put("originals", key, describe(path, status))
                self._unmet_names[key] = status.st_nlink - 1
            self.put("paths", path, key)
            # What lies in a new folder can't be an original, so it can wait for the next sync.
            self._must_sync |= self.paths.get(os.path.dirname(path), "") is not None or status is not None
        if self.paths[path] is not None and path not in self.vacated:
            return self.paths[path]
        return self._keys.get(disk.inode_of(status)) if status else None

    def _note_name(self, path: str, status: os.stat_result | None) -> str | None:
        """Like `_note`, for a name that comes or goes, which changes its folder's times."""
        folder = os.path.dirname(path)
        if folder not in self.paths:
            self._note(folder, disk.status_of(folder))
        return self._note(path, status)

    def _mark(self, table: str, key: str, value: object = True) -> None:
        self._must_sync |= key not in getattr(self, table)
        self.put(table, key, value)

    def _holds_file(self, key: str | None) -> bool:
        return key is not None and stat.S_ISREG(self.originals[key].mode)

    def _copy(self, key: str, path: str) -> None:
        if key not in self.copies:
            name = self._reusable.get(version_of(os.lstat(path)))
            if name is None:
                name = f"copy-{os.urandom(6).hex()}"
                disk.copy(path, self.saved(name), self.originals[key].size)
                self._has_saved = True
            self._mark("copies", key, name)

    def _before_writing(self, path: str, only_appends: bool) -> None:
        status = disk.status_of(path)
        if status is None:
            self._note_name(path, None)
        elif (key := self._note(path, status)) and self._holds_file(key):
            if only_appends and status.st_size > LARGE_BYTES:
                self._mark("appended", key)
            else:
                self._copy(key, path)
            self._mark("touched", key)

    def _before_losing_name(self, path: str, stays_in_sight: bool = True) -> None:
        key = self._note_name(path, disk.status_of(path))
        if key and self._holds_file(key):
            if not stays_in_sight:  # it may be changed there unannounced
                self.drop("links", key)
            elif key not in self.links:
                with suppress(OSError):  # it is on another disk, or on one without hard links
                    os.link(path, self.saved(name := f"link-{os.urandom(6).hex()}"))
                    self._has_saved = True
                    self._mark("links", key, name)
            if key not in self.links:
                self._copy(key, path)
        if self.paths[path] is not None:
            self._mark("vacated", path)

    def before(self, change: Change, is_guarded: tuple[bool, bool] = (True, True)) -> None:
        """Save what `change` would destroy. `is_guarded` is false for the one of its two paths that is written for real."""
        act, path, to = change.act, change.path, change.to
        if act in WRITING:
            self._before_writing(path, act is Act.APPEND)
        elif act is Act.TOUCH:
            if key := self._note(path, disk.status_of(path)):
                self._mark("touched", key)
        elif act is Act.CREATE:
            self._note_name(path, None)
        elif act is Act.LINK and to:
            if is_guarded[0]:
                self._note(path, disk.status_of(path))
            if is_guarded[1]:
                self._note_name(to, None)
        else:
            if is_guarded[0]:
                self._before_losing_name(path, to is None or is_guarded[1])
            if to and is_guarded[1]:
                self._before_losing_name(to)

    def adopt(self, path: str, original: Original | None, spare: str | None) -> None:
        """Note a change that has been made already. `spare` is the name in the folder of a copy or link from before it."""
        key = None
        if original:
            key = str(len(self.originals))
            self.put("originals", key, original)
            self.put("touched", key)
            self.put("vacated", path)
            if spare:
                self.put("links" if spare.startswith("link") else "copies", key, spare)
        self.put("paths", path, key)


def version_of(status: os.stat_result) -> str:
    """Equal only while nothing at all has been done to the file."""
    return f"{disk.inode_of(status)}-{disk.stamp_of(status)}-{status.st_ctime_ns}"
