"""Decide which of a run's changes matter, and have the journal save what they would destroy."""

from __future__ import annotations

import errno
import os
import re
import stat
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress

from rngtrace.keeper import disk, processes
from rngtrace.keeper.authors import Authors, Closings
from rngtrace.keeper.changes import WRITING, Act, Change, RealPaths, is_within
from rngtrace.keeper.journal import Journal

_LOOK_AGAIN_S = 2.0  # at what other processes have open, which takes a while
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Refused(Exception):
    """A change that can't be undone, and so must not be made."""

    def __init__(self, message: str, number: int = errno.EPERM, is_error: bool = True) -> None:
        super().__init__(message)
        self.number = number  # what the call fails with
        self.is_error = is_error  # false if the check can still report what it knows


class Guard:
    """Its methods are called from several threads, which take turns under `lock`."""

    def __init__(self, storage: str, real: RealPaths, own_output: Iterable[str], owner: int) -> None:
        """`own_output` has the inodes of the files that rngtrace prints to, and `owner` is its pid."""
        self.lock = threading.RLock()
        self.is_on = False
        self.refusal: Refused | None = None
        self.real, self._own_output = real, frozenset(own_output)
        self._storage = storage
        # The rest of the check's folder may well be the user's, as with `-o .`
        runs = re.escape(os.path.join(os.path.dirname(storage), "run-"))
        self._own = re.compile(rf"({runs}\d+|{re.escape(storage)})({re.escape(os.sep)}|$)")
        self.has_filled_kept_path = False  # the run has made a file that is to stay
        self.cached_files = 0  # that it has made in caches
        self.emptyings: Counter[str] = Counter()  # how often it has written each file anew
        self._owner = owner
        self._open_elsewhere: set[str] = set()
        self._look_again = 0.0
        self._closings: Closings | None = None
        self.journal = Journal(storage)
        self.authors = Authors(self.journal)

    def follow_closings(self) -> None:
        with self.lock:
            self._closings = self._closings or Closings()
            self.authors.closings = self._closings

    def start_afresh(self) -> None:
        """Forget the changes that have been undone."""
        self.authors.close()
        self.journal = Journal(self._storage, self.journal.discard())
        self.authors = Authors(self.journal, self._closings)

    def is_guarded(self, path: str) -> bool:
        return path in self.journal.paths or not (self._own.match(path) or path in self.real)

    def is_own_output(self, status: os.stat_result) -> bool:
        return disk.inode_of(status) in self._own_output

    def _can_succeed(self, change: Change) -> bool:
        """False if the call will fail, or change nothing that is ours to put back."""
        status = disk.status_of(change.path)
        if (status is None and disk.is_hidden(change.path)) or (change.to and disk.is_hidden(change.to)):
            return False
        if change.act is Act.CREATE or (status is None and change.act in WRITING):
            return status is None and os.path.isdir(os.path.dirname(change.path))
        if status is None or (self.is_own_output(status) and change.act not in (Act.REMOVE, Act.MOVE)):
            return False
        if change.act in WRITING:
            return stat.S_ISREG(status.st_mode) and os.access(change.path, os.W_OK)
        if change.to is None:
            return True
        return os.path.isdir(os.path.dirname(change.to)) and not (change.act is Act.LINK and os.path.lexists(change.to))

    def _count(self, change: Change) -> None:
        """Note what the check wants to know of a run beyond its journal."""
        if self.real.is_kept(made := change.to or change.path) and not os.path.lexists(made):
            self.has_filled_kept_path |= change.act not in (Act.REMOVE, Act.TOUCH)
        elif change.act in (Act.EMPTY, Act.WRITE, Act.MOVE) and self.real.is_a_download(made):
            self.cached_files += not os.path.lexists(made)
        if change.act in (Act.EMPTY, Act.MOVE):
            self.emptyings[made] += 1

    def _parts(self, change: Change, afterwards: ExitStack) -> Iterator[tuple[Change, tuple[bool, bool]]]:
        """The change, and for a folder that is renamed, one for all that is in it; each with which paths are guarded."""
        if change.act in (Act.REMOVE, Act.MOVE):
            if is_within(change.path, self._storage) or (change.to and is_within(self._storage, change.path)):
                folder = os.path.dirname(self._storage)
                raise Refused(f"the program would delete or move {folder}; keep the runs outside its reach with -o DIR")
        is_guarded = self.is_guarded(change.path), bool(change.to and self.is_guarded(change.to))
        if change.act is Act.MOVE and is_guarded[1]:  # undoing takes it away from there, so it must go back
            is_guarded = True, True
        self._count(change)
        if any(is_guarded) and self._can_succeed(change):
            yield change, is_guarded
            if change.act is Act.MOVE and change.to and disk.is_real_folder(change.path):
                for folder in filter(disk.is_real_folder, (change.path, change.to)):
                    disk.open_up(folder, afterwards, self._note_mode)
                for path in disk.paths_below(change.path):
                    yield Change(Act.MOVE, path, change.to + path.removeprefix(change.path)), is_guarded

    def _note_mode(self, folder: str) -> None:
        self.journal.before(Change(Act.TOUCH, folder))
        self.journal.flush()

    def _is_open_elsewhere(self, path: str) -> bool:
        if time.monotonic() > self._look_again:
            self._open_elsewhere = processes.open_elsewhere(self._owner, "r")
            self._look_again = time.monotonic() + _LOOK_AGAIN_S
        return path in self._open_elsewhere and path in processes.open_elsewhere(self._owner, "r")

    def _respect_other_authors(self, path: str, act: Act) -> None:
        """Refuse to destroy what another program has just written, or is still writing."""
        journal, status = self.journal, disk.status_of(path)
        has_content = status and stat.S_ISREG(status.st_mode) and status.st_size
        if path in journal.paths and self.authors.someone_else_changed(path):
            journal.put("shared", path)
            is_in_danger = has_content and act not in (Act.APPEND, Act.LINK)
        else:
            is_new = journal.paths.get(path, "") is None
            destroys = act in (Act.EMPTY, Act.REMOVE, Act.MOVE)
            is_in_danger = has_content and destroys and not is_new and self._is_open_elsewhere(path)
        if is_in_danger:
            message = f"the program was stopped before it could overwrite what another program has written to {path}"
            raise Refused(message, is_error=False)

    def _save(self, changes: list[Change], afterwards: ExitStack) -> list[str]:
        parts = [part for change in changes for part in self._parts(change, afterwards)]
        acts = {
            path: change.act
            for change, is_guarded in parts
            for path, matters in zip((change.path, change.to), is_guarded, strict=True)
            if path and matters
        }
        if not acts:
            return []
        if self.refusal:
            raise self.refusal
        self.authors.catch_up()
        for path, act in acts.items():
            self._respect_other_authors(path, act)
        self.authors.unsettle(acts)
        for change, is_guarded in parts:
            self.journal.before(change, is_guarded)
        self.journal.flush()
        return list(acts)

    def _unsaved(self, path: str, error: Exception) -> Refused:
        reason = error.strerror if isinstance(error, OSError) else f"rngtrace failed with {error!r}"
        message = f"the program was stopped before it changed {path}, which could not be saved first: {reason}"
        number = getattr(error, "errno", None) or errno.EIO
        more_room = "choose a disk with more room with -o DIR, or " if number in _NO_ROOM else ""
        return Refused(f"{message}; {more_room}let it be written for real with --keep PATH", number)

    def before(self, changes: list[Change]) -> list[str]:
        """Make sure that these can be undone, or raise `Refused`. Returns the guarded paths that they concern."""
        changes = [change.resolved() for change in changes if "\0" not in change.path + (change.to or "")]
        with self.lock, ExitStack() as afterwards:
            try:
                return self._save(changes, afterwards) if self.is_on else []
            except Exception as error:  # even a fault of ours must not let the change through
                refusal = error if isinstance(error, Refused) else self._unsaved(changes[0].path, error)
                self.refusal = self.refusal or refusal
                raise refusal from None

    def before_call(self, changes: list[Change]) -> tuple[Authors, list[str]]:
        """Like `before`, for a call whose end will be told to `after_call`, with what this returns."""
        with self.lock:
            if paths := self.before(changes):
                self.authors.call_begins()
            return self.authors, paths

    def after_call(self, authors: Authors, paths: list[str], opened: str | None) -> None:
        with self.lock, suppress(OSError):  # without these notes, all changes count as the run's
            if self.is_on and authors is self.authors:
                authors.call_ends(paths, opened)
