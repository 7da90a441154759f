"""Compare two texts line by line, and let their noise pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.contents.entries import CELL, Entry
from rngtrace.results.text import looks
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.noise import WORDS, Judge, Ruling, Standing, Trust
from rngtrace.results.text.own_marks import MARK
from rngtrace.results.text.tokens import SLOT, SplitLine, Token, split, with_sets_sorted

_IN_FLIGHT = 50  # lines near the end of a stopped run, whose twins another worker may not have printed yet
_WORD = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[^\W_]+)")
_RULE = re.compile(r"([=_─━═*#-])\1{3,}")
_CELLS = re.compile(r"\s*[|│]\s*|\s+")


class Order(Enum):
    """Whether the lines of a text may change places."""

    FIXED = auto()
    ANY = auto()  # workers have written it
    IF_TIMED = auto()  # one thread has, perhaps as workers' results came in
    UNLESS_A_SETS = auto()  # it is not known who has


class Text(NamedTuple):
    title: str  # such as "the output", or a file's name
    entries: Sequence[Entry]
    order: Order = Order.FIXED
    is_unheld: bool = False  # native code may have written it
    may_name_the_run: bool = True  # if not, a bare date or pid in it is the program's answer
    label: NoiseKind | None = None  # what all its values may be


class Mismatch(NamedTuple):
    pair: tuple[Entry | None, Entry | None]
    cell: int = 0  # of a row
    is_steered: bool = False
    token: Token | None = None  # the first run's, if the words are the same


class Passed(NamedTuple):
    """Two lines that differ only in noise."""

    kinds: tuple[NoiseKind, ...]
    pair: tuple[Entry, Entry]
    is_proven: bool = True
    has_a_digest: bool = False


@dataclass
class Compared:
    """What came of comparing two texts."""

    mismatch: Mismatch | None = None
    passed: list[Passed] = field(default_factory=list)
    spots: dict[Hashable, Standing] = field(default_factory=dict)
    is_unknown: bool = False  # some of it is in an unknown format, and differs in every run

    def learn(self, spot: Hashable, standing: Standing | None) -> None:
        if standing:
            self.spots[spot] = max(standing, self.spots.get(spot, standing))

    def differs_at(self, mismatch: Mismatch) -> None:
        """Keep the first, but rather one that is more than a timing in a program that the clock steers."""
        if self.mismatch is None or (self.mismatch.is_steered and not mismatch.is_steered):
            self.mismatch = mismatch


class Circumstances(NamedTuple):
    was_stopped: bool = False  # so one text may be shorter
    in_any_order: bool = False
    awaited_tasks: bool = False  # the program took tasks as they completed
    reordered_a_set: bool = False  # one of the user's


class LineComparer:
    """Compares one text of two runs. `texts` has the third run's too, if there is one."""

    def __init__(self, key: Hashable, texts: Sequence[Text], judge: Judge, circumstances: Circumstances) -> None:
        self._key, self._judge, self._circumstances = key, judge, circumstances
        self._text, self._entries = texts[0], [text.entries for text in texts]

    def _split(self, line: str, run: int) -> SplitLine:
        return split(with_sets_sorted(self._judge.marks[run].masked(line)[0]))

    def _spot(self, shape: str, position: int, index: int) -> Hashable:
        """A line with words is known by them wherever it stands. Bare numbers are known only by their line."""
        return (shape, position) if re.search(r"[^\W\d]{3}", shape) else (self._key, index, position)

    def steady_part(self, line: str, run: int) -> tuple[str, list[str]]:
        """Return what is left of a line without all that may be noise. Lines are paired by this if they must be."""
        (shape, tokens), marks, spots = self._split(line, run), self._judge.marks[run], self._judge.evidence.spots
        return shape, [
            token.text
            for position, (token, label) in enumerate(zip(tokens, looks.labels_in(shape), strict=True))
            if not (self._text.label or looks.looks_like(token, label, marks.seconds) or marks.kind_of(token))
            and spots.get((shape, position)) is not Standing.NOISE
        ]

    def _label_of_column(self, ours: Sequence[Entry], index: int, line: SplitLine, position: int) -> NoiseKind | None:
        """Return what the heading above a table's cell suggests. Columns are counted from the right."""
        if re.search("[a-zA-Z]", line.shape.split(SLOT, position + 1)[-1]):
            return None
        above = (text for _, text in reversed(ours[max(index - 50, 0) : index]))
        heading = next((text for text in above if re.search("[a-zA-Z]", text) and not re.search(r"\b\d", text)), "")
        names = _CELLS.split(heading.strip(" |│\\"))[::-1][len(line.tokens) - 1 - position :]
        return looks.kind_of_name(names[0]) if names else None

    def _without_made_up_names(self, lines: list[str]) -> tuple[list[str], Ruling | None]:
        """Mask the words that look like random names, unless the third run shows that they are not."""
        words, ruling = [_WORD.split(line) for line in lines], None
        if len(set(map(len, words))) > 1:
            return lines, None
        for position in range(1, len(words[0]), 2):
            each = [line[position] for line in words]
            is_new_each_time = len(set(each)) == len(each) and (
                each[2:] or self._judge.evidence.trust is not Trust.NONE
            )
            if is_new_each_time and looks.look_like_names("".join(words[0][max(position - 12, 0) : position]), each):
                ruling = Ruling(NoiseKind.IDENTIFIERS, bool(each[2:]) or self._judge.evidence.trust is not Trust.LOOKS)
                for line in words:
                    line[position] = MARK
        return ["".join(line) for line in words], ruling

    def _prepared(self, lines: list[str]) -> tuple[list[SplitLine], list[Ruling]]:
        """Split the lines of all the runs. Return also the noise that is not in their values."""
        masked, found = zip(
            *(marks.masked(line) for marks, line in zip(self._judge.marks, lines, strict=False)), strict=True
        )
        rulings = [Ruling(kind) for kind in found[0] if found[0][kind] != found[1].get(kind)]
        if masked[0] == masked[1]:
            return [], rulings
        lines = list(map(with_sets_sorted, masked))
        if lines[0] == lines[1]:
            return [], [*rulings, Ruling(NoiseKind.SETS)]
        parts = list(map(split, lines))
        if parts[0].shape != parts[1].shape:
            lines, ruling = self._without_made_up_names(lines)
            parts, rulings = [split(_RULE.sub(r"\1\1", line)) for line in lines], [*rulings, *filter(None, [ruling])]
        return parts, rulings

    def _compare_values(
        self, ours: Sequence[Entry], index: int, parts: list[SplitLine], found: Compared
    ) -> Iterator[tuple[int, Token, Ruling]]:
        """Yield a ruling on each value that differs in two lines of one shape, with the number of its cell."""
        line, seconds = parts[0], max(marks.seconds for marks in self._judge.marks)
        aligned = (each.tokens for each in parts if each.shape == line.shape)
        for position, (label, *tokens) in enumerate(zip(looks.labels_in(line.shape), *aligned, strict=True)):
            if tokens[0] != tokens[1]:
                kind = looks.looks_like(tokens[0], label, seconds) or self._text.label
                if not kind and (label := self._label_of_column(ours, index, line, position)):
                    kind = looks.looks_like(tokens[0], label, seconds)
                spot = self._spot(line.shape, position, index)
                ruling = self._judge.rule(
                    tokens, kind, spot, self._text.is_unheld, self._text.may_name_the_run or bool(kind)
                )
                found.learn(spot, ruling.learnt)
                before = "" if ruling.noise else SLOT.join(line.shape.split(SLOT)[: position + 1])
                yield before.count(CELL), tokens[0], ruling

    def _compare_lines(self, entries: Sequence[Sequence[Entry]], index: int, found: Compared) -> None:
        pair = entries[0][index], entries[1][index]
        parts, rulings = self._prepared([each[index][1] for each in entries if index < len(each)])
        if parts and parts[0].shape != parts[1].shape:
            cells = zip(*(line.shape.split(CELL) for line in parts[:2]), strict=False)
            found.differs_at(Mismatch(pair, next((at for at, (one, other) in enumerate(cells) if one != other), 0)))
            return found.learn(WORDS, Standing.RESULT)
        is_a_result = has_a_digest = False
        for cell, token, ruling in self._compare_values(entries[0], index, parts, found) if parts else ():
            has_a_digest |= token.number is None
            found.is_unknown |= ruling.is_unknown
            if ruling.noise:
                rulings.append(ruling)
            elif not ruling.is_unknown:
                found.differs_at(Mismatch(pair, cell, ruling.learnt is Standing.STEERED, token))
            is_a_result |= not ruling.noise
            if found.mismatch and not entries[2:]:
                return None
        if not is_a_result:
            kinds = tuple(sorted({ruling.noise for ruling in rulings if ruling.noise})) or (NoiseKind.PADDING,)
            found.passed.append(Passed(kinds, pair, all(ruling.is_proven for ruling in rulings), has_a_digest))
        return None

    def _in_order(self, entries: Sequence[Sequence[Entry]]) -> Compared:
        """Compare as far as the first mismatch; with a third run, to the end, so as to learn about every spot."""
        found, (ours, theirs) = Compared(), entries[:2]
        shared = min(map(len, entries if self._circumstances.was_stopped else entries[:2]))
        for index in range(shared):
            if ours[index][1] != theirs[index][1]:
                self._compare_lines(entries, index, found)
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
        return [self.steady_part(line, run) for _, line in self._entries[run]]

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
        if circumstances.in_any_order and order is not Order.FIXED:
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
        shapes = [[self._split(line, run).shape for _, line in each] for run, each in enumerate(entries)]
        ours, theirs = Counter(shapes[0]), Counter(shapes[1])
        timed = {shape for shape in ours | theirs if spots.get((shape, Order)) is Standing.NOISE}
        is_one_sided = not (ours - theirs and theirs - ours)  # other words in a line's place are a result
        if entries[2:] and shapes[2] == shapes[0] and is_one_sided and self._judge.may_trust_the_clock:
            timed |= {*(ours - theirs), *(theirs - ours)}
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
        may_be_timed = self._entries[2:] or self._judge.evidence.spots
        return (may_be_timed and len(self._entries[0]) != len(self._entries[1]) and self._less_timed_lines()) or found
