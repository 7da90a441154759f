"""Choose the order in which tasks are seen to complete. Held still, it is the order in which they were started."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from rngtrace.inside.record.sources.orders import choose_order, log_order
from rngtrace.inside.record.sources.sites import LiveSite

T = TypeVar("T")


def first_done(
    site: LiveSite, tasks: Sequence[T], wanted: int, wait: Callable[[Sequence[T] | None], Sequence[T]]
) -> list[T]:
    """For a call that waits until `wanted` of `tasks` are done.

    `wait(None)` makes the program's own call, and `wait(some)` waits for all of those. Both return what is done.
    """
    order = choose_order(site, len(tasks))
    if order is None:
        done = list(wait(None))
    else:
        chosen = [tasks[position] for position in (order[:wanted] if site.pins.experiment else order)]
        done = list(wait(chosen)) if chosen else []
    positions = {task: position for position, task in enumerate(tasks)}
    log_order(site, [positions[task] for task in done])
    return done
