"""The clocks of `time` and `datetime`."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.hooks.patching import Patches, like
from rngtrace.record.imports import hide_frame
from rngtrace.record.sources.clocks import Timeline
from rngtrace.record.sources.sites import LiveSite, site_here
from rngtrace.stdlib import time

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_timelines: dict[str, Timeline] = {}


def _wrap_clock(name: str, in_nanoseconds: Callable[[], int]) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        call, timeline = f"time.{original.__name__}", _timelines[name]

        def read(*args: Any, **kwargs: Any) -> Any:
            if args or kwargs or not (site := site_here(SourceKind.CLOCK, call)):
                return original(*args, **kwargs)
            now = in_nanoseconds()
            now = timeline.read(site, now) or now
            return now if original is in_nanoseconds else now / 10**9

        return read

    return make


def _seconds(site: LiveSite) -> float:
    now = time.time_ns()
    return (_timelines["time"].read(site, now) or now) // 1000 / 1e6


def _wrap_calendar(moment: Callable[[float], Any], other_arguments: int) -> Callable[[Any], Any]:
    """For a function whose last argument is a time, and the present if it is left out."""

    def make(original: Any) -> Any:
        def read(*args: Any, **kwargs: Any) -> Any:
            if len(args) == other_arguments and (site := site_here(SourceKind.CLOCK, f"time.{original.__name__}")):
                args = (*args, moment(_seconds(site)))
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return read

    return make


def install(time: ModuleType, patches: Patches, fresh: bool) -> None:
    makers = {function: _wrap_calendar(float, 0) for function in (time.localtime, time.gmtime, time.ctime)}
    makers[time.strftime] = _wrap_calendar(time.localtime, 1)
    for name in _CLOCKS:
        if in_nanoseconds := getattr(time, f"{name}_ns", None):
            _timelines[name] = Timeline(name)
            makers |= dict.fromkeys((getattr(time, name), in_nanoseconds), _wrap_clock(name, in_nanoseconds))
    patches.wrap_everywhere(makers)


def install_datetime(module: ModuleType, patches: Patches, fresh: bool) -> None:
    """`today` asks `time.time`, and needs no hook of its own."""
    from_timestamp = vars(module.datetime)["fromtimestamp"]

    def make(original: Any) -> Any:
        in_utc = original.__name__ == "utcnow"

        def now(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                natural = original.__get__(None, cls)(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if not (site := site_here(SourceKind.CLOCK, f"datetime.{original.__name__}")):
                return natural
            moment = from_timestamp(cls, _seconds(site), module.timezone.utc if in_utc else natural.tzinfo)
            return moment.replace(tzinfo=None) if in_utc else moment

        return classmethod(like(original, now))

    for name in ("now", "utcnow"):
        patches.replace(module.datetime, name, make)
