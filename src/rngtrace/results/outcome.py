"""The fact that a user comes with: did two runs give the same result, and if not, what differs first?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rngtrace.model.results import Part, results_of
from rngtrace.model.trace import Trace
from rngtrace.results.printed_lines import NoisyLine, OutputLine, compare_output
from rngtrace.streams.results import What, result_divergences
from rngtrace.streams.runs import RunPair


class OtherStatus(NamedTuple):
    statuses: tuple[int, int]


class OtherOutput(NamedTuple):
    """In output that nobody named."""

    lines: tuple[OutputLine | None, OutputLine | None] | None  # None if only digests of it were kept


class OtherReturn(NamedTuple):
    texts: tuple[str | None, str | None]


Difference = What | OtherStatus | OtherOutput | OtherReturn


@dataclass
class Outcome:
    parts: list[Part]  # what was compared
    differences: list[Difference] = field(default_factory=list)  # the earliest first
    noisy: list[NoisyLine] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return bool(self.differences)

    @property
    def has_results(self) -> bool:
        """Two stored runs may have nothing but their exit status, which shows too little."""
        return any(part is not Part.STATUS for part in self.parts)


def _in_the_output(traces: tuple[Trace, Trace], outcome: Outcome, in_any_order: bool) -> Iterator[Difference]:
    first, second = traces[0].ending, traces[1].ending
    if not (first and second) or first.output == second.output:
        return
    if Part.RETURNED in outcome.parts:
        yield OtherReturn((first.text, second.text))
    elif Part.OUTPUT in outcome.parts and (first.text is None or second.text is None):
        yield OtherOutput(None)
    elif Part.OUTPUT in outcome.parts:
        compared = compare_output(traces, (first.text or "", second.text or ""), in_any_order)
        outcome.noisy = compared.noisy
        if compared.difference:
            yield OtherOutput(compared.difference)


def outcome_of(first: Trace, second: Trace, in_any_order: bool = False) -> Outcome:
    """`in_any_order` lets the printed lines, and the members of a printed set, change places."""
    results = results_of(first), results_of(second)
    outcome = Outcome([part for part in results[0].parts if part in results[1].parts])
    if first.processes and second.processes:
        found = sorted(
            result_divergences(RunPair(first, second)), key=lambda d: (d.last_resort, d.process.time_at(d.at))
        )
        outcome.differences += [divergence.what for divergence in found]
    outcome.differences += _in_the_output((first, second), outcome, in_any_order)
    statuses = results[0].status, results[1].status
    if statuses[0] is not None and statuses[1] is not None and statuses[0] != statuses[1]:
        outcome.differences.append(OtherStatus((statuses[0], statuses[1])))
    return outcome
