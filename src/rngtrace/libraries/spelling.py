"""How a patch writes a library's calls. This is a part of its profile.

A template has whole names in backticks, such as "`numpy.random.seed`({})". A patch shortens them as the file's imports do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

_NONE: Mapping[str, str] = MappingProxyType({})
ANY_TYPE = ""


class SeedKeyword(NamedTuple):
    """The parameter by which some of the library's functions or classes take a seed."""

    name: str
    of: tuple[str, ...]  # shell patterns for their whole names
    value: str = "{}"


class Initialiser(NamedTuple):
    """How to have a function run as each worker starts."""

    of: str  # the class that starts the workers
    keyword: str
    name: str  # the usual one for such a function
    parameter: str
    holders: tuple[str, ...]  # how that function reaches the worker's copy of the user's object


class KernelSwitches(NamedTuple):
    """Statements that make kernels repeat."""

    deterministic: str
    lenient: str  # the same, but ops that have no deterministic kernel still run
    untimed: str  # algorithms are not chosen by their speed
    one_thread: str


class Spelling(NamedTuple):
    alias: str | None = None  # under which it is usually imported
    seed_global: str | None = None
    draw_a_seed: str | None = None  # from the global stream, as an int that every library takes
    seeded_by: Sequence[str] = ()  # the last names of the calls whose first argument is a seed
    in_place_of: Mapping[str, str] = _NONE  # for calls that take none; the templates get the call's object and the seed
    seed_a_new_one: str | None = None  # what to add to the making of a generator that starts from a constant
    mixes_lists: bool = False  # a seed may be a list of numbers
    # By a stream's type: a generator from a seed, one from another generator, and so many from another.
    generators: Mapping[str, str] = _NONE
    child: Mapping[str, str] = _NONE
    children: Mapping[str, str] = _NONE
    keywords: Sequence[SeedKeyword] = ()
    rank: str | None = None
    set_epoch: str | None = None  # it gets the sampler and the epoch
    switches: KernelSwitches | None = None

    def generator_of(self, kind: str) -> str | None:
        return self.generators.get(kind) or self.generators.get(ANY_TYPE)

    def child_of(self, kind: str) -> str | None:
        return self.child.get(kind) or self.child.get(ANY_TYPE)
