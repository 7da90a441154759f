"""The entries of a probed dict that are named like measurements, such as `time_total_s`. They may be noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping

from rngtrace.contents.entries import DIGEST, Entry
from rngtrace.format.events import ProbedValue
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Sides
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.texts import Order, Text


def _line(part: str, value: ProbedValue) -> str:
    is_a_number = value.text.lstrip("-")[:1].isdigit()
    return f"{part}: {value.text if is_a_number else DIGEST + value.digest}"


class ProbedMeasurements(TextKind):
    title, rank, is_named = "the probed measurements", 32, True

    def is_in(self, trace: Trace) -> bool:
        return any(probe.may_be_noise for probe in trace.probes)

    def is_worth_listing(self, trace: Trace) -> bool:
        return False

    def can_compare(self, sides: Sides) -> bool:
        """Only a further run can tell them from results, and a stored run or a resumed one can't be made again."""
        return not sides.earlier_legs and all(trace.ending and trace.ending.notes for trace in sides.runs.traces)

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        entries: dict[str | None, list[Entry]] = defaultdict(list)
        for probe in trace.probes:
            turn = probe.process.name if probe.thread is None and not probe.process.pooled else None
            entries[turn] += [(f"`{part}`", _line(part, value)) for part, value in probe.may_be_noise.items()]
        return {
            turn: Text("the probed values", each, Order.FIXED if turn else Order.ANY, label=NoiseKind.IDENTIFIERS)
            for turn, each in entries.items()
        }


KIND = ProbedMeasurements()
