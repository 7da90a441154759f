"""The clocks of `time` and `datetime`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import BuiltinFunctionType, ClassMethodDescriptorType, ModuleType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.format.notes import Note
from rngtrace.inside.hooks.internals import untraced_twin
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import warning_as_caller
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.sources.clocks import HeldClock
from rngtrace.inside.record.sources.sites import LiveSite, site_here

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
# `later_by` changes no float's rounding, and so it would leave the last digits of a time in nanoseconds as they were.
_ODD_NANOSECONDS = 773
_clocks: dict[str, HeldClock] = {}
_untraced: dict[str, Any] = {}  # the functions of `time`, by name


def _is_frozen(clock: str = "time") -> bool:
    """Whether time-machine has set this clock. The program has then chosen the time, and it must be left alone."""
    hatch = getattr(sys.modules.get("time_machine"), "escape_hatch", None) if clock == "time" else None
    return bool(hatch and hatch.is_travelling())


def _as_a_float(nanoseconds: int) -> int:
    numerator, denominator = (nanoseconds / 10**9).as_integer_ratio()
    return numerator * 10**9 // denominator


def _wrap_clock(name: str) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        call, held, in_nanoseconds = f"time.{original.__name__}", _clocks[name], _untraced[f"{name}_ns"]
        is_in_seconds = original.__name__ == name

        def read(*args: Any, **kwargs: Any) -> Any:
            if not (args or kwargs or _is_frozen(name)) and (site := site_here(SourceKind.CLOCK, call)):
                now = in_nanoseconds()
                now = held.read(site, now, _as_a_float if is_in_seconds else int) or now
                return now / 10**9 if is_in_seconds else now + (_ODD_NANOSECONDS if site.pins.later_by else 0)
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return read

    return make


def _seconds(site: LiveSite) -> float:
    now: int = _untraced["time_ns"]()
    return (_clocks["time"].read(site, now, lambda time: time // 1000 * 1000) or now) // 1000 / 1e6


def _wrap_calendar(moment: Callable[[float], Any], other_arguments: int) -> Callable[[Any], Any]:
    """For a function whose last argument is a time, and the present if it is left out."""

    def make(original: Any) -> Any:
        def read(*args: Any, **kwargs: Any) -> Any:
            reads_the_clock = len(args) == other_arguments and not _is_frozen()
            if reads_the_clock and (site := site_here(SourceKind.CLOCK, f"time.{original.__name__}")):
                args = (*args, moment(_seconds(site)))
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return read

    return make


def install(time: ModuleType, patches: Patches, fresh: bool) -> None:
    """What a mock or freezegun has replaced by now is no source, and is left alone."""
    real = {name: value for name, value in vars(time).items() if isinstance(value, BuiltinFunctionType)}
    _untraced.clear()
    _untraced.update({name: untraced_twin(function) for name, function in real.items()})
    makers: dict[str, Any] = {}
    for name in _CLOCKS:
        if f"{name}_ns" in real:
            _clocks[name] = HeldClock(name)
            makers |= dict.fromkeys((name, f"{name}_ns"), _wrap_clock(name))
    if "time_ns" in real and "localtime" in real:
        makers |= dict.fromkeys(("localtime", "gmtime", "ctime"), _wrap_calendar(float, 0))
        makers["strftime"] = _wrap_calendar(_untraced["localtime"], 1)
    patches.wrap_everywhere({real[name]: make for name, make in makers.items() if name in real})


def install_logging(logging: ModuleType, patches: Patches, fresh: bool) -> None:
    """`%(relativeCreated)d` counts from the module's import, which comes before any hook. That moment is held here."""
    pins, key = recorder.pins.sources, f"{recorder.pins.process} logging"
    note(Note.START, key, logging._startTime)
    if start := pins.starts.get(key):
        later_by = pins.later_by["time"]
        held = start * pins.stretch + (later_by + _ODD_NANOSECONDS if isinstance(start, int) else later_by / 10**9)
        patches.replace(logging, "_startTime", lambda _: held)


def install_datetime(module: ModuleType, patches: Patches, fresh: bool) -> None:
    """`today` asks `time.time`, and needs no hook of its own."""
    datetime = module.datetime
    is_real = isinstance(datetime, type) and type(vars(datetime).get("now")) is ClassMethodDescriptorType
    if not (is_real and "time_ns" in _untraced):
        return
    from_timestamp, utc = vars(datetime)["fromtimestamp"], module.timezone.utc

    def make(original: Any) -> Any:
        in_utc = original.__name__ == "utcnow"
        call = warning_as_caller(original) if in_utc else original  # it is deprecated

        def now(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                natural = call(cls, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if _is_frozen() or not (site := site_here(SourceKind.CLOCK, f"datetime.{original.__name__}")):
                return natural
            moment = from_timestamp(cls, _seconds(site), utc if in_utc else natural.tzinfo)
            return moment.replace(tzinfo=None) if in_utc else moment

        return now

    for name in ("now", "utcnow"):
        patches.wrap_built_in_class_method(datetime, name, make)
