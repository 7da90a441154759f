"""Compare two texts: pair their lines, in order or else as their writers allow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from rngtrace.contents.entries import Entry
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.lines import LineComparer
from rngtrace.results.text.noise import WORDS, Judge, Ruling, Standing, Trust
from rngtrace.results.text.texts import Circumstances, Compared, Mismatch, Order, Passed, Text

_IN_FLIGHT = 50  # lines near the end of a stopped run, whose twins another worker may not have printed yet


class TextComparer:
    """Compares one text of two runs. `texts` has the third run's too, if there is one."""

    def __init__(self, key: Hashable, texts: Sequence[Text], judge: Judge, circumstances: Circumstances) -> None:
        self._key, self._judge, self._circumstances = key, judge, circumstances
        self._text, self._entries = texts[0], [text.entries for text in texts]
        self._lines = LineComparer(key, texts[0], judge)

    def _in_order(self, entries: Sequence[Sequence[Entry]]) -> Compared:
        """Compare line by line. Which timings repeated by chance is known only at the end, and takes a second pass."""
        found = self._line_by_line(entries, self._lines)
        if columns := found.repeats.by_chance():
            return self._line_by_line(entries, LineComparer(self._key, self._text, self._judge, columns))
        return found

    def _line_by_line(self, entries: Sequence[Sequence[Entry]], lines: LineComparer) -> Compared:
        """Compare as far as the first mismatch; with a third run, to the end, so as to learn about every spot."""
        found, (ours, theirs) = Compared(), entries[:2]
        shared = min(map(len, entries if self._circumstances.was_stopped else entries[:2]))
        for index in range(shared):
            if ours[index][1] != theirs[index][1]:
                lines.compare(entries, index, found)
                if found.mismatch and not entries[2:]:
                    return found
        if len(ours) != len(theirs) and not self._circumstances.was_stopped:
            found.differs_at(Mismatch((ours[shared], None) if len(ours) > shared else (None, theirs[shared])))
            found.learn(WORDS, Standing.RESULT)
        if found.passed and all(each.kinds == (NoiseKind.PADDING,) for each in found.passed):
            found.differs_at(Mismatch(found.passed[0].pair))  # no noise can have moved it, so it is a drawing
            found.learn(WORDS, Standing.RESULT)
            found.passed.clear()
        return found

    def _steady_parts(self, run: int) -> list[tuple[str, list[str]]]:
        return [self._lines.steady_part(line, run) for _, line in self._entries[run]]

    def _in_any_order(self) -> Compared:
        keys = [self._steady_parts(run) for run in range(len(self._entries))]
        if not self._circumstances.was_stopped:
            ranked = (
                sorted(zip(*pair, strict=True), key=lambda each: each[0])
                for pair in zip(keys, self._entries, strict=True)
            )
            return self._in_order([[entry for _, entry in each] for each in ranked])
        short = int(len(keys[1]) <= len(keys[0]))
        left = Counter(map(repr, keys[1 - short]))
        settled = len(keys[short]) - (_IN_FLIGHT if self._judge.has_workers else 0)
        for key, entry in zip(keys[short][: max(settled, 0)], self._entries[short], strict=False):
            left[repr(key)] -= 1
            if left[repr(key)] < 0:
                return Compared(Mismatch((None, entry) if short else (entry, None)))
        return Compared()

    def _may_change_places(self) -> Ruling:
        """Rule on the order of lines that are the same in both runs."""
        order, circumstances, evidence = self._text.order, self._circumstances, self._judge.evidence
        if standing := evidence.spots.get((self._key, Order)):
            is_free = standing is Standing.NOISE or circumstances.in_any_order
            return Ruling(NoiseKind.ORDER if is_free else None)
        if order is Order.A_LIBRARYS or (circumstances.in_any_order and order is not Order.FIXED):
            return Ruling(NoiseKind.ORDER)
        if self._entries[2:] and self._judge.may_trust_the_clock and self._steady_parts(2) == self._steady_parts(0):
            return Ruling(NoiseKind.ORDER, learnt=Standing.NOISE)  # as in a profiler's table, with the slowest first
        if order is Order.FIXED or not self._judge.has_workers:
            return Ruling()
        if circumstances.awaited_tasks or (order is Order.UNLESS_A_SETS and not circumstances.reordered_a_set):
            return Ruling(NoiseKind.ORDER)
        if self._entries[2:]:  # the order of a set would be the second run's again
            is_timed = self._steady_parts(2) != self._steady_parts(1)
            return Ruling(NoiseKind.ORDER, learnt=Standing.NOISE) if is_timed else Ruling(learnt=Standing.RESULT)
        return Ruling(NoiseKind.ORDER, is_proven=False) if evidence.trust is Trust.LOOKS else Ruling()

    def _less_timed_lines(self) -> Compared | None:
        """Compare without the lines that come every so many seconds, if that is why one run has more."""
        entries, spots = self._entries, self._judge.evidence.spots
        shapes = [[self._lines.split_up(line, run).shape for _, line in each] for run, each in enumerate(entries)]
        ours, theirs = Counter(shapes[0]), Counter(shapes[1])
        timed = {shape for shape in ours | theirs if spots.get((shape, Order)) is Standing.NOISE}
        is_one_sided = not (ours - theirs and theirs - ours)  # other words in a line's place are a result
        if entries[2:] and self._judge.may_trust_the_clock and self._steady_parts(2) == self._steady_parts(0):
            timed |= {*(ours - theirs), *(theirs - ours)} if is_one_sided else set()
            timed |= {shape for shape in ours if (ours[shape], theirs[shape]) in self._judge.evidence.restarts}
        if not timed:
            return None
        rest = [
            [entry for entry, shape in zip(*pair, strict=True) if shape not in timed]
            for pair in zip(entries, shapes, strict=True)
        ]
        found = self._in_order(rest)
        example = next(
            entry for run in (0, 1) for entry, shape in zip(entries[run], shapes[run], strict=True) if shape in timed
        )
        found.passed.append(Passed((NoiseKind.TIMED_LINES,), (example, example)))
        found.spots |= {(shape, Order): Standing.NOISE for shape in timed}
        return found

    def compare(self) -> Compared:
        if self._text.order is Order.ANY:
            return self._in_any_order()
        found = self._in_order(self._entries)
        if found.mismatch is None:
            return found
        ruling = self._may_change_places()
        if (ruling.noise or ruling.learnt) and not (anywhere := self._in_any_order()).mismatch:
            anywhere.learn((self._key, Order), ruling.learnt)
            if not ruling.noise:
                return replace(anywhere, mismatch=found.mismatch, spots={**anywhere.spots, WORDS: Standing.RESULT})
            one, other = (next(filter(None, pair)) for pair in (found.mismatch.pair, found.mismatch.pair[::-1]))
            anywhere.passed.append(Passed((ruling.noise,), (one, other), ruling.is_proven))
            return anywhere
        is_uneven = len(self._entries[0]) != len(self._entries[1]) or self._judge.evidence.restarts
        may_be_timed = is_uneven if self._entries[2:] else self._has_timed_spots()
        return (self._less_timed_lines() if may_be_timed else None) or found

    def _has_timed_spots(self) -> bool:
        return any(isinstance(spot, tuple) and spot[-1] is Order for spot in self._judge.evidence.spots)
