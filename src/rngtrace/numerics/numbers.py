"""Pair the numbers in two runs' results, and measure how far apart each pair is.

Two commands may print other lines, so lines pair by their words, and by their order among those with the same words.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import hypot
from os.path import basename
from typing import NamedTuple

from rngtrace.contents.entries import Entry
from rngtrace.format.events import SketchesEvent
from rngtrace.format.frames import Stack
from rngtrace.format.sketches import WHOLE, Sketch, coarsest, type_of_number
from rngtrace.model.jobs import jobs_of, working_for
from rngtrace.model.trace import Trace
from rngtrace.numerics.gaps import LARGEST
from rngtrace.results.kind import Sides
from rngtrace.results.kinds import errors, files, metrics, named_files, named_lines, output, probes, returned, watched
from rngtrace.results.kinds._printed import BARS, PrintedKind
from rngtrace.results.kinds._text import readable
from rngtrace.results.outcome import kinds_in
from rngtrace.results.text import looks
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.own_marks import marks_of
from rngtrace.results.text.texts import Order, Text
from rngtrace.results.text.tokens import SLOT, Form, SplitLine, Token, split, with_sets_sorted
from rngtrace.streams.runs import RunPair

_LEAST_SHARE = 0.01  # a number that falls towards zero, as a loss does, keeps the errors of its larger self
_ABOUT_AN_ARRAY = re.compile(r", (?:dtype|device|grad_fn|requires_grad)=[^,)]+|\b(?:b?float|complex|BF|F)\d\d+\b")
_NOT_FINITE = re.compile(r"(?i)\b(?:nan|inf(?:inity)?)\b")
_LABEL = re.compile(r"([A-Za-z][\w/@-]*)[^A-Za-z]*$")
_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:val|valid\w*|eval\w*|test|held)(?![a-z])")
_HUGE = "9e99"


class NumberGap(NamedTuple):
    """A number or an array that differs between two results."""

    spot: Hashable  # the same for all lines with these words, and in a third run
    where: str
    error: float  # beyond what the printed digits leave open, as a share of its size
    size: float  # of the larger
    type: str  # `WHOLE` for a count. Printed digits seldom show that it is a short one
    texts: tuple[str, str] | None = None
    is_an_array: bool = False
    is_named: bool = False
    tokens: tuple[Token, Token] | None = None
    looks_measured: bool = False
    is_of_an_evaluation: bool = False  # by its label
    stack: Stack = ()


class Unpaired(NamedTuple):
    """Something else than a number that differs, such as a line that only one run has."""

    spot: Hashable
    where: str
    is_named: bool = False


@dataclass
class Numbers:
    gaps: list[NumberGap] = field(default_factory=list)
    unpaired: list[Unpaired] = field(default_factory=list)


def gap_between(
    one: Token, other: Token, least_size: float = 0.0, is_exact: bool = False
) -> tuple[float, float, str] | None:
    """Return the error, the size and the type of two values in a text; None unless both are numbers or sketched."""
    if one.sketch and other.sketch:
        ours, theirs = one.sketch, other.sketch
        error = ours.error(theirs, least_size * ours.size**0.5) if ours.size == theirs.size else LARGEST
        size = max(ours.scale, theirs.scale) / max(ours.size, 1) ** 0.5
        return min(error, LARGEST), size, coarsest((ours.type, theirs.type))
    a, b = one.number, other.number
    if a is None or b is None:
        return None
    is_whole = not any(re.search("[.eE]", each.text) for each in (one, other))
    size, digits = (
        max(abs(a), abs(b)),
        0 if is_whole or is_exact else min(one.rounding + other.rounding, 2 * max(one.rounding, other.rounding)),
    )
    error = max(abs(a - b) - 1.001 * digits, 0) / max(size, least_size) if size else 0.0
    return min(error, LARGEST), size, WHOLE if is_whole else coarsest(map(type_of_number, (a, b)))


class _Line(NamedTuple):
    entry: Entry
    split: SplitLine


class _Pairer:
    def __init__(self, traces: Sequence[Trace], arguments: Collection[str]) -> None:
        self._traces, self.found = traces, Numbers()
        self._marks = [marks_of(trace) for trace in traces]
        words = {word for each in arguments for word in re.findall(r"[A-Za-z]\w*", each)}
        self._arguments = re.compile(rf"\b(?:{'|'.join(sorted(words))})\b") if words else None
        self._given = {token.number for each in arguments for token in split(each).tokens}

    def _by_words(self, text: Text, run: int) -> dict[str, list[_Line]]:
        lines: dict[str, list[_Line]] = defaultdict(list)
        for entry in text.entries:
            line = _ABOUT_AN_ARRAY.sub("", _NOT_FINITE.sub(_HUGE, self._marks[run].masked(entry[1])[0]))
            parts = split(with_sets_sorted(self._arguments.sub("*", line) if self._arguments else line))
            lines[parts.shape].append(_Line(entry, parts))
        if text.order is Order.ANY:
            for alike in lines.values():
                alike.sort(key=lambda line: [token.number or 0 for token in line.split.tokens])
        return lines

    def _is_no_result(self, one: Token, other: Token) -> bool:
        """Return whether it is the run's own date or address, or only repeats an argument."""
        is_given = one.number is not None and one.number in self._given and other.number in self._given
        return is_given or all(marks.kind_of(token) for marks, token in zip(self._marks, (one, other), strict=True))

    def _lines(self, text: Text, ours: list[_Line], theirs: list[_Line], usual: float, is_named: bool) -> None:
        shape = ours[0].split.shape
        labels, seconds = looks.labels_in(shape), max(marks.seconds for marks in self._marks)
        for position in range(shape.count(SLOT)):
            tokens = [(a.split.tokens[position], b.split.tokens[position]) for a, b in zip(ours, theirs, strict=True)]
            before = shape.split(SLOT)[position][-80:]
            label, evaluates = _LABEL.search(before), bool(_EVALUATION.search(before))
            largest = max(abs(one.number or 0) if one.text.lstrip("-+") != _HUGE else 0 for one, _ in tokens)
            for line, twin, (one, other) in zip(ours, theirs, tokens, strict=True):
                if one == other or self._is_no_result(one, other):
                    continue
                where, is_an_array = _where(line.entry, text.title, label), one.form is Form.DIGEST
                least_size = 10 * _LEAST_SHARE * usual if is_an_array else _LEAST_SHARE * largest
                if not (measured := gap_between(one, other, least_size, text.is_exact)):
                    self._unpaired((shape, position), where, is_named)
                    continue
                texts = None if is_an_array else (readable(line.entry[1]), readable(twin.entry[1]))
                looks_measured = bool(looks.looks_like(one, labels[position], seconds))
                self.found.gaps.append(
                    NumberGap(
                        (shape, position),
                        where,
                        *measured,
                        texts,
                        is_an_array,
                        is_named,
                        (one, other),
                        looks_measured,
                        evaluates,
                    )
                )

    def _unpaired(self, spot: Hashable, where: str, is_named: bool = False) -> None:
        self.found.unpaired.append(Unpaired(spot, where, is_named))

    def texts(self, first: Text, second: Text, is_named: bool = False) -> None:
        if first.entries == second.entries:
            return
        ours, theirs = self._by_words(first, 0), self._by_words(second, 1)
        arrays = [
            sketch for alike in ours.values() for line in alike for t in line.split.tokens if (sketch := t.sketch)
        ]
        floats = [each for each in arrays if each.type != WHOLE and each.size]
        # The middle one, since an optimizer's count of steps is an array too.
        usual = sorted(each.scale / each.size**0.5 for each in floats)[len(floats) * 3 // 4] if floats else 0.0
        for shape in {**ours, **theirs}:
            if len(ours[shape]) == len(theirs[shape]):
                self._lines(first, ours[shape], theirs[shape], usual, is_named)
            elif first.order is not Order.A_LIBRARYS and not any(trace.stopped for trace in self._traces):
                self._unpaired(shape, _where((ours[shape] or theirs[shape])[0].entry, first.title), is_named)
            elif shared := min(len(ours[shape]), len(theirs[shape])):
                self._lines(first, ours[shape][:shared], theirs[shape][:shared], usual, is_named)

    def series(self, wanted: Collection[object]) -> None:
        """Compare what envs returned, estimators learnt and the program probed."""
        ours, theirs = map(_series_of, self._traces)
        for key, (event, stack) in ours.items():
            is_named = (event.result or "").startswith("the probed ")
            if (probes.KIND if is_named else watched.KIND) not in wanted:
                continue
            if key in theirs:
                self._parts(event, theirs[key][0], stack, is_named)
            elif not any(trace.stopped for trace in self._traces):
                self._unpaired(event.result, f"step {event.step:,} of {event.result}", is_named)
        if not any(trace.stopped for trace in self._traces):
            self.found.unpaired += [
                Unpaired(name, f"step {step:,} of {name}") for _, name, step in sorted(theirs.keys() - ours.keys())
            ]

    def _parts(self, first: SketchesEvent, second: SketchesEvent, stack: Stack, is_named: bool) -> None:
        ours, theirs = ({each.name: Sketch.parse(each.sketch) for each in event.arrays} for event in (first, second))
        for name in (name for name in ours if name in theirs and ours[name] != theirs[name]):
            one, other = ours[name], theirs[name]
            part = f"item {name} of " if name.isdigit() else f"`{name}` in " if name else ""
            where = f"{part}{first.result}, at step {first.step:,}"
            error, kind = one.error(other) if one.size == other.size else LARGEST, coarsest((one.type, other.type))
            size = hypot(one.norm, other.norm) / max(2 * one.size, 1) ** 0.5
            gap = NumberGap((first.result, name), where, min(error, LARGEST), size, kind, None, one.size > 1, is_named)
            self.found.gaps.append(gap._replace(looks_measured=bool(looks.kind_of_name(name)), stack=stack))


def _where(entry: Entry, title: str, label: re.Match[str] | None = None) -> str:
    """A key or a column names its value already, and a printed line does so by the word before it."""
    named = f"`{label[1]}` in " if label and isinstance(entry[0], int) else ""
    return named + " of ".join(filter(None, (f"line {entry[0]:,}" if isinstance(entry[0], int) else entry[0], title)))


def _later_ranks(trace: Trace) -> set[str]:
    firsts = {next(iter(job.values())) for job in jobs_of(trace)}
    return {process.name for process, rank in working_for(trace).items() if rank not in firsts}


def _series_of(trace: Trace) -> dict[tuple[str, str, int], tuple[SketchesEvent, Stack]]:
    later, ranks = _later_ranks(trace), {rank for job in jobs_of(trace) for rank in job.values()}
    return {
        ("" if process.is_top or process in ranks else process.name, event.result, event.step): (
            event,
            process.numerics.stacks.get(event.stack or 0, ()),
        )
        for process in trace.processes
        for event in (() if process.name in later or process.pooled else trace.sketches_of(process))
        if event.result
    }


def _printed(kind: PrintedKind, trace: Trace, left_out: Collection[str]) -> list[Text]:
    """Return what the program, its workers and its libraries have printed, whatever their processes are called."""
    texts = [
        (key, text) for key, text in kind.texts(trace).items() if isinstance(key, tuple) and key[0] not in left_out
    ]

    def joined(orders: Collection[Order]) -> list[Entry]:
        return [entry for key, text in texts if text.order in orders and key[1] != BARS for entry in text.entries]

    own = Text(kind.noun, joined((Order.IF_TIMED, Order.UNLESS_A_SETS)))
    return [own, *(Text(kind.noun, joined((order,)), order) for order in (Order.ANY, Order.A_LIBRARYS))]


def _files(first: Trace, second: Trace, kinds: Collection[object]) -> Iterator[tuple[Sequence[Text], bool]]:
    sides, named = Sides(RunPair(first, second), on_purpose=True), (first.ending and first.ending.files) or ()
    if files.KIND in kinds or named_files.KIND in kinds:
        for _, texts in files.KIND.aligned(sides, Judge(first, second, sides.noise)):
            if not named or basename(texts[0].title) in map(basename, named):
                yield texts, bool(named)


def _texts(first: Trace, second: Trace, kinds: Collection[object]) -> Iterator[tuple[Sequence[Text], bool]]:
    traces = first, second
    have_the_same_ranks = list(map(len, jobs_of(first))) == list(map(len, jobs_of(second)))
    for kind in (kind for kind in (output.KIND, errors.KIND) if kind in kinds):
        of_each = (_printed(kind, trace, () if have_the_same_ranks else _later_ranks(trace)) for trace in traces)
        yield from ((texts, False) for texts in zip(*of_each, strict=True))
    if metrics.KIND in kinds:
        ours, theirs = (metrics.KIND.texts(each, () if have_the_same_ranks else _later_ranks(each)) for each in traces)
        yield from (([text, theirs[name]], False) for name, text in ours.items() if name in theirs)
    if returned.KIND in kinds:
        yield [returned.KIND.texts(trace)[None] for trace in traces], True
    if named_lines.KIND in kinds:
        lines: Iterable[Sequence[str]] = ((trace.ending and trace.ending.lines) or () for trace in traces)
        yield [Text("the --result lines", list(enumerate(each, 1))) for each in lines], True
    yield from _files(first, second, kinds)


def numbers_of(first: Trace, second: Trace, arguments: Collection[str] = ()) -> Numbers:
    """`arguments` are the words in which the two commands differ. A result that only repeats them is no difference."""
    kinds, pairer = [kind for kind in kinds_in(first) if kind in kinds_in(second)], _Pairer((first, second), arguments)
    pairer.series(kinds)
    for texts, is_named in _texts(first, second, kinds):
        pairer.texts(texts[0], texts[1], is_named)
    return pairer.found


def series_gaps(first: Trace, second: Trace) -> list[NumberGap]:
    pairer = _Pairer((first, second), ())
    pairer.series(kinds_in(first))
    return pairer.found.gaps
