"""Find where the results of two runs first differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rngtrace.format.events import ProbedValue
from rngtrace.format.frames import Stack
from rngtrace.model.results import Results, results_of
from rngtrace.model.trace import Probe, Series
from rngtrace.streams.alignment import first_unequal
from rngtrace.streams.divergence import Divergence, Stage
from rngtrace.streams.runs import RunPair
from rngtrace.words import natural_order

_AT_THE_END = 1 << 62
_MISSING = ProbedValue("", "missing")


class WatchedStep(NamedTuple):
    name: str
    step: int  # counted from 1, here and below


class WatchedLength(NamedTuple):
    name: str
    steps: tuple[int, int]


class ProbedStep(NamedTuple):
    first: Probe
    second: Probe | None  # None, with no step, among probes that come in any order
    step: int | None

    def _values(self) -> list[Mapping[str, ProbedValue]]:
        return [self.first.values, self.second.values if self.second else {}]

    @property
    def leaf(self) -> str:
        ours, theirs = self._values()
        leaves = {**ours, **theirs}
        differing = (leaf for leaf in leaves if ours.get(leaf, _MISSING).digest != theirs.get(leaf, _MISSING).digest)
        return next(differing, self.first.name)

    @property
    def texts(self) -> tuple[str, str] | None:
        """The two values, if their short texts show the difference."""
        one, other = (values.get(self.leaf, _MISSING).text for values in self._values())
        return (one, other) if self.second and one != other else None


class ProbedLength(NamedTuple):
    name: str
    steps: tuple[int, int]


class PrintedLine(NamedTuple):
    number: int
    texts: tuple[str | None, str | None]


class FileContent(NamedTuple):
    path: str
    line: int | None  # None unless it is text that was kept
    texts: tuple[str | None, str | None] = (None, None)


class FileList(NamedTuple):
    paths: tuple[str | None, str | None]  # a file of each run that the other lacks


What = WatchedStep | WatchedLength | ProbedStep | ProbedLength | PrintedLine | FileContent | FileList


@dataclass(eq=False, kw_only=True)
class OtherResult(Divergence):
    stage = Stage.RESULT
    key: Hashable = None  # all results that differ are one cause
    what: What
    stack: Stack = ()
    scope: Sequence[str] = ()


def _first_other_step(first: Series, second: Series) -> int | None:
    index = first_unequal(first.digests, second.digests)
    if index is None and len(first) == len(second) and first.total and second.total and first.total != second.total:
        return len(first) - 1  # the narrow digests of the last step collided
    return index


def _watched(runs: RunPair, results: Results) -> Iterator[OtherResult]:
    for (process, watch), series in results.watches.items():
        other = runs.twin(process, 1)
        twin = other.watches.get(watch) if other else None
        if not twin or not series or twin.chained != series.chained:  # of releases that digest in other ways
            continue
        if (index := _first_other_step(series, twin)) is not None:
            at, stack, what = series.position(index), series.slot(index).stack, WatchedStep(watch.name, index + 1)
            yield OtherResult(process=process, at=at, what=what, stack=stack, scope=process.scope_at(at, None))
        elif len(series) != len(twin):
            short = int(len(twin) < len(series))
            if not runs.excuses_shortfall(short, runs.twin(process, short), process.name):
                at, lengths = series.position(len(twin)), WatchedLength(watch.name, (len(series), len(twin)))
                yield OtherResult(process=process, at=at, what=lengths, stack=series.slot(0).stack, last_resort=True)


def _content(probe: Probe) -> Hashable:
    return probe.name, *sorted((leaf, value.digest) for leaf, value in probe.values.items())


def _probe_differs(what: ProbedStep) -> OtherResult:
    probe = what.first
    return OtherResult(process=probe.process, at=probe.at, what=what, stack=probe.stack, scope=probe.scope)


def _step_by_step(runs: RunPair, process: str, probes: tuple[list[Probe], list[Probe]]) -> Iterator[OtherResult]:
    for step, (first, second) in enumerate(zip(*probes, strict=False), 1):
        if _content(first) != _content(second):
            yield _probe_differs(ProbedStep(first, second, step))
            return
    lengths = len(probes[0]), len(probes[1])
    short = int(lengths[1] < lengths[0])
    if lengths[0] != lengths[1] and not runs.excuses_shortfall(short, runs.traces[short].by_name.get(process), process):
        extra = probes[1 - short][lengths[short]]
        what = ProbedLength(extra.name, lengths)
        yield OtherResult(process=extra.process, at=extra.at, what=what, stack=extra.stack, last_resort=True)


def _in_any_order(runs: RunPair, probes: tuple[list[Probe], list[Probe]]) -> Iterator[OtherResult]:
    """Tasks reach a pool's workers in any order, so only the collection of their values counts."""
    for run in (0, 1):
        surplus = Counter(map(_content, probes[run])) - Counter(map(_content, probes[1 - run]))
        if odd := next((probe for probe in probes[run] if _content(probe) in surplus), None):
            if not any(runs.excuses_shortfall(either, None, odd.process.name) for either in (0, 1)):
                yield _probe_differs(ProbedStep(odd, None, None))
            return


