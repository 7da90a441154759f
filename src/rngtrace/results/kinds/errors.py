"""Standard error, where `logging` and progress bars write. It is compared less its noise."""

from __future__ import annotations

from rngtrace.model.produced import Printed
from rngtrace.model.trace import Trace
from rngtrace.results.kinds._printed import PrintedKind


class StandardError(PrintedKind):
    title, noun, rank = "standard error", "standard error", 52

    def printed(self, trace: Trace) -> Printed | None:
        return trace.ending.stderr if trace.ending else None

    def is_in(self, trace: Trace) -> bool:
        return self.printed(trace) is not None

    def is_worth_listing(self, trace: Trace) -> bool:
        printed = self.printed(trace)
        return printed is not None and printed.texts != {}


KIND = StandardError()
