"""Find the calls that built objects whose generators are made lazily, by one run that watches their constructors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from rngtrace.diagnosis.diagnose import Comparison
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.rules.unseeded import FromEntropy
from rngtrace.running import pinning
from rngtrace.running.holds import Holds, Lookout, Source, Streams, Variant
from rngtrace.running.runner import Runner
from rngtrace.words import listing


@dataclass
class _Watching:
    classes: list[str]

    def hold(self, holds: Holds) -> None:
        holds.tracer["owners"] = self.classes


def _twins(streams: list[Stream], trace: Trace) -> Mapping[Stream, Stream]:
    """A pool's worker may get other tasks, so there any stream from the same place will do."""
    by_key = {(stream.process.name, stream.key): stream for stream in trace.streams if stream.lazy}
    by_place = {pinning.place(stream): stream for stream in by_key.values()}
    found = {
        s: by_key.get((s.process.name, s.key)) or (s.in_a_pool and by_place.get(pinning.place(s))) for s in streams
    }
    return {stream: twin for stream, twin in found.items() if twin}


def _lazily_made(causes: Iterable[Cause]) -> list[Stream]:
    streams = (stream for cause in causes if isinstance(cause, FromEntropy) for stream in cause.streams)
    return [stream for stream in streams if stream.lazy and not stream.owner_kind]


def _blame_owners(causes: list[Cause]) -> list[Cause]:
    """One line may make the generators of objects that several lines built, and the other way round."""
    faults = [cause for cause in causes if isinstance(cause, FromEntropy) and cause.severity is not Severity.NOTE]
    groups: dict[Hashable, list[tuple[FromEntropy, Stream]]] = defaultdict(list)
    for cause in faults:
        for stream in cause.streams:
            lack = stream.built or (stream if stream.lazy else cause.streams[0])
            groups[blame.missing_seed_key(lack)].append((cause, stream))
    regrouped: list[Cause] = []
    for group in groups.values():
        cause, roots = group[0][0], [stream for _, stream in group]
        regrouped.append(cause if cause.streams == roots and not roots[0].built else cause.part(roots))
    return [*regrouped, *(cause for cause in causes if cause not in faults)]


def find_owners(runner: Runner, first: Trace, comparison: Comparison) -> list[str]:
    """Changes `comparison`. Returns the folders of the runs that it made."""
    streams = _lazily_made(comparison.faults)
    if not (streams and runner.has_runs_left):
        return []
    classes = sorted({str(stream.lazy) for stream in streams})
    seconds = first.ending.seconds if first.ending else 0
    lookout = Lookout(lambda trace: len(_twins(streams, trace)) == len(streams), 4 * seconds, 10 * seconds + 30)
    # With the first run's entropy, so that it takes the same way.
    held: list[Source] = [Streams(pinning.from_outside(first)), _Watching(classes)]
    trace = runner.run(Variant(f"looking for where {listing(classes)} is built", held, first, lookout))
    for stream, twin in _twins(streams, trace).items():
        if pinning.can_pin(twin) and twin.stack and twin.stack[0].function == "__init__":
            stream.built = twin
    comparison.known = _blame_owners(comparison.known)
    return [trace.path]
