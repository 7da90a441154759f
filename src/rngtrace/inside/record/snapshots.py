"""Digest the user's variables by name, so that a resumed run's can be held against the whole run's.

Each variable, each object of the user's and each object that a profile knows is one `Held` thing. All else that they
lead to is one of their parts. Large arrays are only sampled: a snapshot explains a difference, and never finds one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from xxhash import xxh3_64_intdigest

from rngtrace.format.codec import plain
from rngtrace.format.notes import Held, Part
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.reachable import (
    MOST_ITEMS,
    Reached,
    has_attributes_to_follow,
    is_container,
    reachable,
)
from rngtrace.inside.record.streams import LIBRARIES
from rngtrace.inside.record.walker import is_array, is_users, opened, plain_leaf, reader_of, rough_digest
from rngtrace.isolation.stdlib import re
from rngtrace.libraries.known import STATEFUL, stateful_kind
from rngtrace.libraries.profile import StateRole
from rngtrace.libraries.reading import HowToRead, Leaf
from rngtrace.words import plural

_MOST_PARTS = 20_000
_HOW = HowToRead(may_wait=True, shown=2, sampled=True)
_MAY_BE_A_FRACTION = re.compile(r"-?(?:[\d.][\d.e+-]*|inf|nan)")


def _short(number: Any) -> str:
    return f"{number:.6g}" if isinstance(number, float) else repr(number)[:24]


def _of_leaf(leaf: Leaf) -> Part:
    digest = xxh3_64_intdigest(leaf.data) >> 12
    if leaf.first:
        return Part(digest, f"[{', '.join(map(_short, leaf.first))}, ...]", is_a_measure=True)
    if _MAY_BE_A_FRACTION.fullmatch(leaf.text) and not leaf.text.lstrip("-").isdigit():
        with Passing(ValueError):
            return Part(digest, _short(float(leaf.text)), is_a_measure=True)
    return Part(digest, leaf.text[:24])


def part_for(value: Any) -> Part | None:
    """Return a digest and a few characters for a value. Text may be private, so none is shown."""
    kind = type(value)
    if kind is Leaf:
        return _of_leaf(value)
    if is_array(value):
        return _of_leaf(leaf) if isinstance(leaf := opened(value, _HOW), Leaf) else None
    if is_container(value) or issubclass(kind, set):
        size = next(vars(base)["__len__"](value) for base in kind.__mro__[::-1] if "__len__" in vars(base))
        return Part(rough_digest(value)[0] >> 12 if size > MOST_ITEMS else size, plural(size, "item"))
    if leaf := plain_leaf(value, _HOW):
        return _of_leaf(leaf._replace(text="a text") if issubclass(kind, str | bytes) else leaf)
    return Part(0, f"a {kind.__name__}") if has_attributes_to_follow(value) else None


def _parts_by_its_library(value: Any) -> Iterator[tuple[str, Part]]:
    with Passing(Exception):
        for name, state in reader_of(value).state_of(value):
            if parts := list(filter(None, map(part_for, state if type(state) is list else [state]))):
                yield name, parts[0]._replace(digest=hash(tuple(part.digest for part in parts)) >> 12)


def _is_a_thing(reached: Reached, holder: Held | None) -> bool:
    """The insides of an env are all one thing, whoever has written them."""
    if holder is None or stateful_kind(type(reached.value)):
        return True
    is_in_an_env = holder.kind in STATEFUL and STATEFUL[holder.kind].role is StateRole.ENV
    return has_attributes_to_follow(reached.value) and is_users(type(reached.value)) and not is_in_an_env


def _thing(reached: Reached, holder: Held | None, is_at_work: Callable[[Any], bool]) -> Held:
    value, kind = reached.value, stateful_kind(type(reached.value))
    is_object = has_attributes_to_follow(value)
    is_in_a_framework = holder and holder.kind and STATEFUL[holder.kind].takes_over
    return Held(
        plain(reached.name),
        plain(type(value).__name__) if is_object else "",
        kind.name if kind else "",
        is_object and is_users(type(value)),
        (holder.kind if is_in_a_framework else holder.framework) if holder else "",
        is_at_work(value),
        plain(reached.root.file),
        reached.root.scope,
        dict(_parts_by_its_library(value)) if kind and kind.is_read_by_its_library else {},
    )


def _generator_behind(value: Any) -> int | None:
    streams = (library.streams.get(library.key_behind(value) or 0) for library in LIBRARIES if library.streams)
    return next((stream.event.generator for stream in streams if stream), None)


def take_snapshot(is_at_work: Callable[[Any], bool]) -> tuple[list[Held], dict[str, int]]:
    """Return the things, and the number in the trace of each generator that has a name.

    `is_at_work` picks out the model that is being called, or the optimizer that is stepping.
    """
    things: dict[str, Held] = {}
    generators: dict[str, int] = {}
    owners: dict[int, tuple[Reached, Held]] = {}  # for each object that was reached, the thing that it is a part of
    for reached in islice(reachable(), _MOST_PARTS):
        if (generator := _generator_behind(reached.value)) is not None:
            generators[plain(reached.name)] = generator
        _, holder = owners.get(id(reached.holder), (None, None))
        if (reached.holder and not holder) or not (part := part_for(reached.value)):
            continue
        if reached.first_name and stateful_kind(type(reached.value)):
            part = Part(1, f"`{plain(reached.first_name)}`", is_an_alias=True)
        if holder:
            holder.parts[plain(reached.name[len(holder.name) :].removeprefix("."))] = part
        if not reached.first_name and _is_a_thing(reached, holder):
            holder = things[reached.name] = _thing(reached, holder, is_at_work)  # an inner frame's hides an outer one's
            if not holder.type:
                holder.parts[""] = part
        if holder:
            owners[id(reached)] = reached, holder
    return list(things.values()), generators
