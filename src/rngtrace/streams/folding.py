"""Keep the divergences that are causes, and fold the others under them as echoes.

Until two runs part they are the same program in the same state, so the earliest divergence can't be an echo. After
it anything may be: other numbers lead to other branches, counts and results. So a later divergence is taken for an
echo of the first unless it brings a sign of its own, something that no change of numbers could have produced: a
race, the same items in another order, a seed that is the clock. This never invents a cause.
It can hide a second one that has no such sign, which then shows once the first is fixed or pinned.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from rngtrace.streams.divergence import Divergence, OtherCount, OtherInput, OtherOrder, Stage
from rngtrace.streams.runs import RunPair

_SAME_STEP = 4  # draws between a result and the draw that shows the same turn of events


@dataclass(eq=False)
class Group:
    """The divergences that are one cause."""

    members: list[Divergence]
    echoes: int = 0

    def take(self, divergence: Divergence) -> None:
        first = self.members[0]
        if type(divergence) is type(first) and (divergence.key == first.key or divergence.joins_by_sign):
            self.members.append(divergence)
        else:
            self.echoes += 1


@dataclass
class Folded:
    divergences: list[Divergence] = field(default_factory=list)  # all of them, in order of time
    groups: list[Group] = field(default_factory=list)  # the causes that were not known
    explained: Group | None = None  # the first divergence whose cause was known


def _in_order(divergences: Iterable[Divergence], runs: RunPair) -> list[Divergence]:
    lead, other = runs.traces[runs.lead], runs.traces[1 - runs.lead]

    def moment(divergence: Divergence) -> tuple[bool, float, int, Stage]:
        own, at = divergence.process, divergence.at
        if twin := runs.twin(own, runs.lead):
            at -= own.header.at  # a block's positions start where the process stood when it was opened
            time = twin.time_at(at + twin.header.at)
        else:
            time = own.time_at(at) - other.header.time + lead.header.time
        return divergence.last_resort, time, at, divergence.stage

    return sorted(divergences, key=moment)


class _Earliest:
    """The position of each process's earliest divergence of some kind."""

    def __init__(self, divergences: Iterable[Divergence]) -> None:
        self._at: dict[str, int] = {}
        for divergence in divergences:
            name = divergence.process.name
            self._at[name] = min(divergence.at, self._at.get(name, divergence.at))

    def elsewhere(self, divergence: Divergence) -> bool:
        return len(self._at) > (divergence.process.name in self._at)

    def in_the_same_step(self, divergence: Divergence) -> bool:
        at = self._at.get(divergence.process.name)
        return at is not None and at - divergence.at <= _SAME_STEP


class _Hindsight:
    """Whether something that is dated later may still be the cause of the earliest divergence.

    Clocks are rough across processes, and a loop that goes round once more may show in a result, or in another
    stream, just before it shows in its own draws.
    """

    def __init__(self, divergences: list[Divergence]) -> None:
        real = (d for d in divergences if not (d.last_resort or d.undone_by_pin))
        self._randomness = _Earliest(d for d in real if d.stage is not Stage.RESULT)
        self._loops = _Earliest(d for d in divergences if isinstance(d, OtherCount | OtherOrder))
        self._counts = _Earliest(d for d in divergences if isinstance(d, OtherCount))

    def may_be_an_echo(self, divergence: Divergence) -> bool:
        if divergence.stage is Stage.RESULT:
            return self._randomness.elsewhere(divergence) or self._loops.in_the_same_step(divergence)
        if isinstance(divergence, OtherInput):  # a seed is left to a pin to test
            return self._counts.elsewhere(divergence) or self._counts.in_the_same_step(divergence)
        return False


class _Folder:
    def __init__(self, divergences: list[Divergence]) -> None:
        self.folded = Folded(divergences)
        self._hindsight = _Hindsight(divergences)
        self._by_key: dict[Hashable, Group] = {}
        self._first: Group | None = None  # the cause that made the runs part
        self._early_echoes = 0

    def take(self, divergence: Divergence) -> None:
        if divergence.explained_by is not None:
            self.folded.explained = self.folded.explained or Group([divergence])
            self._first = self._first or self.folded.explained
            return
        keys = divergence.keys()
        if group := next((self._by_key[key] for key in keys if key in self._by_key), None):
            group.take(divergence)
        elif self._is_a_cause(divergence):
            group = self._open_group(divergence)
        elif self._first:
            self._first.echoes += 1
        else:
            self._early_echoes += 1
        if group:
            self._by_key.update(dict.fromkeys(keys, group))

    def _is_a_cause(self, divergence: Divergence) -> bool:
        if divergence.sign is not None:
            return True
        return self._first is None and not self._hindsight.may_be_an_echo(divergence)

    def _open_group(self, divergence: Divergence) -> Group:
        group = Group([divergence])
        self.folded.groups.append(group)
        if not divergence.undone_by_pin:
            self._first = self._first or group
        return group

    def finish(self) -> Folded:
        if self.folded.groups:
            self.folded.groups[0].echoes += self._early_echoes
        return self.folded


def fold(divergences: Iterable[Divergence], runs: RunPair) -> Folded:
    ordered = _in_order((d for d in divergences if not (d.explained_by and d.explained_by.thrown_away)), runs)
    folder = _Folder(ordered)
    for divergence in ordered:
        folder.take(divergence)
    return folder.finish()
