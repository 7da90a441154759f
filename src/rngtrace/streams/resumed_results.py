"""Compare the results of a resumed run with the end of the whole run's."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from rngtrace.model.results import Part, results_of
from rngtrace.model.trace import Probe, Trace
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.streams import results

T = TypeVar("T")
_VARIABLE = re.compile(r"[-+]?[\w.]*\d[\w.+-]*|\s+")


def _ends(whole: Sequence[T], first: int, second: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    """As much as both have after the first leg's `first` items. Before that, the second may only be setting up."""
    count = min(len(second), len(whole) - first if first < len(whole) else len(whole))
    return whole[len(whole) - count :], second[len(second) - count :]


def _by_shape(whole: list[str], first: list[str], second: list[str]) -> tuple[list[str], list[str]]:
    """Each line of the second leg with the line that has the same words, counted from the end. The others are blanked."""
    shared = next((n for n, pair in enumerate(zip(whole, first, strict=False)) if pair[0] != pair[1]), len(first))
    shared = min(shared, max(len(whole) - 1, 0))
    shapes = [[_VARIABLE.sub("", line) for line in lines] for lines in (whole[shared:], second)]
    kept = []
    for lines, own in zip((whole[shared:], second), shapes, strict=True):
        left = Counter(shapes[0]) & Counter(shapes[1])
        backwards = []
        for line, shape in zip(reversed(lines), reversed(own), strict=True):
            backwards.append(line if left[shape] > 0 else "")
            left[shape] -= 1
        kept.append(backwards[::-1])
    if not any(kept[0]):
        return [*[""] * (len(whole) - 1), *whole[-1:]], second[-1:]
    return [""] * shared + kept[0], kept[1]


def _watched(whole: Trace, first: Trace, second: Trace) -> Iterator[results.WatchedStep]:
    for (process, watch), series in results_of(whole).watches.items():
        before, after = (
            trace.by_name[process.name].watches.get(watch) if process.name in trace.by_name else None
            for trace in (first, second)
        )
        if after and not (series.chained or after.chained):
            ours, theirs = _ends(series.digests, len(before or ()), after.digests)
            if ours != theirs:
                index = next(index for index, pair in enumerate(zip(ours, theirs, strict=True)) if pair[0] != pair[1])
                yield results.WatchedStep(watch.name, len(series) - len(ours) + index + 1)


def _probed(whole: Trace, first: Trace, second: Trace) -> Iterator[results.ProbedStep]:
    by_name: dict[tuple[str, str], list[list[Probe]]] = defaultdict(lambda: [[], [], []])
    for run, trace in enumerate((whole, first, second)):
        for probe in trace.probes:
            by_name[probe.process.name, probe.name][run].append(probe)
    for all_of_them, before, after in by_name.values():
        ours, theirs = _ends(all_of_them, len(before), after)
        for step, pair in enumerate(zip(ours, theirs, strict=True), len(all_of_them) - len(ours) + 1):
            if pair[0].values != pair[1].values:
                yield results.ProbedStep(*pair, step)
                break


def _only_the_end(whole: Trace, first: Trace, second: Trace, parts: list[Part]) -> list[Trace]:
    """Runs that hold nothing but how they ended, cut to what can be compared."""
    endings = [trace.ending for trace in (whole, first, second)]
    if not (endings[0] and endings[1] and endings[2]):
        return []
    ours, before, theirs = endings[0], endings[1], endings[2]
    if ours.lines is not None and theirs.lines is not None:
        lines = _ends(ours.lines, 0, theirs.lines)
        ours, theirs = ours._replace(lines=lines[0]), theirs._replace(lines=lines[1])
    # A digest of the whole output says nothing of its end.
    if ours.text is None or theirs.text is None or not {Part.OUTPUT, Part.RETURNED}.intersection(parts):
        ours, theirs = ours._replace(output=None), theirs._replace(output=None)
    elif not ours.returned:
        texts = _by_shape(*(text.rstrip("\n").split("\n") for text in (ours.text, before.text or "", theirs.text)))
        ours, theirs = ours._replace(text="\n".join(texts[0])), theirs._replace(text="\n".join(texts[1]))
    return [
        replace(trace, ending=ending, processes=[replace(p, watches={}, probes=[]) for p in trace.processes])
        for trace, ending in ((whole, ours), (second, theirs))
    ]


def resumed_outcome(whole: Trace, first: Trace, second: Trace) -> Outcome:
    parts = [part for part in results_of(whole).parts if part in results_of(second).parts]
    if whole.stopped or second.stopped:  # they have no ends to align
        return Outcome([])
    ends = _only_the_end(whole, first, second, parts)
    at_the_end = outcome_of(ends[0], ends[1]) if ends else Outcome([])
    parts = [part for part in parts if part in (*at_the_end.parts, Part.PROBES, Part.WATCHES)]
    differences = [*_probed(whole, first, second), *_watched(whole, first, second), *at_the_end.differences]
    return Outcome(parts, differences, at_the_end.noisy)
