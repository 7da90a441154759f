"""Put every path in a journal back as it was. If this is cut short, it can be started again."""

from __future__ import annotations

import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from rngtrace.keeper import ORIGINALS_FOLDER, disk
from rngtrace.keeper.journal import LARGE_BYTES, Journal, Original, attributes_of, listing_of
from rngtrace.keeper.outputs import Outputs

SHARED = "another program has changed it too"
OTHER_NAMES = "it is back, but another hard link to it may have kept the run's change"


class Undo:
    def __init__(self, journal: Journal, outputs: Outputs | None, cache_names: Collection[str] = ()) -> None:
        """What the run wrote goes to `outputs`, or is deleted. The paths in `journal.shared` are left alone."""
        self._journal, self._outputs, self._cache_names = journal, outputs, cache_names
        self.failures: dict[str, str] = {}  # for each path that is not as it was, the reason
        self._places: dict[str, str] = {}  # by key, a path that holds the file, for its other names to link to
        self._known_names = Counter(journal.paths.values())
        self._to_sync: set[str] = set()
        statuses = filter(None, map(disk.status_of, journal.shared))
        self._shared_inodes = set(map(disk.inode_of, statuses))

    def run(self) -> None:
        journal = self._journal
        for path, reason in journal.shared.items():
            if self._is_left_changed(path):
                self.failures[path] = reason if isinstance(reason, str) else SHARED
        # From here on the changes are ours, so how the run left things says nothing any more.
        with suppress(OSError):  # on a full disk, undoing is what makes room
            for table in ("occupants", "stamps"):
                for key in list(getattr(journal, table)):
                    journal.drop(table, key)
            journal.flush(sync=True)
        outermost_first = sorted(journal.paths.keys() - journal.shared.keys(), key=len)
        for step, paths in (
            (self._open_up, outermost_first),
            (self._keep_if_rewritten, outermost_first),
            (self._clear, reversed(outermost_first)),
            (self._find_survivor, outermost_first),
            (self._bring_back, outermost_first),
            (self._reset_details, reversed(outermost_first)),
        ):
            for path in paths:
                with self._noting_failure(path):
                    step(path, journal.paths[path])
        for folder in self._to_sync:
            disk.sync(folder)

    def hand_over_originals(self, working_folder: str) -> set[str]:
        """Put what was saved of the files that could not be put back into the check's folder. Returns their paths."""
        journal, originals = self._journal, Outputs(self._journal.folder, working_folder)
        for path in self.failures:
            key = journal.paths[path] or ""
            if name := journal.copies.get(key) or journal.links.get(key):
                if os.path.exists(saved := journal.saved(name)) and saved not in originals.stored.values():
                    originals.stored[path] = saved
        originals.lay_out(os.path.join(os.path.dirname(journal.folder), ORIGINALS_FOLDER))
        return set(originals.stored)

    @contextmanager
    def _noting_failure(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failures.setdefault(path, error.strerror or str(error))

    def _is_left_changed(self, path: str) -> bool:
        """Whether a change of the run's stays behind at a path that another program has changed too."""
        journal, status = self._journal, disk.status_of(path)
        key = journal.paths[path]
        original = journal.originals[key] if key else None
        if status and (stat.S_ISDIR(status.st_mode) or not (status.st_size or (original and original.size))):
            return False  # a folder, or an empty file such as a lock
        if original is None or key is None:
            return status is not None and journal.occupants.get(path, True) is not None
        if journal.occupants.get(path) == original.number and journal.stamps.get(original.inode) == original.stamp:
            return False
        with suppress(OSError):
            return not (key in journal.copies and disk.have_same_bytes(journal.saved(journal.copies[key]), path))
        return True

    def _is_in_place(self, path: str, key: str | None, status: os.stat_result) -> bool:
        """Whether what is at `path` is its original, whatever has been done to its content."""
        if key is None:
            return False
        original = self._journal.originals[key]
        if stat.S_IFMT(status.st_mode) != stat.S_IFMT(original.mode):
            return False
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(path) == original.target
        return not stat.S_ISREG(status.st_mode) or path not in self._journal.vacated or status.st_ino == original.number

    def _has_other_content(self, path: str, key: str) -> bool:
        journal, status = self._journal, os.lstat(path)
        original = journal.originals[key]
        if key not in journal.copies:
            return key in journal.appended and status.st_size > original.size
        if original.size > LARGE_BYTES and (disk.stamp_of(status), status.st_ctime_ns) == (
            original.stamp,
            original.changed,
        ):
            return False
        return not disk.have_same_bytes(journal.saved(journal.copies[key]), path)

    def _open_up(self, path: str, key: str | None) -> None:
        """The run may have made a folder or a file read-only."""
        journal, status = self._journal, disk.status_of(path)
        if status and (key is None or key in journal.touched or path in journal.vacated):
            is_folder = stat.S_ISDIR(status.st_mode)
            needs_writing = is_folder or (key in journal.copies and self._is_in_place(path, key, status))
            if needs_writing and not os.access(path, os.R_OK | os.W_OK | (os.X_OK if is_folder else 0)):
                with suppress(OSError):
                    os.chmod(path, status.st_mode | (stat.S_IRWXU if is_folder else stat.S_IRUSR | stat.S_IWUSR))

    def _keep_if_rewritten(self, path: str, key: str | None) -> None:
        journal, status = self._journal, disk.status_of(path)
        if self._outputs and key and status and stat.S_ISREG(status.st_mode) and self._is_in_place(path, key, status):
            if self._has_other_content(path, key):
                self._outputs.add(path, path, False, 0 if key in journal.copies else journal.originals[key].size)

    def _clear(self, path: str, key: str | None) -> None:
        """Take away what the run has put at `path`."""
        status = disk.status_of(path)
        if status is None or self._is_in_place(path, key, status):
            return
        self._to_sync.add(os.path.dirname(path))
        if not stat.S_ISDIR(status.st_mode):
            if self._outputs and not self._journal.is_unchanged_original(status):
                self._outputs.add(path, path, may_move=True)
            with suppress(FileNotFoundError):
                os.unlink(path)
        elif set(os.listdir(path)) <= set(self._cache_names):  # otherwise it holds what is kept, or is not the run's
            shutil.rmtree(path)

    def _make_anew(self, path: str, key: str) -> None:
        journal, original = self._journal, self._journal.originals[key]
        if key in self._places:
            os.link(self._places[key], path)
        elif key in journal.links and not (key in journal.copies and original.inode in self._shared_inodes):
            os.link(journal.saved(journal.links[key]), path)
        elif key in journal.copies:
            disk.copy(journal.saved(journal.copies[key]), path, original.size)
        elif original.target is not None:
            os.symlink(original.target, path)
        elif stat.S_ISDIR(original.mode):
            os.mkdir(path)
        elif stat.S_ISREG(original.mode):
            raise OSError("it was changed before a copy could be made")
        else:
            os.mknod(path, original.mode)

    def _find_survivor(self, path: str, key: str | None) -> None:
        if key and (status := disk.status_of(path)) and stat.S_ISREG(status.st_mode):
            self._places[key] = path

    def _bring_back(self, path: str, key: str | None) -> None:
        if key is None:
            return
        status = disk.status_of(path)
        if status is None:
            if not disk.is_real_folder(os.path.dirname(path)):
                raise OSError("its folder is gone")
            self._to_sync.add(os.path.dirname(path))
            self._make_anew(path, key)
            self._find_survivor(path, key)
        elif not self._is_in_place(path, key, status):
            raise OSError("something else is in its place")
        if key in self._places and (status or key in self._journal.links):
            self._rewrite(path, key)

    def _rewrite(self, path: str, key: str) -> None:
        journal, size = self._journal, self._journal.originals[key].size
        if disk.inode_of(os.lstat(path)) in self._shared_inodes:
            return
        self._open_up(path, key)
        if not self._has_other_content(path, key):
            return
        if key in journal.copies:
            disk.write_over(journal.saved(journal.copies[key]), path, size)
        else:
            os.truncate(path, size)
            self._to_sync.add(path)

    def _reset_details(self, path: str, key: str | None) -> None:
        journal, status = self._journal, disk.status_of(path)
        if key is None or status is None or path in self.failures or disk.inode_of(status) in self._shared_inodes:
            return
        original = journal.originals[key]
        is_ours_to_reset = key in journal.touched or (path in journal.vacated and key not in journal.links)
        if is_ours_to_reset:
            _reset_mode(path, original, status)
        # Programs find their latest run by its folder's time. But if others have added to it, that time is theirs.
        has_old_content = listing_of(path) == original.listing if stat.S_ISDIR(status.st_mode) else is_ours_to_reset
        if has_old_content and status.st_mtime_ns != original.modified:
            with suppress(PermissionError, NotImplementedError):  # only its owner may
                is_link = stat.S_ISLNK(status.st_mode)
                os.utime(path, ns=(original.accessed, original.modified), follow_symlinks=not is_link)
        is_a_copy = stat.S_ISREG(status.st_mode) and status.st_ino != original.number and path in journal.vacated
        if is_a_copy and key in journal.touched and original.names > self._known_names[key]:
            raise OSError(OTHER_NAMES)


def _reset_mode(path: str, original: Original, status: os.stat_result) -> None:
    if (status.st_uid, status.st_gid) != (original.owner, original.group):
        with suppress(PermissionError):
            os.lchown(path, original.owner, original.group)
    attributes = attributes_of(path)
    for name in attributes.keys() | original.attributes.keys():
        with suppress(OSError):
            if name not in original.attributes:
                os.removexattr(path, name, follow_symlinks=False)
            elif attributes.get(name) != original.attributes[name]:
                os.setxattr(path, name, bytes.fromhex(original.attributes[name]), follow_symlinks=False)
    if os.lstat(path).st_mode != original.mode and not stat.S_ISLNK(original.mode):
        os.chmod(path, stat.S_IMODE(original.mode))
