"""Compare what two runs printed, less its noise."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from functools import cached_property
from itertools import zip_longest

from rngtrace.model.trace import Ending, Trace
from rngtrace.results import noise
from rngtrace.results.kind import NoisyLine
from rngtrace.results.noise import NoiseKind, RunFacts
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import Partners, first_difference, in_order, without_twins
from rngtrace.results.prints import Prints

_IN_FLIGHT = 50  # lines near the end of a stopped run, whose twins another worker may not have printed yet
_SMALLEST_PID = 100  # below that, as in a container, too many counts are equal to one
_CELLS = re.compile(r"\s*[|│]\s*|\s+")


def shown_lines(trace: Trace, text: str) -> Timeline:
    """Return the lines that a terminal would show for this text, less the blank ones."""
    printed = text.replace("\r\n", "\n").split("\n")
    shown = list(map(noise.as_shown, printed[:-1] if trace.stopped else printed))
    numbers = [number for number, line in enumerate(shown, 1) if line.strip()]
    return Timeline.of_lines([shown[number - 1] for number in numbers], numbers)


def _text(line: Observation) -> str:
    return line.text or ""


def _facts(trace: Trace) -> RunFacts:
    ending = trace.ending or Ending(0)
    pids = frozenset(process.header.pid for process in trace.processes if process.header.pid >= _SMALLEST_PID)
    return RunFacts(ending.time - ending.seconds, ending.seconds, pids)


class LineComparer:
    """Compares the lines of two runs, and keeps those that it let pass in `noisy`."""

    def __init__(self, traces: tuple[Trace, Trace], lines: tuple[Timeline, Timeline]) -> None:
        self._traces, self._lines = traces, lines
        self._runs = list(map(_facts, traces))
        self._stopped = any(trace.stopped for trace in traces)
        self.noisy: list[NoisyLine] = []

    @cached_property
    def _prints(self) -> Prints:
        return Prints(self._traces[0].source_texts())

    def _under_a_heading(self, first: Observation, second: Observation) -> bool:
        """Return whether two rows of a table differ only in columns such as `fit_time`, counted from the right."""
        rows = [_CELLS.split(_text(line).strip(" |│")) for line in (first, second)]
        ours = self._lines[0]
        index = bisect_left(range(len(ours)), first.step or 0, key=lambda index: ours.observation(index).step or 0)
        above = map(str, reversed(ours.digests[max(index - 500, 0) : index]))
        heading = next(
            (text for text in above if re.search("[a-zA-Z]", text) and not re.search(r"(?<![\w.])\d", text)), ""
        )
        columns = zip_longest(*(reversed(cells) for cells in (*rows, _CELLS.split(heading.strip(" |│")))), fillvalue="")
        return len(rows[0]) == len(rows[1]) and all(
            one == other or (re.fullmatch(noise.NUMBER, one) and noise.measures_the_run(label, one, self._runs[0]))
            for one, other, label in columns
        )

    def _kinds_of_noise(self, our_line: Observation, their_line: Observation) -> tuple[NoiseKind, ...]:
        """Return the kinds of noise in which two lines differ, or nothing if they really differ."""
        first, second = _text(our_line), _text(their_line)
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

    def _passes_as_noise(self, first: Observation, second: Observation) -> bool:
        kinds = self._kinds_of_noise(first, second)
        if not kinds and self._under_a_heading(first, second):
            kinds = (NoiseKind.TIMINGS,)
        if kinds:
            self.noisy.append(NoisyLine(kinds, (first, second)))
        return bool(kinds)

    def _characters(self, lines: list[Observation], run: int, only_pids: bool) -> Counter[str]:
        """Count the characters less the noise, which shows once the words that start lines stand apart again."""
        text = " ".join(map(_text, lines))
        for pid in self._runs[run].pids:
            text = text.replace(str(pid), "\0")
        if not only_pids:
            starts = {word[0] for line in self._lines[run] if (word := re.match(r"\[?[A-Za-z]{3,}", _text(line)))}
            pieces = re.split(f"(?={'|'.join(map(re.escape, starts))})", text) if starts else [text]
            text = "".join(noise.without_noise(piece, self._runs[run])[0] for piece in pieces)
        return Counter(re.sub(r"[\s\0]", "", text))

    def _were_glued(self, first: list[Observation], second: list[Observation]) -> bool:
        """Return whether these hold the same characters in lines of other lengths.

        Unbuffered, `print` writes its words and the line's end apart, so workers' lines can run into each other.
        """
        ours, theirs = (sorted(len(_text(line)) for line in lines) for lines in (first, second))
        if ours == theirs or len(first) + len(second) < 3:
            return False
        return any(self._characters(first, 0, only) == self._characters(second, 1, only) for only in (True, False))

    def _without_noise(self, line: Observation, run: int) -> str:
        return noise.without_noise(_text(line), self._runs[run])[0]

    def _first_in_any_order(self) -> Partners | None:
        """Return a line of each run that the other has nowhere."""
        first, second = without_twins(*without_twins(*self._lines), self._without_noise, self._kinds_of_noise)
        if self._traces[1].stopped and not self._traces[0].stopped:  # whatever it printed, the first has too
            first = first[: len(second)]
        elif self._stopped:
            reached = min(map(len, self._lines)) - _IN_FLIGHT
            first, second = ([line for line in left if (line.step or 0) <= reached] for left in (first, second))
        pair = first_difference(Timeline.of(*first), Timeline.of(*second), in_order, self._kinds_of_noise)
        return None if pair and self._were_glued(first, second) else pair

    def first_difference(self, in_any_order: bool) -> Partners | None:
        """Return the first lines that differ in more than noise. Those of workers may always come in any order."""
        pair = first_difference(*self._lines, in_order, self._passes_as_noise)
        if pair is None or (None in pair and self._stopped):
            return None
        if not (in_any_order or any(trace.has_workers for trace in self._traces)):
            return pair
        anywhere, (one, other) = self._first_in_any_order(), pair
        if one and other and not anywhere:
            self.noisy.append(NoisyLine((NoiseKind.ORDER,), (one, other)))
        return anywhere
