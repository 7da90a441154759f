"""What the operating system hands out: directory listings, the process id and entropy."""

from __future__ import annotations

import sys
from _blake2 import blake2b
from collections.abc import Iterator
from functools import lru_cache
from sys import _getframe
from types import FrameType, ModuleType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.format.notes import ID_DIGITS, Note
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.sources.orders import arrange_listing
from rngtrace.inside.record.sources.pid_uses import uses_pid_as_a_number
from rngtrace.inside.record.sources.sites import LiveSite, site_here
from rngtrace.inside.record.stacks import Code, code_of
from rngtrace.isolation.stdlib import linecache, os

_LISTING = "a directory listing"
_LONGEST_TOKEN = 16  # in bytes; more is a key, and no name


def _wrap_listdir(original: Any) -> Any:
    def listdir(*args: Any, **kwargs: Any) -> Any:
        site = site_here(SourceKind.DIRECTORY_ORDER, _LISTING)
        try:
            names = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        return (site and arrange_listing(site, names, names)) or names

    return listdir


class _Entries:
    """What `os.scandir` returns, read beforehand."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _wrap_scandir(original: Any) -> Any:
    def scandir(*args: Any, **kwargs: Any) -> Any:
        site = site_here(SourceKind.DIRECTORY_ORDER, _LISTING)
        try:
            scan = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if site is None:
            return scan
        with scan:
            entries = list(scan)
        return _Entries(arrange_listing(site, entries, [entry.name for entry in entries]) or entries)

    return scandir


@lru_cache(1024)
def _may_hold_pid(code: Code, line: int, may_print: bool) -> bool:
    source = "".join(linecache.getlines(code.text_file))
    return uses_pid_as_a_number(source, line, code.module.endswith("main__"), may_print)


@guarded
def _pid_for(site: LiveSite, pid: int, caller: FrameType) -> int | None:
    """Return the recorded pid if this line can do no harm with it. Only such a line's pid goes on record."""
    # Whoever started this process may read the pid from its output, unless that was rngtrace.
    may_print = sys.stdout is sys.__stdout__ and recorder.pins.sources.starter in (None, os.getppid())
    if not _may_hold_pid(code_of(caller), caller.f_lineno or 0, may_print):
        return None
    held = site.recorded[0] if site.recorded else pid
    if site.calls == 1:
        site.log(held)
    return held


def _wrap_getpid(original: Any) -> Any:
    def getpid(*args: Any, **kwargs: Any) -> Any:
        try:
            pid = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        site = site_here(SourceKind.PID, "os.getpid")
        return (site and _pid_for(site, pid, _getframe(1))) or pid

    return getpid


@guarded
def _made_up(site: LiveSite, size: int) -> bytes | None:
    """Return the bytes that this reading gets in every run that has this key. Real entropy is never recorded."""
    if site.free or not (site.pins.salt and recorder.context.secret):
        return None
    key = bytes.fromhex(f"{recorder.context.secret}{site.pins.salt}")
    label = ascii((recorder.pins.process, thread_name(), site.key, site.calls)).encode()
    blocks = range(size // blake2b.MAX_DIGEST_SIZE + 1)
    return b"".join(blake2b(b"%s %d" % (label, block), key=key).digest() for block in blocks)[:size]


def _note_identifier(kind: Note, digits: str) -> None:
    note(kind, digits[:ID_DIGITS], digits[-ID_DIGITS:] if kind is Note.UUID else "")


def _wrap_urandom(original: Any) -> Any:
    def urandom(*args: Any, **kwargs: Any) -> Any:
        site = site_here(SourceKind.ENTROPY, "os.urandom")
        try:
            natural = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        caller = _getframe().f_back
        is_a_uuid = bool(caller and caller.f_globals.get("__name__") == "uuid")
        # Outside experiments, a UUID stays new: a database may refuse one that it has seen.
        is_held = site and (site.pins.experiment or (site.is_users and not is_a_uuid))
        given = (site and is_held and _made_up(site, len(natural))) or natural
        if recorder.context.notes and (is_a_uuid or (site and len(given) <= _LONGEST_TOKEN)):
            _note_identifier(Note.UUID if is_a_uuid else Note.TOKEN, given.hex())
        return given

    return urandom


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    system = sys.modules[module.name]  # a block may be opened under a mock, and those are put in `os`
    makers = {system.listdir: _wrap_listdir, system.scandir: _wrap_scandir, system.getpid: _wrap_getpid}
    patches.wrap_everywhere((makers if recorder.context.hooks_all_sources else {}) | {system.urandom: _wrap_urandom})


def install_uuid(uuid: ModuleType, patches: Patches, fresh: bool) -> None:
    """`uuid4` asks `os.urandom`."""

    def wrap(original: Any) -> Any:
        def uuid1(*args: Any, **kwargs: Any) -> Any:
            site = site_here(SourceKind.ENTROPY, "uuid.uuid1")
            try:
                natural = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            made_up = site and site.pins.experiment and _made_up(site, 16)
            given = uuid.UUID(bytes=made_up, version=1) if made_up else natural
            _note_identifier(Note.UUID, given.hex)
            return given

        return uuid1

    patches.wrap_everywhere({uuid.uuid1: wrap})
