"""The values that the program gave to `rngtrace.probe`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from rngtrace.format.events import ProbedValue
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, ResultKind, Sides
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import Partners, first_difference, in_any_order, in_order
from rngtrace.streams.runs import RunPair
from rngtrace.words import times

_MISSING = ProbedValue("", "missing")


def _differing_parts(pair: Partners) -> Iterator[tuple[str, ProbedValue, ProbedValue]]:
    ours, theirs = (each.parts if each else {} for each in pair)
    parts = ((name, ours.get(name, _MISSING), theirs.get(name, _MISSING)) for name in {**ours, **theirs})
    return (part for part in parts if part[1].digest != part[2].digest)


def _agree_in_shared_parts(one: Observation, other: Observation) -> bool:
    return all(_MISSING in values for _, *values in _differing_parts((one, other)))


class ProbedValues(ResultKind):
    title, rank = "the probed values", 30
    is_named = is_strict = must_be_in_both = True

    def is_in(self, trace: Trace) -> bool:
        return any(probe.values for probe in trace.probes)

    def unread(self, trace: Trace) -> Iterator[str]:
        # Traces that looked inside no object also list as unread what they left out for being timings.
        probes = (probe for probe in trace.probes if probe.process.header.opens_objects)
        yield from (f"the probed `{name}`" for probe in probes for name in probe.unread)
        yield from (name for name in trace.unread_results if name.startswith("probes "))

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        """Give no step to the probes of other threads and a pool's workers, which get their work in any order."""
        found: dict[Hashable, list[Observation]] = defaultdict(list)
        for probe in trace.probes:
            has_turn = probe.thread is None and not probe.process.pooled
            earlier = found[probe.process.name if has_turn else None, probe.name]
            digest = tuple(sorted((part, value.digest) for part, value in probe.values.items()))
            step, place = len(earlier) + 1 if has_turn else None, (probe.process, probe.at, probe.stack, probe.scope)
            earlier.append(Observation(probe.name, digest, None, step, *place, probe.values))
        return {key: Timeline.of(*observations) for key, observations in found.items()}

    def first_difference(self, first: Timeline, second: Timeline, sides: Sides) -> Partners | None:
        pairing = in_order if all(each.step for each in (*first, *second)) else in_any_order
        # Only a check reads every object, and some releases looked inside none.
        if len({(trace.header.results, trace.header.opens_objects) for trace in sides.runs.traces}) > 1:
            return first_difference(first, second, pairing, _agree_in_shared_parts)
        return first_difference(first, second, pairing)

    def is_excused(self, difference: Difference, runs: RunPair) -> bool:
        seen = difference.observation
        if seen.step is None and seen.process:  # the task may have gone to a worker that was cut short
            return any(runs.excuses_shortfall(run, None, seen.process.name) for run in (0, 1))
        return super().is_excused(difference, runs)

    def describe(self, difference: Difference) -> Description:
        name, step, (one, other) = difference.observation.name, difference.observation.step, difference.lengths
        if difference.is_in_length:
            sentence = f"`{name}` was probed {times(one)}, then {times(other)}"
            return Description(f"the number of steps of {name}", (one, other), sentence)
        part, ours, theirs = next(_differing_parts(difference.pair), (name, _MISSING, _MISSING))
        if step is None:
            return Description(f"`{part}`")
        texts = (ours.text, theirs.text) if ours.text != theirs.text else None
        return Description(f"`{part}` at step {step:,}", texts, f"`{part}` first differs at step {step:,}")


KIND = ProbedValues()
