"""Line up a resumed leg's first moments with those of the whole run at which it should have taken over.

No one count is reliable: a leg may run on past its checkpoint, and a faulty one may take more or fewer steps than were
left. So the whole run takes a snapshot at each likely number, and the one that differs least from the leg's is chosen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rngtrace.format.notes import FIRST_MOMENTS, Held, Moment, Occasion, Part
from rngtrace.model.trace import Trace

_MOST_OFFSETS = 6


def _likely_offsets(whole: Trace, legs: Sequence[Trace], process: str, line: str) -> Iterator[list[int]]:
    """Yield for each leg after the first how many of these moments may have come before it."""
    total, offsets = whole.notes.counts.get(process, {}).get(line, 0), [0]
    for before, leg in pairwise(legs):
        saves = before.notes.counts_at_saves.get(process, [])[-2:]
        counts = [each.get(line, 0) for each in (*reversed(saves), before.notes.counts.get(process, {}))]
        offsets = [offset + count for offset in offsets for count in counts]
        if leg is legs[-1]:
            offsets += [total - leg.notes.counts.get(process, {}).get(line, 0) + extra for extra in (0, 1)]
        offsets = [offset for offset in dict.fromkeys(offsets) if 0 < offset < total][:_MOST_OFFSETS]
        yield offsets


def moments_to_see(whole: Trace, legs: Sequence[Trace]) -> dict[str, list[int]]:
    """Return for each process and line the numbers at which the whole run is to take snapshots."""
    wanted: dict[str, list[int]] = {}
    for process, line in {key for leg in legs[1:] for key in leg.notes.moments}:
        offsets = {offset for each in _likely_offsets(whole, legs, process, line) for offset in each}
        if offsets:
            wanted[f"{process} {line}"] = sorted({offset + number for offset in offsets for number in FIRST_MOMENTS})
    return wanted


class OtherPart(NamedTuple):
    """A part of a thing, in the whole run and after the resume. None stands for one that is missing."""

    part: str
    values: tuple[Part | None, Part | None]
    is_constant: bool = False  # within each run, so it is a setting and no state

    @property
    def is_an_alias(self) -> bool:
        """Whether it is another name for a known object in the whole run, and an object of its own after the resume."""
        return bool(self.values[0] and self.values[0].is_an_alias and self.values[1])


def _things(moment: Moment) -> dict[str, Held]:
    return {thing.name: thing for thing in moment.things}


def _digest(things: Mapping[str, Held], name: str, part: str) -> int | None:
    found = things[name].parts.get(part) if name in things else None
    return found.digest if found else None


def changes(one: Moment, other: Moment) -> Iterator[tuple[Held, OtherPart]]:
    """Yield each part that differs, of the things that both have. What one lacks is left over from a loop's round."""
    theirs = _things(other)
    for thing in one.things:
        for part in {**thing.parts, **theirs[thing.name].parts} if thing.name in theirs else ():
            ours, others = thing.parts.get(part), theirs[thing.name].parts.get(part)
            if (ours and ours.digest) != (others and others.digest) and not (others and others.is_an_alias):
                yield thing, OtherPart(part, (ours, others))


class OtherBatch(NamedTuple):
    """The first batch after a resume that is not the whole run's. Both numbers count that run's batches."""

    due: int
    instead: int | None  # if the whole run has it at all


@dataclass(eq=False)
class Match:
    """A leg's first moments at one line, and the whole run's at the same place."""

    process: str
    line: str
    offset: int  # how many came before it in the whole run
    total: int  # and how many that has in all
    whole: Mapping[int, Moment]  # by number
    first_leg: Mapping[int, Moment]
    resumed: Mapping[int, Moment]
    batches: tuple[Mapping[int, int], Mapping[int, int]]  # by number, a digest of what a model was given here

    @property
    def pair(self) -> tuple[Moment, Moment]:
        return self.whole[self.offset + 1], self.resumed[1]

    @cached_property
    def before_any_resume(self) -> list[tuple[Held, OtherPart]]:
        """What differs between the whole run and the first leg: arguments, paths and timings."""
        shared = (number for number in FIRST_MOMENTS if number in self.whole and number in self.first_leg)
        return [each for number in shared for each in changes(self.whole[number], self.first_leg[number])]

    @cached_property
    def differences(self) -> list[tuple[Held, list[OtherPart]]]:
        anyway = {(thing.name, change.part) for thing, change in self.before_any_resume}
        runs = [list(map(_things, moments.values())) for moments in (self.whole, self.resumed)]
        found: dict[str, tuple[Held, list[OtherPart]]] = {}
        for thing, change in changes(*self.pair):
            if (thing.name, change.part) not in anyway:
                digests = (
                    {_digest(things, thing.name, change.part) for things in run if thing.name in things} for run in runs
                )
                is_constant = all(len(each) == 1 for each in digests)
                found.setdefault(thing.name, (thing, []))[1].append(change._replace(is_constant=is_constant))
        return list(found.values())

    @cached_property
    def other_batch(self) -> OtherBatch | None:
        ours, theirs = self.batches
        for number, given in theirs.items():
            if ours.get(self.offset + number, given) != given:
                return OtherBatch(self.offset + number, next((at for at in ours if ours[at] == given), None))
        return None

    @property
    def is_after_a_step(self) -> bool:
        """Whether some of the step's work has been done, so that a loss may have spread."""
        return self.pair[1].occasion in (Occasion.PRINT, Occasion.OPTIMIZER)

    @property
    def distance(self) -> tuple[int, int]:
        """How many things differ, and then how many parts. One lost buffer may have more parts than all the rest."""
        return len(self.differences), sum(len(each) for _, each in self.differences)


def matches(whole: Trace, again: Trace, legs: Sequence[Trace], number: int) -> dict[str, list[Match]]:
    """Return for each process the best match at each line of `legs[number]`, in the order in which the leg got there.

    `again` is the run of the whole that took the snapshots.
    """
    found: dict[str, list[Match]] = defaultdict(list)
    for (process, line), resumed in legs[number].notes.moments.items():
        seen, first_leg = (trace.notes.moments.get((process, line), {}) for trace in (again, legs[0]))
        offsets = list(_likely_offsets(whole, legs, process, line))[number - 1]
        total = whole.notes.counts.get(process, {}).get(line, 0)
        batches = again.notes.batches.get((process, line), {}), legs[number].notes.batches.get((process, line), {})
        likely = [
            Match(process, line, at, total, seen, first_leg, resumed, batches) for at in offsets if at + 1 in seen
        ]
        if likely and 1 in resumed:
            found[process].append(min(likely, key=lambda match: match.distance))
    return found
