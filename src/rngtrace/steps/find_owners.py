"""Find the calls that built objects whose generators are made lazily, by one run that watches their constructors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.rules.unseeded import FromEntropy
from rngtrace.running import holds, pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Plan, WhenToStop
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step
from rngtrace.words import listing


def _twins(streams: list[Stream], trace: Trace) -> Mapping[Stream, Stream]:
    """Return each stream's twin in another run. A pool's worker may get other tasks, so there any from its place will do."""
    by_key = {(stream.process.name, stream.key): stream for stream in trace.streams if stream.lazy}
    by_place = {pinning.place(stream): stream for stream in by_key.values()}
    found = {
        s: by_key.get((s.process.name, s.key)) or (s.in_a_pool and by_place.get(pinning.place(s))) for s in streams
    }
    return {stream: twin for stream, twin in found.items() if twin}


def _lazily_made(progress: Progress) -> list[Stream]:
    causes = (cause for cause in progress.comparison.faults if isinstance(cause, FromEntropy))
    return [stream for cause in causes for stream in cause.streams if stream.lazy and not stream.owner_kind]


def _by_owner(causes: Sequence[Cause], built: Mapping[Stream, Stream]) -> list[Cause]:
    """Group the causes anew. One line may make the generators of objects that several lines built, or the reverse."""
    faults = [cause for cause in causes if isinstance(cause, FromEntropy) and cause.severity is not Severity.NOTE]
    groups: dict[Hashable, list[tuple[FromEntropy, Stream]]] = defaultdict(list)
    for cause in faults:
        for stream in cause.streams:
            lack = built.get(stream, stream if stream.lazy else cause.streams[0])
            groups[blame.missing_seed_key(lack)].append((cause, stream))
    regrouped: list[Cause] = []
    for group in groups.values():
        cause, roots = group[0][0], [stream for _, stream in group]
        is_as_before = cause.streams == roots and roots[0] not in built
        regrouped.append(cause if is_as_before else cause.part(roots, built.get(roots[0])))
    return [*regrouped, *(cause for cause in causes if cause not in faults)]


def find_owners(runner: Runner, progress: Progress) -> Progress:
    if not runner.has_runs_left:
        return progress
    first, streams = progress.traces[0], _lazily_made(progress)
    classes = sorted({str(stream.lazy) for stream in streams})
    seconds = first.ending.seconds if first.ending else 0
    stop = WhenToStop(
        lambda trace: len(_twins(streams, trace)) == len(streams), 4 * seconds, 10 * seconds + 30, is_shown=False
    )
    hold = holds.entropy(first) | Hold(tracer={"owners": classes})  # with the same entropy, it takes the same way
    twins = _twins(streams, runner.run(Plan(f"looking for where {listing(classes)} is built", hold, first, stop)).trace)
    built = {
        s: twin
        for s, twin in twins.items()
        if twin.can_be_pinned and twin.stack and twin.stack[0].function == "__init__"
    }
    comparison = replace(progress.comparison, known=_by_owner(progress.comparison.known, built))
    return replace(progress, comparison=comparison)


STEP = Step(find_owners, is_wanted=_lazily_made)
