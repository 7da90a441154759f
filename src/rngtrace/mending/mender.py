"""What a mender is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import UnionType
from typing import Any, Generic, NamedTuple, TypeVar

from rngtrace.mending.program import Proposal, UserCode
from rngtrace.mending.script import Edit
from rngtrace.mending.seeds import Need, seeds_for
from rngtrace.model.trace import Stream
from rngtrace.rules._rule import Cause

C = TypeVar("C", bound=Cause, covariant=True)


class Task(Generic[C]):
    """One cause to mend."""

    def __init__(self, program: UserCode, cause: C, earlier: Sequence[Stream]) -> None:
        """`earlier` are the streams that get new seeds from the same patch."""
        self.program, self.cause, self._earlier = program, cause, earlier

    def with_each_seed(self, need: Need, edit_for: Callable[[str], Edit | None]) -> Iterator[Proposal]:
        for seed in seeds_for(self.program, need, self._earlier):
            if edit := edit_for(seed.text):
                yield [*seed.needs, edit]


class Mender(NamedTuple):
    causes: type[Cause] | UnionType
    propose: Callable[[Task[Any]], Iterable[Proposal]]
    rank: int = 50  # among the menders of one cause, the lowest is tried first
