"""The order of completion in `concurrent.futures` and in `Pool.imap_unordered`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from itertools import count
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from rngtrace.format.events import SourceKind
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.recorder import guarded
from rngtrace.inside.record.sources.completion import first_done
from rngtrace.inside.record.sources.keys import birth_numbers, numbered_types
from rngtrace.inside.record.sources.sites import LiveSite, site_here
from rngtrace.isolation.stdlib import re, time
from rngtrace.libraries.threading.sources import watch_pool

_births = count(1)


def _oldest_first(futures: Any) -> list[Any]:
    return sorted(dict.fromkeys(futures), key=lambda future: birth_numbers[future] if future in birth_numbers else 0)


def _in_turn(as_completed: Any, queue: list[Any], rest: list[Any], timeout: float | None) -> Iterator[Any]:
    """Yield the futures in `queue`, last first, and then `rest` as they complete. None is kept once it is yielded."""
    total, began = len(queue) + len(rest), time.monotonic()

    def time_left() -> float | None:
        return None if timeout is None else timeout - (time.monotonic() - began)

    timed_out = sys.modules["concurrent.futures._base"].TimeoutError
    try:
        while queue:
            next(as_completed(queue[-1:], time_left()))
            yield queue.pop()
    except timed_out:  # those that are done by now would have been yielded in time
        rest += queue
        queue.clear()
    others = as_completed(rest, time_left())
    del rest
    try:
        yield from others
    except timed_out as error:
        error.args = (re.sub(r"\(of \d+\)", f"(of {total})", str(error)),)
        raise


def _one_at_a_time(site: LiveSite, as_completed: Any, futures: Any, timeout: float | None) -> Iterator[Any]:
    futures = _oldest_first(futures)
    if site.pins.experiment:
        order = list(range(len(futures)))[:: -1 if site.free else 1]
    else:
        order = [position for position in _recorded_turn(site) or () if position < len(futures)]
        _log(site, -1)
    positions = {id(future): position for position, future in enumerate(futures)}
    rest = sorted({*range(len(futures))}.difference(order))
    turns = _in_turn(as_completed, [futures[at] for at in reversed(order)], [futures[at] for at in rest], timeout)
    del futures

    def logged(future: Any) -> Any:
        if not site.pins.experiment:
            _log(site, positions[id(future)])
        return future

    yield from map(logged, turns)


@guarded
def _log(site: LiveSite, number: int) -> None:
    site.log(number)


@guarded
def _recorded_turn(site: LiveSite) -> list[int]:
    """The program may stop at any task, so a call's record is -1, and then a position for each that it took."""
    positions = []
    if site.recorded:
        site.recorded.popleft()
    while site.recorded and site.recorded[0] >= 0:
        positions.append(site.recorded.popleft())
    return list(dict.fromkeys(positions))


def install_futures(module: ModuleType, patches: Patches, fresh: bool) -> None:
    def wrap_as_completed(original: Any) -> Any:
        def as_completed(fs: Any, timeout: float | None = None) -> Any:
            site = site_here(SourceKind.COMPLETION_ORDER, "as_completed")
            return _one_at_a_time(site, original, fs, timeout) if site else original(fs, timeout)

        return as_completed

    def wrap_wait(original: Any) -> Any:
        def wait(fs: Any, timeout: float | None = None, return_when: str = module.ALL_COMPLETED) -> Any:
            if return_when != module.FIRST_COMPLETED or not (site := site_here(SourceKind.COMPLETION_ORDER, "wait")):
                return original(fs, timeout, return_when)
            futures = _oldest_first(fs)

            def done_of(some: Sequence[Any] | None) -> list[Any]:
                patience = timeout if site.pins.experiment else None  # a replay knows that they were done
                done = original(futures, timeout, return_when) if some is None else original(some, patience)
                return list(done.done)

            done = set(first_done(site, futures, 1, done_of))
            return module._base.DoneAndNotDoneFutures(done, set(futures) - done)

        return wait

    def number(result: None, future: Any, *args: Any) -> None:
        birth_numbers[future] = next(_births)

    numbered_types.append(module.Future)
    patches.on_undo(lambda: numbered_types.remove(module.Future))
    patches.wrap(module.Future, "__init__", observe(after=number))
    patches.wrap_everywhere({module.as_completed: wrap_as_completed, module.wait: wrap_wait})


class _Arrivals:
    """Holds the results of one `imap_unordered` back until it is their turn."""

    def __init__(self, site: LiveSite) -> None:
        self._site, self._early, self._delivered = site, {}, 0  # type: ignore[var-annotated]
        self._recorded = [] if site.pins.experiment else _recorded_turn(site) or []
        if not site.pins.experiment:
            _log(site, -1)

    def _next(self, length: int | None) -> int:
        turn = self._delivered
        if not self._site.pins.experiment:
            return self._recorded[turn] if turn < len(self._recorded) else next(iter(self._early))
        # There may be no end to the tasks, so a free site only has each pair swapped.
        return turn ^ 1 if self._site.free and turn ^ 1 != length else turn

    def due(self, arrived: dict[int, Any], length: int | None) -> Iterator[tuple[int, Any]]:
        self._early.update(arrived)
        while self._early:
            index = self._next(length)
            if index not in self._early:
                if self._delivered + len(self._early) != length:
                    return
                index = min(self._early)  # the recording had other tasks
            self._delivered += 1
            if not self._site.pins.experiment:
                _log(self._site, index)
            yield index, self._early.pop(index)


def install_pool(module: ModuleType, patches: Patches, fresh: bool) -> None:
    unordered, deliver = module.IMapUnorderedIterator, module.IMapUnorderedIterator._set
    lock = module.threading.RLock()  # results and their number arrive in two threads
    starting: dict[Any, LiveSite] = {}  # by pool
    arrivals: WeakKeyDictionary[Any, _Arrivals] = WeakKeyDictionary()

    def wrap_imap_unordered(original: Any) -> Any:
        def imap_unordered(self: Any, *args: Any, **kwargs: Any) -> Any:
            if site := site_here(SourceKind.COMPLETION_ORDER, "imap_unordered"):
                starting[self] = site
            try:
                return original(self, *args, **kwargs)
            finally:
                starting.pop(self, None)

        return imap_unordered

    def __init__(self: Any, pool: Any) -> None:
        module.IMapIterator.__init__(self, pool)
        if pool in starting:
            arrivals[self] = _Arrivals(starting[pool])

    def release(self: Any, arrived: dict[int, Any]) -> None:
        with lock:
            for index, result in arrivals[self].due(arrived, self._length) if self in arrivals else arrived.items():
                deliver(self, index, result)

    def _set_length(self: Any, length: int) -> None:
        module.IMapIterator._set_length(self, length)
        release(self, {})

    patches.wrap(module.Pool, "imap_unordered", wrap_imap_unordered)
    patches.add(unordered, "_set_length", _set_length)
    patches.replace(unordered, "_set", lambda _: lambda self, index, result: release(self, {index: result}))
    patches.add(unordered, "__init__", __init__)
    watch_pool(module, patches)
