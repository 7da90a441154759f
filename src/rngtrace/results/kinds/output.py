"""Standard output that nobody named. It is compared less its noise."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, NoisyLine, ResultKind, Sides
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.printed_lines import LineComparer, shown_lines
from rngtrace.usercode.notebooks import place_in_output

_PRINTED_SET = re.compile(r"(?<=\{)[^{}\n]*(?=\})")
_NUMBERS_AND_SPACES = re.compile(r"[-+]?[\w.]*\d[\w.+-]*|\s+")


def _text_of(trace: Trace) -> str | None:
    """Return the output, if the check that ran the program still has it. A stored run has only a digest."""
    return trace.ending.text if trace.ending else None


def _lines_of(trace: Trace, sorts_sets: bool = False) -> Timeline:
    text = _text_of(trace) or ""
    if sorts_sets:
        text = _PRINTED_SET.sub(lambda match: ", ".join(sorted(match[0].split(", "))), text)
    return shown_lines(trace, text)


def _shape(line: Observation) -> str:
    return _NUMBERS_AND_SPACES.sub("", line.text or "")


def _last_of_each_shape(lines: Timeline, counts: Counter[str]) -> Timeline:
    left, kept = counts.copy(), []
    for line in reversed(list(lines)):
        left[_shape(line)] -= 1
        if left[_shape(line)] >= 0:
            kept.append(line)
    return Timeline.of(*reversed(kept))


class StandardOutput(ResultKind):
    title, rank = "standard output", 50

    def is_in(self, trace: Trace) -> bool:
        return trace.ending is not None and trace.ending.output is not None and not trace.ending.returned

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        return {None: _lines_of(trace)}

    def can_compare(self, sides: Sides) -> bool:
        """A digest of the whole output says nothing of its end, so a resume needs the text."""
        return sides.first_leg is None or None not in map(_text_of, sides.runs.traces)

    def after_resume(self, whole: Timeline, first_leg: Timeline, resumed: Timeline) -> tuple[Timeline, Timeline]:
        """Pair each line of the resumed run with the one that has the same words, counted from the end."""
        pairs = enumerate(zip(whole.digests, first_leg.digests, strict=False))
        shared = next((index for index, (one, other) in pairs if one != other), len(first_leg))
        rest = whole.last(max(len(whole) - shared, 1))
        counts = Counter(map(_shape, rest)) & Counter(map(_shape, resumed))
        if not counts:
            return whole.last(1), resumed.last(1)
        return _last_of_each_shape(rest, counts), _last_of_each_shape(resumed, counts)

    def compare(self, sides: Sides) -> Iterator[Difference | NoisyLine]:
        first, second = traces = sides.runs.traces
        ours, theirs = (Observation("", trace.ending and trace.ending.output) for trace in traces)
        if ours == theirs:
            return
        if None in map(_text_of, traces):
            yield Difference(self, (ours, theirs))
            return
        lines = _lines_of(first, sides.in_any_order), _lines_of(second, sides.in_any_order)
        if sides.first_leg:
            lines = self.after_resume(lines[0], _lines_of(sides.first_leg), lines[1])
        comparer = LineComparer(traces, lines)
        if pair := comparer.first_difference(sides.in_any_order):
            number = Difference(self, pair).observation.step or 0
            cell = place_in_output(_text_of(first) or "", number)
            where = f"line {cell[1]:,} of cell {cell[0]}'s output" if cell else f"line {number:,} of the output"
            yield Difference(self, (pair[0] and pair[0]._replace(name=where), pair[1] and pair[1]._replace(name=where)))
        yield from comparer.noisy

    def describe(self, difference: Difference) -> Description:
        if difference.observation.step:
            return Description(difference.observation.name, difference.texts, may_be="noise")
        return Description(
            "the output, of which only a digest was kept, so it may be noise",
            next_step="the output differs, perhaps only in its noise; `rngtrace check` has the text, and can tell",
        )


KIND = StandardOutput()
