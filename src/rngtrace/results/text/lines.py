"""Compare one line of two runs: mask their own names, split them, and have each value ruled on."""

from __future__ import annotations

import re
from collections.abc import Container, Hashable, Iterator, Sequence
from functools import lru_cache

from rngtrace.contents.entries import CELL, Entry
from rngtrace.results.text import looks
from rngtrace.results.text.chance import Column
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.noise import WORDS, Clues, Judge, Ruling, Standing, Trust
from rngtrace.results.text.own_marks import MARK
from rngtrace.results.text.texts import Compared, Mismatch, Order, Passed, Text
from rngtrace.results.text.tokens import SLOT, Form, SplitLine, Token, split, with_sets_sorted

_WORD = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[^\W_]+)")
_RULE = re.compile(r"([=_─━═*#-])\1{3,}")
_LONGEST_TABLE = 200
_OF_A_CLOCK = (Form.RATE, Form.DURATION, Form.CLOCK_FACE)


@lru_cache(4 * _LONGEST_TABLE)
def _is_a_heading(line: str) -> bool:
    return bool(re.search("[a-zA-Z]", line)) and not re.search(r"\b\d", line)


def _has_the_same_names(one: str, other: str) -> bool:
    """Return whether two lines differ only in the order of their words. Bare numbers must keep their places."""
    words = [re.findall(r"\w+(?:\.\w+)*", line) for line in (one, other)]
    numbers = [[word for word in each if word[0].isdigit()] for each in words]
    return sorted(one) == sorted(other) and sorted(words[0]) == sorted(words[1]) and numbers[0] == numbers[1]


class LineComparer:
    """Compares the lines of one text."""

    def __init__(self, key: Hashable, text: Text, judge: Judge, by_chance: Container[Column] = ()) -> None:
        self._key, self._text, self._judge, self._by_chance = key, text, judge, by_chance

    def split_up(self, line: str, run: int) -> SplitLine:
        return split(with_sets_sorted(self._judge.marks[run].masked(line)[0]))

    def _spot(self, shape: str, position: int, index: int) -> Hashable:
        """A line with words is known by them wherever it stands. Bare numbers are known only by their line."""
        return (shape, position) if re.search(r"[^\W\d]{3}", shape) else (self._key, index, position)

    def steady_part(self, line: str, run: int) -> tuple[str, list[str]]:
        """Return what is left of a line without all that may be noise. Lines are paired by this if they must be."""
        (shape, tokens), marks, spots = self.split_up(line, run), self._judge.marks[run], self._judge.evidence.spots
        return shape, [
            token.text
            for position, (token, label) in enumerate(zip(tokens, looks.labels_in(shape), strict=True))
            if not (self._text.label or looks.looks_like(token, label, marks.seconds) or marks.kind_of(token))
            and spots.get((shape, position)) is not Standing.NOISE
        ]

    def _column_above(self, ours: Sequence[Entry], index: int, line: SplitLine, position: int) -> str:
        """Return the heading above a table's cell. Columns are counted from the side that has no text."""
        *before, after = line.shape.split(SLOT, position + 1)
        ends_with_text = bool(re.search("[a-zA-Z]", after))
        if ends_with_text and re.search("[a-zA-Z]", "".join(before)):
            return ""
        above = (text for _, text in reversed(ours[max(index - _LONGEST_TABLE, 0) : index]))
        heading = next(filter(_is_a_heading, above), "").strip(" |│\\")
        names = re.split(r"[|│]" if re.search("[|│]", heading) else r"\s+", heading)
        return "".join((names[position:] if ends_with_text else names[::-1][len(line.tokens) - 1 - position :])[:1])

    def _clues(self, ours: Sequence[Entry], index: int, line: SplitLine, position: int) -> Clues:
        token, seconds = line.tokens[position], max(marks.seconds for marks in self._judge.marks)
        kind = looks.looks_like(token, looks.labels_in(line.shape)[position], seconds) or self._text.label
        column = "" if kind else self._column_above(ours, index, line, position)
        kind = kind or (looks.looks_like(token, looks.kind_of_name(column), seconds) if column else None)
        around = SLOT.join(line.shape.split(SLOT)[position : position + 2]) if not kind else ""
        return Clues(
            self._spot(line.shape, position, index),
            kind,
            looks.speaks_of_a_ratio(f"{column} {around}"),
            self._text.is_unheld,
            self._text.may_name_the_run or bool(kind),
            (line.shape, position) in self._by_chance,
        )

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
        if self._text.order is Order.A_LIBRARYS and _has_the_same_names(lines[0], lines[1]):
            return [], [*rulings, Ruling(NoiseKind.SETS)]
        parts = list(map(split, lines))
        if len({part.shape for part in parts}) > 1:
            lines, ruling = self._without_made_up_names(lines)
            parts, rulings = [split(_RULE.sub(r"\1\1", line)) for line in lines], [*rulings, *filter(None, [ruling])]
        return parts, rulings

    def _compare_values(
        self, ours: Sequence[Entry], index: int, parts: list[SplitLine], found: Compared
    ) -> Iterator[tuple[int, Token, Ruling]]:
        """Yield a ruling on each value that differs in two lines of one shape, with the number of its cell."""
        line = parts[0]
        aligned = (each.tokens for each in parts if each.shape == line.shape)
        differing = [
            (position, list(tokens), self._clues(ours, index, line, position))
            for position, tokens in enumerate(zip(*aligned, strict=True))
            if tokens[0] != tokens[1]
        ]
        rulings = [self._judge.rule(tokens, clues) for _, tokens, clues in differing]
        ruled = list(zip(differing, rulings, strict=True))
        found.has_unheld_clock |= any(each.is_new and tokens[0].form in _OF_A_CLOCK for (_, tokens, _), each in ruled)
        for (position, tokens, clues), ruling in ruled:
            if found.has_unheld_clock and not ruling.noise:
                ruling = self._judge.rule(tokens, clues._replace(is_unheld=True))
            if ruling.is_new:
                found.repeats.add_new_value((line.shape, position), tokens[1], tokens[2])
            elif clues.looks and tokens[2:] and not ruling.noise:
                found.repeats.add_repeat((line.shape, position))
            found.learn(clues.spot, ruling.learnt)
            before = "" if ruling.noise else SLOT.join(line.shape.split(SLOT)[: position + 1])
            yield before.count(CELL), tokens[0], ruling

    def compare(self, entries: Sequence[Sequence[Entry]], index: int, found: Compared) -> None:
        """Add to `found` how the lines at this index differ."""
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
