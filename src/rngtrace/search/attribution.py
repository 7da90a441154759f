"""Give each finding of the first runs its source, and make a finding of each source that has none."""

from __future__ import annotations

from collections.abc import Sequence

from rngtrace.diagnosis.diagnose import Comparison
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import ResultDiffers, ResultFollows, in_the_draws
from rngtrace.search.sources import Conviction


def _in_the_result(conviction: Conviction, comparison: Comparison, count: int) -> ResultDiffers | None:
    """With one cause, the first runs show its effect as it is by itself."""
    causes = [*comparison.causes * (count == 1), *conviction.symptom.causes]
    return next((cause for cause in causes if isinstance(cause, ResultDiffers)), None)


def _same_as(shown: Sequence[Cause], known: Sequence[Cause]) -> list[Cause]:
    """A count may show as an order next time, at the same line."""
    lines = {cause.place.file_line for cause in shown}
    return [cause for cause in known if cause.place.file_line in lines]


def _drop(comparison: Comparison, causes: Sequence[Cause]) -> None:
    comparison.known = [cause for cause in comparison.known if cause not in causes]
    comparison.new = [cause for cause in comparison.new if cause not in causes]


def _matches(convictions: Sequence[Conviction], known: list[Cause]) -> list[list[Cause]]:
    """For each conviction, the causes in the draws that it is behind."""
    symptoms = [in_the_draws(conviction.symptom.causes) for conviction in convictions]
    matches = [_same_as(shown, known) for shown in symptoms]
    unmatched = [cause for cause in known if not cause.inlets and not any(cause in match for match in matches)]
    for conviction, shown, match in zip(convictions, symptoms, matches, strict=True):
        # One source can show first at several lines, and a run that is cut short hides a count.
        if not match and unmatched and (shown or not conviction.symptom.is_whole):
            match.append(unmatched.pop(0))
        elif not match and shown and known:  # with no fault in the first runs' draws, it may be an artefact
            match.append(shown[0])
    return matches


def attribute(convictions: Sequence[Conviction], comparison: Comparison) -> list[Cause]:
    """Changes `comparison`. Returns the cause for each conviction."""
    matches = _matches(convictions, in_the_draws(comparison.faults))
    causes = [
        match[0] if match else ResultFollows(conviction.inlet, _in_the_result(conviction, comparison, len(convictions)))
        for conviction, match in zip(convictions, matches, strict=True)
    ]
    for conviction, match, cause in zip(convictions, matches, causes, strict=True):
        if conviction.inlet not in cause.inlets:
            cause.inlets = [*cause.inlets, conviction.inlet]
        if cause not in comparison.causes:
            comparison.new.append(cause)
        echoes = [other for other in match if other not in causes]
        cause.add_echoes(len(echoes))
        _drop(comparison, echoes)
    if convictions:
        _drop(comparison, [cause for cause in comparison.causes if isinstance(cause, ResultDiffers)])
    return causes
