"""Keep files that an undo takes away, such as those that run 1 wrote, in the check's folder."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from rngtrace.keeper import disk
from rngtrace.keeper.changes import is_within
from rngtrace.keeper.journal import Journal


def written_in(journal: Journal) -> Iterator[tuple[str, int]]:
    """Yield the files and links that the run has left, in the order in which it began them.

    With each comes the byte at which the run's own part starts.
    """
    for path in (path for path in journal.paths if path not in journal.shared):
        status, key = disk.status_of(path), journal.paths[path]
        if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            original = journal.originals[key] if key else None
            if original is None or original.number != status.st_ino:
                yield path, 0
            elif original.stamp != disk.stamp_of(status):
                yield path, original.size if key in journal.appended and key not in journal.copies else 0


class Outputs:
    """One set of files. They get their names back only when the command ends, or a later run might find them."""

    def __init__(self, storage: str, working_folder: str, unless_in: Outputs | None = None) -> None:
        """A file that is the same in `unless_in` is left out."""
        self._storage, self._working_folder, self._unless_in = storage, working_folder, unless_in
        self.stored: dict[str, str] = {}  # by the path that it had
        self.missed: list[str] = []  # for want of room or permission

    def _is_known(self, path: str, source: str) -> bool:
        known = self._unless_in.stored.get(path) if self._unless_in else None
        if known is None:
            return False
        if os.path.islink(known) or os.path.islink(source):
            return os.path.islink(known) and os.path.islink(source) and os.readlink(known) == os.readlink(source)
        return disk.have_same_bytes(known, source)

    def add(self, path: str, source: str, may_move: bool, start: int = 0) -> None:
        """Keep `source`, from byte `start` on, as the file that was at `path`."""
        target = os.path.join(self._storage, f"output-{os.urandom(6).hex()}")
        try:
            status = os.lstat(source)
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) or self._is_known(path, source):
                return
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(source), target)
            elif start:
                with open(source, "rb") as reader, open(target, "wb") as writer:
                    reader.seek(start)
                    shutil.copyfileobj(reader, writer)
            elif not (may_move and status.st_nlink == 1 and _rename(source, target)):
                disk.copy(source, target, status.st_size)
                os.chmod(target, stat.S_IMODE(status.st_mode) & 0o777 | stat.S_IRUSR)
            self.stored[path] = target
        except OSError:
            self.missed.append(path)

    def lay_out(self, folder: str) -> None:
        """Put the files below `folder`: by their path from the working folder, or else in `outside` by their whole path."""
        for path, stored in self.stored.items():
            if is_within(path, self._working_folder):
                target = os.path.join(folder, os.path.relpath(path, self._working_folder))
            else:
                target = os.path.join(folder, "outside", os.path.splitdrive(path)[1].lstrip(os.sep))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            while os.path.lexists(target):
                target += "~"
            os.replace(stored, target)


def _rename(source: str, target: str) -> bool:
    with suppress(OSError):  # it is on another disk
        os.rename(source, target)
        return True
    return False
