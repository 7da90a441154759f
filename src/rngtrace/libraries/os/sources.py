"""What the operating system hands out: directory listings, the process id and entropy."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from xxhash import xxh3_128_digest

from rngtrace.format.events import SourceKind
from rngtrace.hooks.patching import Patches
from rngtrace.hooks.wrappers import calling
from rngtrace.record.imports import hide_frame
from rngtrace.record.recorder import guarded, recorder
from rngtrace.record.sources.orders import arrange_listing
from rngtrace.record.sources.sites import LiveSite, site_here
from rngtrace.stdlib import os, time

_LISTING = "a directory listing"
_real_pids: dict[int, int] = {}  # for each that was handed out in their place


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


@guarded
def _pid_for(site: LiveSite, pid: int) -> int:
    held = site.recorded[0] if site.recorded else pid
    if site.calls == 1:
        site.log(held)
    _real_pids[held] = pid
    return held


def _wrap_getpid(original: Any) -> Any:
    def getpid() -> Any:
        site = site_here(SourceKind.PID, "os.getpid")
        return (site and _pid_for(site, original())) or original()

    return getpid


def _with_the_real_pid(position: int) -> Any:
    """A recorded pid may be another program's by now."""

    def translate(args: tuple[Any, ...]) -> tuple[Any, ...]:
        given = args[position] if len(args) > position else None
        return (*args[:position], _real_pids.get(given, given), *args[position + 1 :]) if type(given) is int else args

    return lambda original: calling(original, translate)


@guarded
def _made_up(site: LiveSite, size: int) -> bytes | None:
    """What OS entropy gave is never recorded, so only an experiment can hold it still."""
    if site.free or not site.pins.experiment:
        return None
    label = f"{site.pins.began} {recorder.pins.process} {site.key} {site.calls}"
    return b"".join(xxh3_128_digest(label.encode(), block) for block in range(size // 16 + 1))[:size]


def _wrap_urandom(original: Any) -> Any:
    def urandom(*args: Any, **kwargs: Any) -> Any:
        site = site_here(SourceKind.ENTROPY, "os.urandom")
        natural = original(*args, **kwargs)
        return (site and _made_up(site, len(natural))) or natural

    return urandom


def _wrap_mkdir(original: Any) -> Any:
    """With the clock and entropy held still, a run names its folder as the experiment before it did."""
    began, started = recorder.pins.sources.began, time.time()

    def mkdir(*args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except FileExistsError as error:
            if not (os.path.isdir(error.filename) and began <= os.stat(error.filename).st_ctime < started - 0.01):
                raise

    return mkdir


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    makers = {module.listdir: _wrap_listdir, module.scandir: _wrap_scandir, module.urandom: _wrap_urandom}
    makers[module.getpid] = _wrap_getpid
    if recorder.context.pins:
        makers |= dict.fromkeys((module.kill, *filter(None, [getattr(module, "killpg", None)])), _with_the_real_pid(0))
    if recorder.pins.sources.experiment:
        makers[module.mkdir] = _wrap_mkdir
    # In some versions, these modules' classes keep the functions that they call.
    holders = [value for name in ("pathlib", "glob") for value in vars(sys.modules.get(name, module)).values()]
    patches.wrap_everywhere(makers, [holder for holder in holders if type(holder) is type])
    patches.on_undo(_real_pids.clear)


def install_uuid(uuid: ModuleType, patches: Patches, fresh: bool) -> None:
    """`uuid4` asks `os.urandom`."""

    def wrap(original: Any) -> Any:
        def uuid1(*args: Any, **kwargs: Any) -> Any:
            made_up = (site := site_here(SourceKind.ENTROPY, "uuid.uuid1")) and _made_up(site, 16)
            return uuid.UUID(bytes=made_up, version=1) if made_up else original(*args, **kwargs)

        return uuid1

    patches.wrap_everywhere({uuid.uuid1: wrap})


def install_psutil(psutil: ModuleType, patches: Patches, fresh: bool) -> None:
    if recorder.context.pins:
        patches.wrap(psutil.Process, "_init", _with_the_real_pid(1))
