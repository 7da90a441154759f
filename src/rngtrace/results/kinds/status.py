"""The exit status."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, ResultKind
from rngtrace.results.observation import Observation, Timeline


class ExitStatus(ResultKind):
    title, rank, always_counts = "the exit status", 200, True

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        ending = trace.ending
        if trace.hung and ending:
            text = f"none: it had not ended after {ending.seconds:,.0f} s, and was stopped"
            return {"status": Timeline.of(Observation(self.title, None, text))}
        if ending is None or ending.stopped or ending.returned:
            return {}
        return {"status": Timeline.of(Observation(self.title, ending.status, str(ending.status)))}

    def describe(self, difference: Difference) -> Description:
        return Description(self.title, difference.texts)


KIND = ExitStatus()
