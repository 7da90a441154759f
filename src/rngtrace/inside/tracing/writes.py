"""Announce each change to a file to the keeper, in a process whose system calls it can't watch.

Python's audit events tell of what goes through `open`, `os` and `sqlite3`, and of the commands that are started. The
functions of libraries that write from native code are named in their profiles.
"""

from __future__ import annotations

import sys
from _thread import get_native_id
from collections.abc import Callable, Collection
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.tracing.commands import is_python
from rngtrace.isolation.stdlib import os, re
from rngtrace.keeper import messages
from rngtrace.keeper.changes import Act, Change, act_of_opening
from rngtrace.libraries.profile import Writer

if sys.platform == "darwin":
    from fcntl import F_GETPATH, fcntl

_SQLITE_SUFFIXES = ("", "-journal", "-wal", "-shm")


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl(descriptor, F_GETPATH, bytes(1024)).partition(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _whole(path: Any, folder: Any = None) -> str:
    """`folder` is the descriptor that a relative path starts from, if it has one."""
    if isinstance(path, int):
        return _path_of(path)
    text = os.fsdecode(path)
    if os.path.isabs(text):
        return text
    return os.path.join(_path_of(folder) if isinstance(folder, int) and folder >= 0 else os.getcwd(), text)


def _opening(path: Any, mode: object, flags: int) -> list[Change]:
    act = None if isinstance(path, int) else act_of_opening(flags)
    return [Change(act, _whole(path), follows=True)] if act else []


def _touching(path: Any, folder: Any = None) -> list[Change]:
    """The event does not say whether a symbolic link is followed."""
    return [Change(Act.TOUCH, _whole(path, folder), follows=follows) for follows in (True, False)]


def _linking(path: Any, to: Any, folder: Any, to_folder: Any) -> list[Change]:
    return [Change(Act.LINK, _whole(path, folder), _whole(to, to_folder), follows) for follows in (True, False)]


def _connecting(database: Any) -> list[Change]:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name, _, options = re.sub(r"^file:(//[^/]*)?", "", name).partition("?")
        name = re.sub(
            r"(?:%[0-9a-fA-F]{2})+", lambda match: os.fsdecode(bytes.fromhex(match[0].replace("%", ""))), name
        )
        if re.search(r"\bmode=(ro|memory)|\bimmutable=1", options):
            return []
    if name in ("", ":memory:"):
        return []
    return [Change(Act.WRITE, os.path.realpath(_whole(name)) + suffix) for suffix in _SQLITE_SUFFIXES]


_CHANGES: dict[str, Callable[..., list[Change]]] = {
    "open": _opening,
    "os.truncate": lambda path, length: [Change(Act.WRITE, _whole(path), follows=True)],
    "os.mkdir": lambda path, mode, folder: [Change(Act.CREATE, _whole(path, folder))],
    "os.symlink": lambda target, path, folder: [Change(Act.CREATE, _whole(path, folder))],
    "os.link": _linking,
    "os.remove": lambda path, folder: [Change(Act.REMOVE, _whole(path, folder))],
    "os.rmdir": lambda path, folder: [Change(Act.REMOVE, _whole(path, folder))],
    "os.rename": lambda path, to, folder, to_folder: [Change(Act.MOVE, _whole(path, folder), _whole(to, to_folder))],
    "os.chmod": lambda path, mode, folder: _touching(path, folder),
    "os.chown": lambda path, owner, group, folder: _touching(path, folder),
    "os.utime": lambda path, times, nanoseconds, folder: _touching(path, folder),
    "os.setxattr": lambda path, *rest: _touching(path),
    "os.removexattr": lambda path, name: _touching(path),
    "socket.bind": lambda socket, address: [Change(Act.CREATE, _whole(address))],
    "sqlite3.connect": _connecting,
}
# The words of each command, and the folder that it starts in.
_COMMANDS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "subprocess.Popen": lambda program, words, folder, variables: (words, folder),
    "os.system": lambda line: (line, None),
    "os.posix_spawn": lambda program, words, variables: (words, None),
}


class Announcer:
    def __init__(self) -> None:
        self._keeper: tuple[str, str] | None = None  # its address and its storage
        self._is_hooked = False
        self._bystanders: Collection[int] = ()

    def start(self, address: str, storage: str, bystanders: Collection[int] = ()) -> None:
        """`bystanders` are the threads whose changes are not the run's."""
        self._keeper, self._bystanders = (address, storage), bystanders
        if not self._is_hooked:  # such a hook can't be removed again
            self._is_hooked = True
            sys.addaudithook(self._on_event)

    def stop(self) -> None:
        self._keeper = None

    def _ask(self, address: str, request: str, *arguments: object) -> None:
        if get_native_id() not in self._bystanders and (refusal := messages.ask(address, request, *arguments)):
            raise OSError(*refusal)

    def announce(self, changes: list[Change], is_held: bool = False) -> None:
        """Raises if they can't be undone. With `is_held`, native code may go on writing for any time."""
        own = tuple(os.path.join(file.folder, "") for file in recorder.files[:1])
        if not (self._keeper and (changes := [change for change in changes if not change.path.startswith(own)])):
            return
        address, storage = self._keeper
        try:
            self._ask(address, "announce", changes, is_held)
        except FileNotFoundError:  # the check is over, or its keeper is on another machine
            self._keeper = None
            with Passing(OSError):
                notes = os.open(os.path.join(storage, messages.UNGUARDED_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                os.write(notes, b"".join(os.fsencode(change.to or change.path) + b"\0" for change in changes))
                os.close(notes)
                self._keeper = address, storage

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES and self._keeper:
            changes = []
            with Passing(OSError, TypeError, ValueError):  # bad arguments, which the call will complain of itself
                changes = _CHANGES[event](*arguments)
            self.announce(changes, is_held=event == "sqlite3.connect")
        elif event in _COMMANDS and self._keeper:
            with Passing(FileNotFoundError, TypeError):
                given, folder = _COMMANDS[event](*arguments)
                words = list(map(os.fsdecode, given if isinstance(given, list | tuple) else [given]))
                if not is_python(words):
                    self._ask(self._keeper[0], "command", words, _whole(folder or ""), os.getpid())


announcer = Announcer()


def _changes_by(writer: Writer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Change]:
    def argument(position: int, keyword: str) -> Any:
        return args[position] if len(args) > position else kwargs.get(keyword)

    path = argument(*writer.path)
    if not isinstance(path, str | bytes | os.PathLike) or (writer.mode and argument(*writer.mode) in (None, "r")):
        return []
    changes = [Change(Act.WRITE, _whole(path), follows=True)]
    return (
        [*changes, Change(Act.REMOVE, _whole(path)), Change(Act.CREATE, _whole(path))] if writer.replaces else changes
    )


def wrap_writer(owner: Any, name: str, writer: Writer, patches: Patches) -> None:
    def make(original: Any) -> Any:
        def write(*args: Any, **kwargs: Any) -> Any:
            try:
                announcer.announce(_changes_by(writer, args, kwargs), is_held=True)
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return write

    patches.wrap(owner, name, make)
