"""Give a check's second run another order for each set whose order can vary.

Left to chance, two members of a set come in the same order in every other run. So the first run notes the order of each
set, and the second gets the reverse of it, which turns every pair round. That is only done if the members' hashes differ
between the two runs, for only then could a plain run have had another order. The choice is made once for each set of
hashes, so that all the lines which go through one set see one order.
"""

from __future__ import annotations

import sys
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.format.events import SourceKind
from rngtrace.format.notes import Note
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import guarded, hash_seed, recorder
from rngtrace.inside.record.sources.keys import holds_text, stable_key
from rngtrace.inside.record.sources.sites import LiveSite, is_read_for_the_program, site_here

LARGEST_SET = 2000  # a larger one is left to the hash seed, so that `next(iter(members))` stays quick
_KIND = SourceKind.SET_ORDER
_MOST_MEMBERS = 200_000  # that one process looks at


class _Choices:
    """What has been decided in one run. A forked child goes on with its parent's."""

    def __init__(self, run: str | None) -> None:
        self.run, self.members_left = run, _MOST_MEMBERS
        self.by_hashes: dict[int, list[int] | None] = {}  # positions in the set's own order; None leaves that


_choices = _Choices(None)


def follows_the_hash_seed(site: LiveSite, members: list[Any]) -> bool:
    """Return whether a checked function would get another order in another process. Its calls share one hash seed."""
    is_random = sys.flags.hash_randomization and not hash_seed()
    return bool(site.pins.calls_function and site.is_users and is_random and any(map(holds_text, members)))


@guarded
def _choose(site: LiveSite, members: list[Any], hashes: int) -> list[int] | None:
    _choices.members_left -= len(members)
    keys = list(map(stable_key, members))
    if len(dict.fromkeys(keys)) < len(keys):  # another run could not tell which is which
        return None
    ranking = sorted(range(len(keys)), key=keys.__getitem__)
    content = xxh3_64_hexdigest(ascii([keys[index] for index in ranking]).encode())
    if site.pins.first_orders is None:
        note(Note.ORDER, content, hashes, sorted(range(len(keys)), key=ranking.__getitem__))
        return None
    first_hashes, first_order = site.pins.first_orders.get(content, ((), ()))
    if not first_order or (hashes in first_hashes and not follows_the_hash_seed(site, members)):
        return None
    note(Note.REORDERED, site.is_users)
    return [ranking[position] for position in reversed(first_order)]


def order_for(members: Any, iterate: Any) -> list[Any] | None:
    """Return the members of a set in the order to take them, or None for its own. `iterate` gives that one.

    The wrapper must be two frames up.
    """
    global _choices
    if not recorder.on or type(next(iterate(members), 0)) in (int, float) or recorder.lock.is_held():
        return None
    if _choices.run != recorder.context.notes:
        _choices = _Choices(recorder.context.notes)
    hashes = frozenset(members).__hash__()  # from those that the set has stored, so none of the program's code runs
    if hashes not in _choices.by_hashes and _choices.members_left > 0 and is_read_for_the_program(_KIND, 3):
        _choices.members_left -= 1
        site = site_here(_KIND, "a set", on_record=False, depth=3)  # a library that is being imported has none
        _choices.by_hashes.setdefault(hashes, _choose(site, [*iterate(members)], hashes) if site else None)
    if (positions := _choices.by_hashes.get(hashes)) is None:
        return None
    own = [*iterate(members)]
    return [own[position] for position in positions] if len(own) == len(positions) else None
