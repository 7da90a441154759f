"""The value that a checked function returned."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, ResultKind
from rngtrace.results.observation import Observation, Timeline


class ReturnedValue(ResultKind):
    title, rank = "the returned value", 60

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        ending = trace.ending
        if not (ending and ending.returned) or ending.output is None:
            return {}
        return {"value": Timeline.of(Observation(self.title, ending.output, ending.text))}

    def describe(self, difference: Difference) -> Description:
        one, other = difference.texts
        return Description(self.title, (one, other) if one != other else None, may_be="a timing")


KIND = ReturnedValue()
