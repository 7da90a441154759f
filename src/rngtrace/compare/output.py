"""Compare what two runs printed, less its noise."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from rngtrace.compare import noise
from rngtrace.compare.noise import Clock
from rngtrace.compare.printed_timings import PrintedTimings
from rngtrace.model.trace import Trace

_IN_FLIGHT = 50  # lines near the end of a stopped run, whose twins another worker may not have printed yet
_CELLS = re.compile(r"\s*[|│]\s*|\s+")


class OutputLine(NamedTuple):
    number: int
    text: str


class NoisyLine(NamedTuple):
    kind: str
    number: int  # in the first run
    texts: tuple[str, str]


@dataclass
class OutputComparison:
    difference: tuple[OutputLine | None, OutputLine | None] | None = None  # the first that is no noise
    noisy: list[NoisyLine] = field(default_factory=list)


def _lines(trace: Trace, text: str) -> list[OutputLine]:
    printed = text.replace("\r\n", "\n").split("\n")
    shown = map(noise.as_shown, printed[:-1] if trace.stopped else printed)
    return [OutputLine(number, line) for number, line in enumerate(shown, 1) if line.strip()]


class _Comparer:
    def __init__(self, traces: tuple[Trace, Trace], texts: tuple[str, str]) -> None:
        self._traces = traces
        self._lines = _lines(traces[0], texts[0]), _lines(traces[1], texts[1])
        self._clocks = [Clock(t.ending.time - t.ending.seconds, t.ending.seconds) for t in traces if t.ending]
        self._stopped = any(trace.stopped for trace in traces)
        self._has_blank_lines = any("\n\n" in text for text in texts)

    @cached_property
    def _timings(self) -> PrintedTimings:
        return PrintedTimings(self._traces[0].source_texts())

    def _under_a_heading(self, index: int, first: str, second: str) -> bool:
        """Whether two rows of a table differ only in columns such as `fit_time`, counted from the right."""
        rows = [_CELLS.split(text.strip(" |│")) for text in (first, second)]
        above = (line.text for line in reversed(self._lines[0][max(index - 500, 0) : index]))
        heading = next(
            (text for text in above if re.search("[a-zA-Z]", text) and not re.search(r"(?<![\w.])\d", text)), ""
        )
        columns = zip_longest(*(reversed(cells) for cells in (*rows, _CELLS.split(heading.strip(" |│")))), fillvalue="")
        return len(rows[0]) == len(rows[1]) and all(
            one == other or (re.fullmatch(noise.NUMBER, one) and noise.measures_the_run(label, one, self._clocks[0]))
            for one, other, label in columns
        )

    def _kind_of_noise(self, index: int, first: str, second: str) -> str | None:
        (one, ours), (other, theirs) = map(noise.without_noise, (first, second), self._clocks)
        if one == other:
            return next((kind for kind in ours if ours[kind] != theirs.get(kind)), "padding")
        is_timing = self._under_a_heading(index, first, second) or self._timings.differ_only_in_timings(first, second)
        return "timings" if is_timing else None

    def in_order(self) -> OutputComparison:
        compared = OutputComparison()
        for index, (first, second) in enumerate(zip_longest(*self._lines)):
            if first is None or second is None:
                compared.difference = None if self._stopped else (first, second)
                break
            if first.text != second.text:
                if not (kind := self._kind_of_noise(index, first.text, second.text)):
                    compared.difference = first, second
                    break
                compared.noisy.append(NoisyLine(kind, first.number, (first.text, second.text)))
        return compared

    def _without_twins(self, lines: tuple[list[OutputLine], ...], masked: bool) -> Iterator[list[OutputLine]]:
        keys = [
            [noise.without_noise(line.text, clock)[0] if masked else line.text for line in of_run]
            for of_run, clock in zip(lines, self._clocks, strict=True)
        ]
        for run in (0, 1):
            twins, left = Counter(keys[1 - run]), []
            for line, key in zip(lines[run], keys[run], strict=True):
                twins[key] -= 1
                if twins[key] < 0:
                    left.append(line)
            yield left

    def _were_glued(self, first: list[OutputLine], second: list[OutputLine]) -> bool:
        """Unbuffered, `print` writes its words and the line's end apart, so two workers' lines can run together."""
        one, other = (
            Counter("".join(noise.without_noise(line.text, self._clocks[0])[0] for line in lines).replace(" ", ""))
            for lines in (first, second)
        )
        return self._has_blank_lines and one == other

    def in_any_order(self) -> tuple[OutputLine | None, OutputLine | None] | None:
        """A line of each run that the other has nowhere."""
        first, second = self._without_twins(tuple(self._without_twins(self._lines, masked=False)), masked=True)
        if self._stopped:
            reached = min(len(lines) for lines in self._lines) - _IN_FLIGHT
            first, second = ([line for line in left if line.number <= reached] for left in (first, second))
        for one, other in zip_longest(first, second):
            if not (one and other and self._timings.differ_only_in_timings(one.text, other.text)):
                return None if self._were_glued(first, second) else (one, other)
        return None


def compare_output(traces: tuple[Trace, Trace], texts: tuple[str, str]) -> OutputComparison:
    comparer = _Comparer(traces, texts)
    compared = comparer.in_order()
    if compared.difference and any(trace.has_workers for trace in traces):
        first, second = compared.difference
        compared.difference = comparer.in_any_order()
        if first and second and not compared.difference:
            compared.noisy.append(NoisyLine("the order of workers' lines", first.number, (first.text, second.text)))
    return compared
