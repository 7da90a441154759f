"""Note what gauges such as the memory in use have shown, and hand a run the readings of an earlier one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.format.notes import Note
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.sources.sites import LiveSite, site_here

_readings: Counter[str] = Counter()
recorder.on_change.append(_readings.clear)


@guarded
def _held(site: LiveSite, natural: Any) -> Any:
    numbers, kind = list(natural) if isinstance(natural, tuple) else [natural], type(natural)
    if not all(type(number) in (int, float) for number in numbers):
        return None
    key = f"{recorder.pins.process} {site.key}"
    recorded, turn = site.pins.gauges.get(key, ()), _readings[key]
    _readings[key] += 1
    note(Note.GAUGE, key, numbers)
    if turn >= len(recorded):
        return None
    return getattr(kind, "_make", kind)(recorded[turn]) if isinstance(natural, tuple) else recorded[turn][0]


def wrap_gauge(name: str) -> Callable[[Any], Any]:
    """Wrap a function that returns a number, or a tuple of them."""

    def make(original: Any) -> Any:
        def read(*args: Any, **kwargs: Any) -> Any:
            try:
                natural = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            site = site_here(SourceKind.CLOCK, name, on_record=False)
            held = _held(site, natural) if site else None
            return natural if held is None else held

        return read

    return make
