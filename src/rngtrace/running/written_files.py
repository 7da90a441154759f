"""The files that each run has written. They are digested when it ends, and looked into only if they differ."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import translate
from functools import cache, partial
from io import BytesIO
from typing import IO

from rngtrace import folders
from rngtrace.contents.entries import UNKNOWN_BYTES, Entry, digest_of
from rngtrace.contents.reading import entries_of
from rngtrace.format.codec import plain
from rngtrace.keeper.changes import is_within
from rngtrace.libraries.known import OWN_FILES, TRACKER_FOLDERS
from rngtrace.model.produced import WrittenFile

_OWN = re.compile("|".join(map(translate, OWN_FILES)))


def _open(path: str, start: int) -> IO[bytes]:
    """Open what the run wrote: of a large file that it only added to, the end, and of a link, its target's name."""
    if os.path.islink(path):
        return BytesIO(os.fsencode(os.readlink(path)))
    if not start:
        return open(path, "rb")
    with open(path, "rb") as file:
        file.seek(start)
        return BytesIO(file.read())


def _is_in_a_tracker(path: str, working_folder: str) -> bool:
    below = path.removeprefix(working_folder) if is_within(path, working_folder) else path
    return not TRACKER_FOLDERS.isdisjoint(below.split(os.sep)[:-1])


def _is_a_result(path: str, working_folder: str) -> bool:
    """Return False for what libraries and tools write about themselves, as in the hidden folders of a home."""
    if _is_in_a_tracker(path, working_folder) and os.path.islink(path):  # to its last run, or to a file to upload
        return False
    if is_within(path, working_folder):
        path = path.removeprefix(working_folder.rstrip(os.sep))
    elif path.startswith(os.path.join(os.path.realpath(os.path.expanduser("~")), ".")):
        return False
    return not _OWN.match(path.replace(os.sep, "/"))


class WrittenFiles:
    """Reads the files of all the runs of one command."""

    def __init__(self, working_folder: str) -> None:
        self._working_folder = working_folder
        self._known: dict[str, WrittenFile] = {}  # by digest
        self.kept: Mapping[str, str] | None = None  # where the first run's files are, once it has been undone

    def _from_the_first_run(self, path: str, digest: str) -> list[Entry]:
        """Read the copy that the keeper has, or else the file itself, which the run left as it was."""
        with suppress(OSError), _open((self.kept or {}).get(path, path), 0) as file:
            if digest_of(file) == digest:
                file.seek(0)
                return entries_of(file, os.path.basename(path))
        return [("", UNKNOWN_BYTES + digest)]

    def _read(self, path: str, start: int) -> WrittenFile:
        with _open(path, start) as file:
            digest = digest_of(file)
            if digest in self._known:
                return self._known[digest]
            if self.kept is None:
                self._known[digest] = WrittenFile(digest, cache(partial(self._from_the_first_run, path, digest)))
                return self._known[digest]
            file.seek(0)
            return WrittenFile(digest, partial(tuple, tuple(entries_of(file, os.path.basename(path)))))

    def read(self, listed: Iterable[tuple[str, int, bool]]) -> dict[str, WrittenFile | None]:
        """Read what `Keeper.list_written` names. Return each file by the name to show, or None if it can't be read."""
        found: dict[str, WrittenFile | None] = {}
        for path, start, has_only_grown in listed:
            if _is_a_result(path, self._working_folder):
                name = plain(folders.from_here(path))
                found[name] = None
                with suppress(OSError):
                    found[name] = self._read(path, start)._replace(
                        has_only_grown=has_only_grown,
                        modified=os.lstat(path).st_mtime,
                        is_in_a_tracker=_is_in_a_tracker(path, self._working_folder),
                    )
        return found
