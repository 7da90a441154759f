"""A change that a run is about to make, and the paths at which changes are left to stand."""

from __future__ import annotations

import os
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

_DEVICES = ("/dev/", "/proc/", "/sys/")
_SHARED_MEMORY = "/dev/shm"


class Act(str, Enum):
    WRITE = "write"  # open it for writing, which may create it
    EMPTY = "empty"  # the same, and throw its content away
    APPEND = "append"  # like WRITE, but only its end can change
    TOUCH = "touch"  # set its mode, owner, times or attributes
    CREATE = "create"  # make a folder, a link or the like, unless the name is taken
    LINK = "link"  # give the file `path` the further name `to`
    REMOVE = "remove"
    MOVE = "move"  # rename `path` as `to`


WRITING = (Act.WRITE, Act.EMPTY, Act.APPEND)


class Change(NamedTuple):
    act: Act
    path: str
    to: str | None = None
    follows: bool = False  # whether it acts on the target if `path` is a symbolic link

    def resolved(self) -> Change:
        """The same change, with paths that lead through no symbolic link."""
        path = os.path.realpath(self.path) if self.follows else _in_real_folder(self.path)
        return Change(Act(self.act), path, self.to and _in_real_folder(self.to))


def _in_real_folder(path: str) -> str:
    folder, name = os.path.split(path.rstrip(os.sep) or os.sep)
    return os.path.realpath(path) if name in (os.curdir, os.pardir) else os.path.join(os.path.realpath(folder), name)


def act_of_opening(flags: int) -> Act | None:
    """What `os.open` with these flags may do to the file. None if it only reads."""
    if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
        return None
    if flags & os.O_TRUNC:
        return Act.EMPTY
    return Act.APPEND if flags & os.O_APPEND and not flags & os.O_RDWR else Act.WRITE


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


class RealPaths:
    """The paths that are written for real: devices, caches, and those that the user has chosen to keep.

    A cache is a path, which may end in `*`, or else the name of any folder, such as `__pycache__`.
    """

    def __init__(self, working_folder: str, caches: Iterable[str], kept: Iterable[str]) -> None:
        self.cache_names = frozenset(cache for cache in caches if not os.path.isabs(cache))
        self._working_folder = os.path.join(working_folder, "")
        self._kept = tuple(os.path.join(os.path.realpath(path), "") for path in kept)
        prefixes = [*_DEVICES, *(_prefix(cache) for cache in caches if os.path.isabs(cache))]
        self._elsewhere = tuple(prefixes)
        # A project may lie in a cache's folder, and is the user's all the same.
        self._inside = tuple(prefix for prefix in prefixes if not self._working_folder.startswith(prefix))

    def is_kept(self, path: str) -> bool:
        return (path + os.sep).startswith(self._kept)

    def is_a_download(self, path: str) -> bool:
        """Return whether it lies in a cache that libraries fill once, and tell the user as they do."""
        is_own = path.startswith(_DEVICES) or f"{os.sep}rngtrace" in path or "__pycache__" in path
        return not is_own and path.startswith(self._inside)

    def __contains__(self, path: str) -> bool:
        as_folder = path + os.sep
        if self.is_kept(path):
            return True
        if as_folder.startswith(self._working_folder):
            parts = path[len(self._working_folder) :].split(os.sep)
            return as_folder.startswith(self._inside) or not self.cache_names.isdisjoint(parts)
        if not self.cache_names.isdisjoint(path.split(os.sep)):
            return True
        if is_within(path, _SHARED_MEMORY) and os.path.dirname(path) != _SHARED_MEMORY:
            return False  # segments lie at its top; people keep ordinary files in its folders
        return as_folder.startswith(self._elsewhere)


def _prefix(path: str) -> str:
    return os.path.realpath(path[:-1]) if path.endswith("*") else os.path.join(os.path.realpath(path), "")
