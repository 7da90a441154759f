"""Find the changes in the working folder that nobody announced, by looking at it before and after a run.

A look can't tell who made a change, and saves nothing. So small files get a spare copy before the program starts a
command, and only what changed while that command ran is taken for the run's doing.
"""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from rngtrace.keeper import disk
from rngtrace.keeper.changes import is_within
from rngtrace.keeper.guard import Guard
from rngtrace.keeper.journal import Original, describe, digest_of_names

_MAX_ENTRIES = 300_000
_SPARE_FILES, _SPARE_BYTES = 500, 64 << 20  # of those that a command does not name
_NAMED_FILES, _NAMED_BYTES = 20_000, 1 << 30
_MAX_SCRIPT_BYTES = 1 << 16
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|<>()='"]+)""")
_REDIRECTED = re.compile(r"""(?:>|\btee\s+(?:-a\s+)?)\s*(?:'([^']*)'|"([^"]*)"|([^\s;&|<>()'"]+))""")


def _texts(command: list[str], folder: str) -> Iterator[str]:
    """The command's words, and the text of the shell script that it runs, if it runs one."""
    yield from command
    for word in " ".join(command).split()[:4]:
        with suppress(OSError, ValueError):
            if os.path.isfile(path := os.path.join(folder, word)):
                with open(path, "rb") as file:
                    script = file.read(_MAX_SCRIPT_BYTES)
                if word.endswith(".sh") or re.match(rb"#!.*sh\b", script):
                    yield os.fsdecode(script)


def _paths_in(pattern: re.Pattern[str], command: list[str], folder: str) -> Iterator[str]:
    for text in _texts(command, folder):
        for match in pattern.finditer(text.replace("\0", "")):
            if word := "".join(filter(None, match.groups())):
                yield os.path.join(folder, os.path.expanduser(os.path.expandvars(word)))


def redirected_to(command: list[str], folder: str) -> list[str]:
    """The files that a shell command sends output to."""
    return [path for path in _paths_in(_REDIRECTED, command, folder) if "$" not in path]


def _differs(old: os.stat_result | None, new: os.stat_result | None) -> bool:
    if old is None or new is None:
        return old is not new
    if stat.S_ISDIR(old.st_mode):
        return old.st_mode != new.st_mode
    return (old.st_ino, old.st_mtime_ns, old.st_size, old.st_mode) != (
        new.st_ino,
        new.st_mtime_ns,
        new.st_size,
        new.st_mode,
    )


class Survey:
    def __init__(self, working_folder: str, guard: Guard) -> None:
        self._working_folder, self._guard = working_folder, guard
        self._spares: dict[str, str] = {}  # by path, a name in the journal's folder
        self._links: dict[str, Original] = {}  # the symbolic ones, whose targets a status lacks
        self._listings: dict[str, int] = {}  # for each folder, as it was first seen
        self.known = self._walk()
        self.refresh([path for path, status in self.known.items() if stat.S_ISLNK(status.st_mode)])

    def _walk(self) -> dict[str, os.stat_result]:
        """All that is guarded in the working folder, the outermost first."""
        found: dict[str, os.stat_result] = {}
        folders = deque([self._working_folder])
        while folders and len(found) < _MAX_ENTRIES:
            with suppress(OSError), os.scandir(folder := folders.popleft()) as scan:
                entries = list(scan)
                if folder not in self._listings:
                    self._listings[folder] = digest_of_names(entry.name for entry in entries)
                for entry in entries:
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except OSError:
                        continue
                    if stat.S_ISDIR(status.st_mode):
                        # Editors and the like run git all the time.
                        if entry.name == ".git" or not self._guard.is_guarded(os.path.join(entry.path, "")):
                            continue
                        folders.append(entry.path)
                    found[entry.path] = status
        self._is_whole = not folders
        return found

    def refresh(self, paths: Iterable[str]) -> None:
        """Take these as they are now."""
        for path in filter(self._covers, paths):
            status = disk.status_of(path)
            if _differs(self.known.get(path), status):
                self._spares.pop(path, None)
            if status is None:
                self.known.pop(path, None)
                continue
            self.known[path] = status
            if stat.S_ISLNK(status.st_mode):
                with suppress(OSError):
                    self._links[path] = describe(path, status)

    def _covers(self, path: str) -> bool:
        inner = path.removeprefix(self._working_folder)
        return bool(inner) and is_within(path, self._working_folder) and ".git" not in inner.split(os.sep)

    def has_changed(self, path: str) -> bool:
        is_in_sight = self._covers(path) and (self._is_whole or path in self.known)
        return is_in_sight and _differs(self.known.get(path), disk.status_of(path))

    def changes(self) -> list[str]:
        """The paths that are not as they were last seen."""
        was_whole, now = self._is_whole, self._walk()
        self._is_whole = self._is_whole and was_whole
        known = self.known
        changed = [path for path, status in now.items() if _differs(known.get(path), status)]
        changed += known.keys() - now.keys()
        return [path for path in changed if self._guard.is_guarded(path) and self.has_changed(path)]

    def _spare(self, path: str, may_copy: bool) -> None:
        """A hard link costs no room, and at least outlives a deletion."""
        journal, status = self._guard.journal, self.known[path]
        if (path in self._spares and os.path.exists(journal.saved(self._spares[path]))) or self.has_changed(path):
            return
        name = f"{'copy' if may_copy else 'link'}-{os.urandom(6).hex()}"
        with suppress(OSError):
            if may_copy:
                disk.copy(path, journal.saved(name), status.st_size)
            else:
                os.link(path, journal.saved(name))
            self._spares[path] = name

    def make_spares(self, command: list[str], folder: str) -> None:
        """Save the files that a command names, and the working folder's outermost small ones."""
        matches = (match for path in _paths_in(_WORD, command, folder) for match in glob.iglob(path))
        named = {*map(os.path.realpath, islice(matches, _NAMED_FILES))}
        named.update(os.path.realpath(os.path.join(folder, word)) for word in command if "\0" not in word)
        folders = tuple(os.path.join(path, "") for path in named if self._covers(path) and os.path.isdir(path))
        files = [path for path, status in self.known.items() if stat.S_ISREG(status.st_mode)]
        room = _NAMED_BYTES
        for path in (path for path in files if path in named):
            fits = self.known[path].st_size <= room
            room -= self.known[path].st_size if fits else 0
            self._spare(path, fits)
        room, inside = _SPARE_BYTES, [path for path in files if path.startswith(folders)][:_NAMED_FILES]
        for path in (*inside[:_SPARE_FILES], *files[:_SPARE_FILES]):
            if self.known[path].st_size <= room:
                room -= self.known[path].st_size
                self._spare(path, True)
        for path in inside:
            self._spare(path, False)

    def adopt(self, path: str) -> bool:
        """Put a change that is the run's into the journal. Returns whether it can be undone."""
        journal, old = self._guard.journal, self.known.get(path)
        original = spare = None
        if old and stat.S_ISLNK(old.st_mode):
            original = self._links[path]
        elif old:
            original = describe(path, old)._replace(listing=self._listings.get(path))
        if old and stat.S_ISREG(old.st_mode):
            spare = self._spares.pop(path, None)
            saved = disk.status_of(journal.saved(spare)) if spare else None
            if saved is None or (saved.st_ino == old.st_ino and _differs(old, saved)):
                return False
        journal.adopt(path, original, spare)
        return True
