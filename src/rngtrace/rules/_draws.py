"""What `draw-count`, `draw-order` and `draw-input` share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from rngtrace.compare.divergence import OtherDraws
from rngtrace.compare.runs import RunPair
from rngtrace.model import blame
from rngtrace.report.findings import Detail
from rngtrace.rules._details import ASYNCHRONOUS_HELP
from rngtrace.rules._rule import Cause, Wording

D = TypeVar("D", bound=OtherDraws)


class DrawCause(Cause, Generic[D]):
    def __init__(self, divergences: Sequence[D], runs: RunPair) -> None:
        first = self.first = divergences[0]
        self._asynchronous = runs.traces[0].is_asynchronous
        super().__init__(
            place=blame.acting(first.slot.stack),
            processes=[divergence.process for divergence in divergences],
            scope=first.process.scope_at(first.at, first.slot.thread),
        )

    def worded(self, message: str, help: str, label: str, details: Sequence[Detail] = ()) -> Wording:
        scope = Detail("scope", None, " / ".join(self.scope))
        return Wording(message, ASYNCHRONOUS_HELP if self._asynchronous else help, label, [*details, scope])
