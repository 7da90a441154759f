"""The lines of output that match `--result`. They are compared to the letter."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, ResultKind
from rngtrace.results.observation import Timeline
from rngtrace.results.pairings import resumed_tails


class NamedLines(ResultKind):
    title, rank = "the --result lines", 10
    is_named = is_strict = True

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        lines = trace.ending.lines if trace.ending else None
        return {} if lines is None else {"lines": Timeline.of_lines(list(lines))}

    def after_resume(self, whole: Timeline, done: int, resumed: Timeline) -> tuple[Timeline, Timeline]:
        """Count from the end alone: a first leg may print its own closing lines."""
        return resumed_tails(whole, 0, resumed)

    def describe(self, difference: Difference) -> Description:
        step = difference.observation.step
        return Description(f"result line {step:,}", difference.texts, f"result line {step} of the output differs")


KIND = NamedLines()
