"""Compare two runs: collect every divergence, then keep the causes and fold their echoes under them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from rngtrace import events
from rngtrace.analysis import blame
from rngtrace.analysis.alignment import Alignment, align
from rngtrace.analysis.divergence import Divergence
from rngtrace.analysis.findings import Finding
from rngtrace.analysis.model import Stream, Trace
from rngtrace.analysis.rules import inherited, results, unseeded, unstable
from rngtrace.analysis.rules.draws import DrawRules
from rngtrace.analysis.sites import Sites

# At one position, a seed comes before the draw that uses it.
_PRIORITY = {"unseeded": 0, "inherited-state": 0, "unstable-seed": 1, "result-differs": 2}
_SAME_STEP = 4  # draws between a result and the draw that shows the same turn of events
_POOL_THREADS = ("ThreadPoolExecutor", "asyncio_")


@dataclass
class Comparison:
    findings: list[Finding] = field(default_factory=list)
    divergences: list[Divergence] = field(default_factory=list)  # in order of time
    unknown_after: Divergence | None = None  # the first that makes the runs part for a cause already named


def _start(stream: Stream) -> int:
    use = stream.first_use
    return use.at if use and use.stream and use.stream.process is stream.process else stream.at


class _Collector:
    def __init__(self, traces: tuple[Trace, Trace], known: list[Finding]) -> None:
        self.traces = traces
        self.sites = Sites(*traces)
        self.rules = DrawRules(traces, self.sites)
        self.compare_draws = all(trace.level == "draws" for trace in traces)
        self._known = known
        self._by_stream = {id(stream): finding for finding in known for stream in finding._streams}
        self._by_cause = {
            unseeded.cause_of(finding._streams[0]): finding
            for finding in known
            if finding.code == "unseeded" and finding._streams
        }
        self._by_place = {
            self._place(stream): finding
            for finding in known
            if finding.code == "unstable-seed"
            for stream in finding._streams
        }
        self._by_generator = {
            (stream.process.name, stream.name or self._place(stream)): finding
            for finding in known
            if finding.code == "draw-order"
            for stream in finding._streams
        }

    def _place(self, stream: Stream) -> Hashable:
        return tuple(frame[1:4] for frame in stream.stack[: blame.seeding_depth(stream.stack) + 1])

    def blamed_for(self, stream: Stream) -> Finding | None:
        """The finding that already names this stream or its root."""
        root = stream.root
        if root.unseeded and root.first_use:
            by_name = (
                f for f in self._known if f.code == "unseeded" and f._streams and f._streams[0].name == root.name
            )
            fallback = next(by_name, None) if root.name else None
            return self._by_stream.get(id(root)) or self._by_cause.get(unseeded.cause_of(root)) or fallback
        return self._by_place.get(self._place(root)) if root.stack and self._by_place else None

    def _race_for(self, stream: Stream) -> Finding | None:
        """A race over a generator also decides which of its seeds are ever drawn from."""
        return self._by_generator.get((stream.process.name, stream.name or self._place(stream)))

    def _explained(self, stream: Stream, finding: Finding | None) -> Divergence:
        return Divergence("unseeded", stream.process, _start(stream), id(finding), known=finding, streams=(stream,))

    def collect(self) -> Iterator[Divergence]:
        alignment = align(*self.traces, self.sites, self.compare_draws)
        yield from self._starts(alignment)
        for pair in alignment.same_seed:
            if divergence := self.rules.compare(pair):
                divergence.known = self._race_for(pair[0]) or (
                    self.blamed_for(pair[0]) if _by_chance(pair[0]) else None
                )
                yield divergence
        for first, _ in alignment.identical:
            # A pinned worker may have been handed other tasks, so what follows from it is unknown.
            if _by_chance(first) and (finding := self.blamed_for(first)):
                yield self._explained(first, finding)
        yield from results.find(self.traces, self.rules)

    def _starts(self, alignment: Alignment) -> Iterator[Divergence]:
        """Streams that did not start alike."""
        for first, second in (*alignment.identical, *alignment.same_seed):
            if first.inherited and first.found != second.found and inherited.is_inherited(first):
                yield self._inherited(first, harmless=True)
        differing = {id(stream) for pair in alignment.other_seed for stream in pair}
        differing.update(id(stream) for _, stream in alignment.alone)
        # Only a site's first draws are recognised as seeds; the later ones are taken to have the same parent.
        derived = {self._place(first) for first, _ in alignment.other_seed if id(first.parent) in differing}
        for first, second in alignment.other_seed:
            if id(first.parent) in differing or (first.source == events.SEED and self._place(first) in derived):
                continue
            if finding := self.blamed_for(first) or self._race_for(first):
                yield self._explained(first, finding)
            elif inherited.is_inherited(first):
                yield self._inherited(first)
            else:
                yield self._unstable(first, second)
        for run, stream in alignment.alone:
            other = self.traces[1 - run].by_name.get(stream.process.name)
            finding = self.blamed_for(stream)
            if race := self._race_for(stream):
                yield self._explained(stream, race)
            elif finding and (_by_chance(stream) or stream.inherited or stream.source == events.NEVER_SEEDED):
                if not self.rules.ends_early(1 - run, other):
                    yield self._explained(stream, finding)
            elif inherited.is_inherited(stream) and stream.source != events.UNKNOWN:
                yield self._inherited(stream)
            elif (self.compare_draws or not stream.parent) and (divergence := self.rules.in_one_run(run, stream)):
                yield divergence

    def _inherited(self, stream: Stream, harmless: bool = False) -> Divergence:
        def describe(same: list[Divergence]) -> Finding:
            return inherited.describe([divergence.streams[0] for divergence in same], differs=True)

        assert stream.first_use is not None
        cause = stream.name or blame.user_frame(stream.first_use.stack)
        return Divergence(
            "inherited-state",
            stream.process,
            _start(stream),
            cause,
            describe,
            cause,
            streams=(stream,),
            harmless=harmless,
        )

    def _unstable(self, first: Stream, second: Stream) -> Divergence:
        def describe(same: list[Divergence]) -> Finding:
            return unstable.describe([(divergence.streams[0], divergence.streams[1]) for divergence in same])

        evidence = unstable.evidence(first, second)
        return Divergence(
            "unstable-seed", first.process, first.at, self._place(first), describe, evidence, streams=(first, second)
        )


def _by_chance(stream: Stream) -> bool:
    """Whether a pool decides what work the stream gets."""
    return stream.process.pooled or (stream.thread or "").startswith(_POOL_THREADS)


def _in_order(divergences: list[Divergence], traces: tuple[Trace, Trace]) -> list[Divergence]:
    lead = traces[int(traces[1].draws > traces[0].draws)]

    def moment(divergence: Divergence) -> tuple[bool, float, int, int]:
        process = lead.by_name.get(divergence.process.name)
        if process is None:
            other = traces[traces[0] is lead]
            time = divergence.process.time_at(divergence.at) - other.processes[0].header["time"]
            time += lead.processes[0].header["time"]
            at = divergence.at
        else:
            # A block's positions start where the process stood when it was opened.
            at = divergence.at - divergence.process.header["at"]
            time = process.time_at(at + process.header["at"])
        return divergence.last_resort, time, at, _PRIORITY.get(divergence.code, 3)

    return sorted(divergences, key=moment)


def compare(first: Trace, second: Trace, known: list[Finding]) -> Comparison:
    """`known` are findings from the runs alone. The result holds only the causes that they don't explain."""
    traces = (first, second)
    comparison = Comparison()
    if not (first.processes and second.processes):
        return comparison
    divergences = comparison.divergences = _in_order(list(_Collector(traces, known).collect()), traces)
    groups: list[list[Divergence]] = []
    by_key: dict[Hashable, list[Divergence]] = {}
    echoes: dict[int, int] = {}
    earliest: list[Divergence] | Finding | None = None
    drawing = {d.process.name for d in divergences if d.code != "result-differs" and not (d.last_resort or d.harmless)}
    turns = [d for d in divergences if d.code in ("draw-count", "draw-order")]
    for divergence in divergences:
        keys: list[Hashable] = [(divergence.code, divergence.cause)]
        if divergence.evidence is not None:
            keys.append(("evidence", divergence.evidence))
        if divergence.code == "unstable-seed" and divergence.streams[0].seed is not None:
            keys.append(("seeds", *(stream.seed for stream in divergence.streams)))
        group = next((by_key[key] for key in keys if key in by_key), None)
        if divergence.known is not None:
            earliest = earliest or divergence.known
            comparison.unknown_after = comparison.unknown_after or divergence
        elif group is not None:
            if divergence.code == group[0].code and (divergence.cause == group[0].cause or "seed" in divergence.code):
                group.append(divergence)
            else:
                echoes[id(group)] = echoes.get(id(group), 0) + 1
            by_key.update(dict.fromkeys(keys, group))
        elif divergence.describe and (
            divergence.evidence is not None or (earliest is None and not _may_echo(divergence, drawing, turns))
        ):
            groups.append([divergence])
            by_key.update(dict.fromkeys(keys, groups[-1]))
            if not divergence.harmless:
                earliest = earliest or groups[-1]
        elif isinstance(earliest, Finding):
            earliest.consequences += 1
        else:
            echoes[id(earliest)] = echoes.get(id(earliest), 0) + 1
    for group in groups:
        assert group[0].describe is not None
        finding = group[0].describe(group)
        finding.consequences = echoes.get(id(group), 0) + (0 if comparison.findings else echoes.get(id(None), 0))
        comparison.findings.append(finding)
    return comparison


def _may_echo(divergence: Divergence, drawing: set[str], turns: list[Divergence]) -> bool:
    """Whether something that is dated later may still be its cause.

    Clocks are rough across processes, and a loop that takes another turn may show in a result or in another
    stream just before it shows in its own draws.
    """
    name, is_result = divergence.process.name, divergence.code == "result-differs"
    if is_result and drawing - {name}:
        return True
    return divergence.code != "unstable-seed" and any(
        (is_result or (turn.evidence is not None and turn.code == "draw-count"))
        and (turn.process.name != name or turn.at - divergence.at <= _SAME_STEP)
        for turn in turns
    )
