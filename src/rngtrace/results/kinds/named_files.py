"""The files that match `--result-file`. They pair by their path, or in a folder that is named anew, by their order."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, ResultKind, Sides
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import Partners, by_name, first_difference


class NamedFiles(ResultKind):
    title, rank = "the --result-file files", 20
    is_named = is_strict = True

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        if trace.ending is None or trace.ending.files is None:
            return {}
        digests, texts = trace.ending.files, trace.ending.file_texts or {}
        return {"files": Timeline.of(*(Observation(path, digests[path], texts.get(path)) for path in digests))}

    def after_resume(self, whole: Timeline, done: int, resumed: Timeline) -> tuple[Timeline, Timeline]:
        return whole, resumed

    def first_difference(self, first: Timeline, second: Timeline, sides: Sides) -> Partners | None:
        are_whole = first and second and not any(trace.stopped for trace in sides.runs.traces)
        return first_difference(first, second, by_name) if are_whole else None

    def describe(self, difference: Difference) -> Description:
        one, other = difference.pair
        if not (one and other):
            paths = one and one.name, other and other.name
            return Description("the files that were written", paths, "the runs wrote different numbers of files")
        if one.text is not None and other.text is not None:
            ours, theirs = Timeline.of_lines(one.text.splitlines()), Timeline.of_lines(other.text.splitlines())
            if pair := first_difference(ours, theirs):
                line = Difference(self, pair)
                return Description(f"line {line.observation.step:,} of {one.name}", line.texts)
        return Description(one.name)


KIND = NamedFiles()
