"""Choose the order in which a site gets a collection.

In an experiment a held site gets it sorted, and a free one in another order on purpose: left to chance, a small set
comes out the same half the time. Outside an experiment the order is recorded, as positions in the sorted one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xxhash import xxh3_64_intdigest

from rngtrace.inside.record.recorder import guarded, hash_seed, recorder
from rngtrace.inside.record.sources.keys import holds_only_numbers, stable_key
from rngtrace.inside.record.sources.other_orders import follows_the_hash_seed
from rngtrace.inside.record.sources.sites import LiveSite

T = TypeVar("T")


def imposed_order(site: LiveSite, count: int) -> list[int] | None:
    """The positions to take in turn, in an experiment or a replay. None if chance decides."""
    if site.pins.experiment:
        if site.free and (seed := site.pins.shuffle):
            return sorted(range(count), key=lambda position: xxh3_64_intdigest(str(position).encode(), seed))
        return list(range(count))[:: -1 if site.free else 1]
    if not site.recorded:
        return None
    length = min(site.recorded.popleft(), len(site.recorded))
    order = [site.recorded.popleft() for _ in range(length)]
    return order if len(set(order)) == len(order) and all(0 <= position < count for position in order) else None


@guarded
def log_order(site: LiveSite, order: Sequence[int]) -> None:
    if not site.pins.experiment:
        for number in (len(order), *order):
            site.log(number)


def _arranged(site: LiveSite, items: list[T], keys: list[str], basis: Callable[[list[T]], object]) -> list[T] | None:
    ranking = sorted(range(len(items)), key=keys.__getitem__)
    if site.pins.experiment and site.wants_sample:
        site.sample([keys[index] for index in ranking], basis([items[index] for index in ranking]))
    order = imposed_order(site, len(items))
    if order is None or len(order) != len(items):
        log_order(site, sorted(range(len(items)), key=ranking.__getitem__))
        return None
    log_order(site, order)
    return [items[ranking[position]] for position in order]


def _hashes(items: list[Any]) -> object:
    try:
        return list(map(hash, items))
    except Exception:  # a member that is still being unpickled, or has changed since it was put in
        return None


@guarded
def arrange_set(site: LiveSite, items: list[T]) -> list[T] | None:
    """None leaves the set's own order."""
    if holds_only_numbers(items):
        return None
    if not (site.pins.experiment or site.recorded) and hash_seed() and all(type(item) is str for item in items):
        return None  # the hash seed is on record, and says it all
    basis = (lambda _: recorder.generation) if follows_the_hash_seed(site, items) else _hashes
    return _arranged(site, items, list(map(stable_key, items)), basis)


@guarded
def arrange_listing(site: LiveSite, entries: list[T], names: list[Any]) -> list[T] | None:
    return _arranged(site, entries, list(map(stable_key, names)), lambda _: names) if len(entries) > 1 else None


choose_order = guarded(imposed_order)
