"""In an experiment on ranks, give chosen draws other numbers, as if each had a generator of its own.

The generator is seeded for the one draw and then put back, so all its other draws are still alike on the ranks where
they were alike before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from xxhash import xxh32_intdigest

from rngtrace.format.frames import draw_site
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.stacks import LiveStack
from rngtrace.inside.record.streams import Library

_draws: Counter[str] = Counter()
recorder.on_change.append(_draws.clear)


def redraw(library: Library, generator: Any, method: str, stack: LiveStack) -> Callable[[], None] | None:
    """Seed the generator if this draw is chosen. Return what puts it back."""
    site = draw_site(stack.frames, library.method_name(method, stack))
    is_its_own = recorder.context.redrawn.get(site)
    if is_its_own is None or not library.can_be_redrawn:
        return None
    _draws[site] += 1
    state = library.snapshot(generator)
    library.seed(generator, xxh32_intdigest(ascii((site, _draws[site], is_its_own and recorder.pins.process)).encode()))
    return partial(library.restore, generator, state)
