"""Things that vary between runs, and how to hold each still. Holds are combined with `|`."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rngtrace.format import SEED_VARIABLE
from rngtrace.format.pins import SourcePins
from rngtrace.libraries.known import PLAIN_IMPORTS, TRACKERS
from rngtrace.model.trace import Stream, Trace
from rngtrace.running import pinning


@dataclass(frozen=True)
class Hold:
    """What a run is handed, so that it does as another run did."""

    streams: Sequence[Stream] = ()  # of an earlier run; their twins start from the same states
    variables: Mapping[str, str] = field(default_factory=dict)  # a function is given none
    tracer: Mapping[str, Any] = field(default_factory=dict, repr=False)  # fields of its context, which has a secret
    sources: SourcePins | None = None  # clocks, orders and the like

    @property
    def is_an_experiment(self) -> bool:
        return bool(self.sources and self.sources.experiment)

    def __or__(self, other: Hold) -> Hold:
        variables, tracer = {**self.variables, **other.variables}, {**self.tracer, **other.tracer}
        return Hold([*self.streams, *other.streams], variables, tracer, other.sources or self.sources)


def entropy(recording: Trace, seeds: Iterable[Stream] = (), but: Iterable[Stream] = ()) -> Hold:
    """Hold the streams whose state the program did not choose, and those in `seeds`."""
    free = set(but)
    return Hold([stream for stream in (*pinning.from_outside(recording), *seeds) if stream not in free])


def entropy_from_a_seed() -> Hold:
    """Derive all entropy from one new seed, unless the user has given a seed of their own."""
    return Hold(tracer={} if os.environ.get(SEED_VARIABLE) else {"seed": secrets.randbits(64), "seed_is_a_pin": True})


def _new_hash_seed() -> int:
    return 1 + secrets.randbelow((1 << 32) - 1)  # 0 would switch randomisation off


def hash_seed(seed: int | None = None) -> Hold:
    """Hold the hashes of strings, by `seed` or by a new one. A hash seed that the user has set stands."""
    value = os.environ.get("PYTHONHASHSEED", "")
    if not value.isdigit():
        value = str(_new_hash_seed() if seed is None else seed % (1 << 32))
    return Hold(variables={"PYTHONHASHSEED": value})


def other_orders(first: Trace) -> Hold:
    """Give a run that is otherwise free the reverse of each order of a set that the first run had.

    Its hash seed and its OS entropy are as new as ever. But they are chosen here, so that a later run can have them too.
    It also writes its draw log at other moments. That takes a while, so a timed loop would too often end there in both.
    """
    sources = SourcePins(first_orders=first.notes.orders, salt=secrets.token_hex(32))
    tracer = {"secret": secrets.token_hex(32), "hidden_hash_seed": str(_new_hash_seed()), "short_blocks": True}
    return Hold(tracer=tracer, sources=sources)


def recorded_hash_seed(recording: Trace) -> Hold | None:
    """Hold the hashes of strings as a stored run had them, if its hash seed is on record."""
    value = recording.header.hash_seed or ""
    return Hold(variables={"PYTHONHASHSEED": value}) if value.isdigit() else None


def with_flags(flags: Mapping[str, str]) -> dict[str, str]:
    """Return each variable with these words after the user's own."""
    return {name: f"{os.environ.get(name, '')} {words}".strip() for name, words in flags.items()}


def patched(copies: Mapping[str, str]) -> Hold:
    """Run these copies in place of the user's files."""
    return Hold(variables=with_flags(PLAIN_IMPORTS), tracer={"patched": dict(copies)})


def trackers(scratch: str | None) -> Hold:
    """Have experiment trackers record into the folder `scratch`, and send nothing. The first run has no such folder."""
    variables: dict[str, str] = {}
    for tracker in TRACKERS:
        variables.update(tracker.in_every_run)
        applies = tracker.only_if is None or re.match(tracker.only_if[1], os.environ.get(tracker.only_if[0], ""))
        if scratch and applies:
            variables.update({name: value.format(scratch=scratch) for name, value in tracker.off.items()})
    return Hold(variables=variables)
