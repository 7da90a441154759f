"""Compare what two runs printed, less its noise."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from rngtrace.model.trace import Ending, Trace
from rngtrace.results import noise
from rngtrace.results.noise import NoiseKind, RunFacts
from rngtrace.results.prints import Prints

_IN_FLIGHT = 50  # lines near the end of a stopped run, whose twins another worker may not have printed yet
_SMALLEST_PID = 100  # below that, as in a container, too many counts are equal to one
_PRINTED_SET = re.compile(r"(?<=\{)[^{}\n]*(?=\})")
_CELLS = re.compile(r"\s*[|│]\s*|\s+")


class OutputLine(NamedTuple):
    number: int
    text: str


class NoisyLine(NamedTuple):
    kinds: tuple[NoiseKind, ...]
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


def _facts(trace: Trace) -> RunFacts:
    ending = trace.ending or Ending(0)
    pids = frozenset(process.header.pid for process in trace.processes if process.header.pid >= _SMALLEST_PID)
    return RunFacts(ending.time - ending.seconds, ending.seconds, pids)


class _Comparer:
    def __init__(self, traces: tuple[Trace, Trace], texts: tuple[str, str]) -> None:
        self._traces = traces
        self._lines = _lines(traces[0], texts[0]), _lines(traces[1], texts[1])
        self._runs = list(map(_facts, traces))
        self._stopped = any(trace.stopped for trace in traces)

    @cached_property
    def _prints(self) -> Prints:
        return Prints(self._traces[0].source_texts())

    def _under_a_heading(self, index: int, first: str, second: str) -> bool:
        """Whether two rows of a table differ only in columns such as `fit_time`, counted from the right."""
        rows = [_CELLS.split(text.strip(" |│")) for text in (first, second)]
        above = (line.text for line in reversed(self._lines[0][max(index - 500, 0) : index]))
        heading = next(
            (text for text in above if re.search("[a-zA-Z]", text) and not re.search(r"(?<![\w.])\d", text)), ""
        )
        columns = zip_longest(*(reversed(cells) for cells in (*rows, _CELLS.split(heading.strip(" |│")))), fillvalue="")
        return len(rows[0]) == len(rows[1]) and all(
            one == other or (re.fullmatch(noise.NUMBER, one) and noise.measures_the_run(label, one, self._runs[0]))
            for one, other, label in columns
        )

    def _kinds_of_noise(self, first: str, second: str) -> tuple[NoiseKind, ...]:
        """None of them if the lines really differ."""
        judged = self._prints.judge(first, second)
        (one, ours), (other, theirs) = map(noise.without_noise, judged.without_timings, self._runs)
        kinds = [kind for kind in ours if ours[kind] != theirs.get(kind)]
        # The source overrules a label, but it can't tell where an identifier or a size comes from.
        overruled = judged.shows_a_result and kinds and {NoiseKind.IDENTIFIERS, NoiseKind.MEMORY_USE}.isdisjoint(kinds)
        if one != other or overruled:
            return ()
        return tuple(sorted(kinds)) or (
            NoiseKind.TIMINGS if judged.without_timings != (first, second) else NoiseKind.PADDING,
        )

    def in_order(self) -> OutputComparison:
        compared = OutputComparison()
        for index, (first, second) in enumerate(zip_longest(*self._lines)):
            if first is None or second is None:
                compared.difference = None if self._stopped else (first, second)
                break
            if first.text != second.text:
                kinds = self._kinds_of_noise(first.text, second.text)
                if not kinds and self._under_a_heading(index, first.text, second.text):
                    kinds = (NoiseKind.TIMINGS,)
                if not kinds:
                    compared.difference = first, second
                    break
                compared.noisy.append(NoisyLine(kinds, first.number, (first.text, second.text)))
        return compared

    def _without_twins(self, lines: Sequence[list[OutputLine]], noisy: bool) -> list[list[OutputLine]]:
        """The lines of each run that the other does not have: to the letter, or but for noise."""
        waiting: dict[str, deque[OutputLine]] = defaultdict(deque)
        for line in lines[1]:
            waiting[noise.without_noise(line.text, self._runs[1])[0] if noisy else line.text].append(line)
        left = []
        for line in lines[0]:
            twins = waiting[noise.without_noise(line.text, self._runs[0])[0] if noisy else line.text]
            if twins and (not noisy or self._kinds_of_noise(line.text, twins[0].text)):
                twins.popleft()
            else:
                left.append(line)
        return [left, sorted(line for twins in waiting.values() for line in twins)]

    def _characters(self, lines: list[OutputLine], run: int, only_pids: bool) -> Counter[str]:
        """Less the noise, which is easier to see once the words that lines start with stand apart again."""
        text = " ".join(line.text for line in lines)
        for pid in self._runs[run].pids:
            text = text.replace(str(pid), "\0")
        if not only_pids:
            starts = {word[0] for line in self._lines[run] if (word := re.match(r"\[?[A-Za-z]{3,}", line.text))}
            pieces = re.split(f"(?={'|'.join(map(re.escape, starts))})", text) if starts else [text]
            text = "".join(noise.without_noise(piece, self._runs[run])[0] for piece in pieces)
        return Counter(re.sub(r"[\s\0]", "", text))

    def _were_glued(self, first: list[OutputLine], second: list[OutputLine]) -> bool:
        """Unbuffered, `print` writes its words and the line's end apart, so workers' lines can run into each other.

        They then hold the same characters in lines of other lengths.
        """
        if (
            sorted(len(line.text) for line in first) == sorted(len(line.text) for line in second)
            or len(first) + len(second) < 3
        ):
            return False
        return any(self._characters(first, 0, only) == self._characters(second, 1, only) for only in (True, False))

    def in_any_order(self) -> tuple[OutputLine | None, OutputLine | None] | None:
        """A line of each run that the other has nowhere."""
        first, second = self._without_twins(self._without_twins(self._lines, noisy=False), noisy=True)
        if self._traces[1].stopped and not self._traces[0].stopped:  # whatever it printed, the first has too
            first = first[: len(second)]
        elif self._stopped:
            reached = min(len(lines) for lines in self._lines) - _IN_FLIGHT
            first, second = ([line for line in left if line.number <= reached] for left in (first, second))
        for one, other in zip_longest(first, second):
            if not (one and other and self._kinds_of_noise(one.text, other.text)):
                return None if self._were_glued(first, second) else (one, other)
        return None


def _with_sets_sorted(text: str) -> str:
    return _PRINTED_SET.sub(lambda match: ", ".join(sorted(match[0].split(", "))), text)


def compare_output(traces: tuple[Trace, Trace], texts: tuple[str, str], in_any_order: bool = False) -> OutputComparison:
    comparer = _Comparer(traces, (_with_sets_sorted(texts[0]), _with_sets_sorted(texts[1])) if in_any_order else texts)
    compared = comparer.in_order()
    if compared.difference and (in_any_order or any(trace.has_workers for trace in traces)):
        first, second = compared.difference
        compared.difference = comparer.in_any_order()
        if first and second and not compared.difference:
            compared.noisy.append(NoisyLine((NoiseKind.ORDER,), first.number, (first.text, second.text)))
    return compared