def _probed(runs: RunPair, results: Sequence[Results]) -> Iterator[OtherResult]:
    ordered: dict[tuple[str, str], tuple[list[Probe], list[Probe]]] = defaultdict(lambda: ([], []))
    loose: tuple[list[Probe], list[Probe]] = [], []
    for run, of_run in enumerate(results):
        for probe in of_run.probes:
            in_order = probe.thread is None and not probe.process.pooled
            (ordered[probe.process.name, probe.name] if in_order else loose)[run].append(probe)
    for (process, _), probes in ordered.items():
        yield from _step_by_step(runs, process, probes)
    yield from _in_any_order(runs, loose)


def _printed(runs: RunPair, first: Sequence[str] | None, second: Sequence[str] | None) -> Iterator[OtherResult]:
    if first is None or second is None:
        return
    process = runs.traces[0].processes[0]
    for number, texts in enumerate(zip_longest(first, second), 1):
        if texts[0] != texts[1]:
            stopped = (run for run, trace in enumerate(runs.traces) if trace.interrupted)
            if None not in texts or not any(runs.excuses_shortfall(run, None, process.name) for run in stopped):
                yield OtherResult(process=process, at=_AT_THE_END, what=PrintedLine(number, texts), last_resort=True)
            return


def _file_content(runs: RunPair, paths: tuple[str, str]) -> FileContent:
    texts = [((t.ending and t.ending.file_texts) or {}).get(path) for t, path in zip(runs.traces, paths, strict=True)]
    if texts[0] is not None and texts[1] is not None:
        for number, lines in enumerate(zip_longest(texts[0].splitlines(), texts[1].splitlines()), 1):
            if lines[0] != lines[1]:
                return FileContent(paths[0], number, lines)
    return FileContent(paths[0], None)


def _written(runs: RunPair, first: Mapping[str, str] | None, second: Mapping[str, str] | None) -> Iterator[OtherResult]:
    """Files pair by their path. Those in a folder that is named anew in each run pair by their order."""
    if not (first and second) or any(trace.stopped for trace in runs.traces):
        return
    only = [
        sorted(ours.keys() - theirs.keys(), key=natural_order) for ours, theirs in ((first, second), (second, first))
    ]
    pairs = [(path, path) for path in first if path in second] + list(zip(*only, strict=False))
    what: What | None = next((_file_content(runs, pair) for pair in pairs if first[pair[0]] != second[pair[1]]), None)
    if len(only[0]) != len(only[1]):
        what = FileList((next(iter(only[0][len(only[1]) :]), None), next(iter(only[1][len(only[0]) :]), None)))
    if what:
        yield OtherResult(process=runs.traces[0].processes[0], at=_AT_THE_END, what=what, last_resort=True)


def result_divergences(runs: RunPair) -> Iterator[OtherResult]:
    first, second = results = [results_of(trace) for trace in runs.traces]
    yield from _probed(runs, results)
    yield from _printed(runs, first.lines, second.lines)
    yield from _written(runs, first.files, second.files)
    yield from _watched(runs, first)
