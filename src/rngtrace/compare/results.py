"""Find where the results of two runs first differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rngtrace.compare.alignment import first_unequal
from rngtrace.compare.divergence import Divergence, Stage
from rngtrace.compare.runs import RunPair
from rngtrace.format.frames import Stack
from rngtrace.model.results import Results, results_of
from rngtrace.model.trace import Probe

_AT_THE_END = 1 << 62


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


class ProbedLength(NamedTuple):
    name: str
    steps: tuple[int, int]


class PrintedLine(NamedTuple):
    number: int
    texts: tuple[str | None, str | None]


@dataclass(eq=False, kw_only=True)
class OtherResult(Divergence):
    stage = Stage.RESULT
    key: Hashable = None  # all results that differ are one cause
    what: WatchedStep | WatchedLength | ProbedStep | ProbedLength | PrintedLine
    stack: Stack = ()
    scope: Sequence[str] = ()


def _watched(runs: RunPair, results: Results) -> Iterator[OtherResult]:
    for (process, watch), series in results.watches.items():
        other = runs.twin(process, 1)
        twin = other.watches.get(watch) if other else None
        if not twin or not series:
            continue
        if (index := first_unequal(series.digests, twin.digests)) is not None:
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


def result_divergences(runs: RunPair) -> Iterator[OtherResult]:
    first, second = results = [results_of(trace) for trace in runs.traces]
    yield from _probed(runs, results)
    yield from _printed(runs, first.lines, second.lines)
    yield from _watched(runs, first)
