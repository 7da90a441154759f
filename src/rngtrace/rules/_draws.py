"""What `draw-count`, `draw-order` and `draw-input` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from rngtrace.model import blame
from rngtrace.model.sources import Inlet
from rngtrace.report.findings import Detail
from rngtrace.rules import _sources
from rngtrace.rules._details import ASYNCHRONOUS_HELP, LEFTOVER_HELP
from rngtrace.rules._rule import Cause, Wording
from rngtrace.streams.divergence import OtherDraws
from rngtrace.streams.known import Varies
from rngtrace.streams.runs import RunPair

D = TypeVar("D", bound=OtherDraws)


class DrawCause(Cause, Generic[D]):
    takes_a_source = True

    def __init__(self, divergences: Sequence[D], runs: RunPair) -> None:
        first = self.first = divergences[0]
        self._asynchronous = runs.traces[0].is_asynchronous
        super().__init__(
            place=blame.acting(first.slot.stack),
            processes=[divergence.process for divergence in divergences],
            scope=first.process.scope_at(first.at, first.slot.thread),
        )

    def source_label(self, inlet: Inlet) -> str:
        return "source"

    def help_with(self, inlet: Inlet) -> str:
        return _sources.help_for(inlet)

    def worded(self, message: str, help: str, label: str, details: Sequence[Detail] = ()) -> Wording:
        """`help` is for when no experiment has shown more."""
        if self._asynchronous:
            help = ASYNCHRONOUS_HELP
        elif self.inlets and self.varies is not Varies.THREADS:
            help = self.help_with(self.inlets[0])
        elif self.first_run_only:
            help = LEFTOVER_HELP
        shown = self.inlets if self.varies is not Varies.THREADS else ()
        sources = [detail for inlet in shown for detail in _sources.source_details(inlet, self.source_label(inlet))]
        details = [*details, *sources, Detail("scope", None, " / ".join(self.scope))]
        return Wording(message, (self.varies is Varies.THREADS and self.remedy) or help, label, details)
