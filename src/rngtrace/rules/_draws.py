"""What `draw-count`, `draw-order` and `draw-input` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from rngtrace.model import blame
from rngtrace.model.sources import Source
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

    def __init__(self, divergences: Sequence[D], runs: RunPair, **fields: Any) -> None:
        first = self.first = divergences[0]
        self._asynchronous = runs.traces[0].is_asynchronous
        super().__init__(
            place=blame.acting(first.slot.stack),
            processes=[divergence.process for divergence in divergences],
            scope=first.process.scope_at(first.at, first.slot.thread),
            **fields,
        )

    def source_label(self, source: Source) -> str:
        return "source"

    def help_with(self, source: Source) -> str:
        return _sources.help_for(source)

    def worded(self, message: str, help: str, label: str, details: Sequence[Detail] = ()) -> Wording:
        """Return the wording, with the sources added. `help` is for when no experiment has shown more."""
        if self._asynchronous:
            help = ASYNCHRONOUS_HELP
        elif self.sources and self.varies is not Varies.THREADS:
            help = self.help_with(self.sources[0])
        elif self.first_run_only:
            help = LEFTOVER_HELP
        shown = self.sources if self.varies is not Varies.THREADS else ()
        sources = [detail for source in shown for detail in _sources.source_details(source, self.source_label(source))]
        details = [*details, *sources, Detail("scope", None, " / ".join(self.scope))]
        return Wording(message, (self.varies is Varies.THREADS and self.remedy) or help, label, details)
