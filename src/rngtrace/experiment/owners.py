"""Find the calls that built objects whose generators are made lazily, by one run that watches their constructors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from rngtrace.diagnosis.diagnose import Comparison
from rngtrace.experiment import pinning
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import Holds, Lookout, Source, Streams, Variant
from rngtrace.model.trace import Stream, Trace
from rngtrace.rules.unseeded import blame_owners, lazily_made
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


def find_owners(runner: Runner, first: Trace, comparison: Comparison) -> list[str]:
    """Changes `comparison`. Returns the folders of the runs that it made."""
    streams = lazily_made(comparison.faults)
    if not (streams and runner.has_runs_left):
        return []
    classes = sorted({str(stream.lazy) for stream in streams})
    seconds = first.ending.seconds if first.ending else 0
    lookout = Lookout(lambda trace: len(_twins(streams, trace)) == len(streams), 4 * seconds, 10 * seconds + 30)
    held: list[Source] = [
        Streams(pinning.from_outside(first)),
        _Watching(classes),
    ]  # so that it takes the first run's way
    trace = runner.run(Variant(f"looking for where {listing(classes)} is built", held, first, lookout))
    for stream, twin in _twins(streams, trace).items():
        if pinning.can_pin(twin) and twin.stack and twin.stack[0].function == "__init__":
            stream.built = twin
    comparison.known = blame_owners(comparison.known)
    return [trace.path]
