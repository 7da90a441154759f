"""Give each cause from the first runs its source, and make a cause of each source that has none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.rules._rule import Cause
from rngtrace.rules.draw_order import TasksShareAStream
from rngtrace.rules.result_differs import ResultDiffers, ResultFollows, in_the_draws
from rngtrace.rules.unseeded import UnseededInside
from rngtrace.search.sources import FoundSource


def _behind(found: Sequence[FoundSource], known: list[Cause]) -> list[list[Cause]]:
    """Return for each source the causes in the draws that it is behind."""
    symptoms = [in_the_draws(each.symptom.causes) for each in found]
    # By their lines alone, since a count may show as an order next time.
    lines = [{cause.place.file_line for cause in shown} for shown in symptoms]
    matches = [[cause for cause in known if cause.place.file_line in each] for each in lines]
    unmatched = [cause for cause in known if not cause.sources and not any(cause in match for match in matches)]
    for each, shown, match in zip(found, symptoms, matches, strict=True):
        # One source can show first at several lines, and a run that is cut short hides a count.
        if not match and unmatched and (shown or not each.symptom.is_whole):
            match.append(unmatched.pop(0))
        elif not match and shown and known:  # with no fault in the first runs' draws, it may be an artefact
            match.append(shown[0])
    return matches


def with_sources(comparison: Comparison, found: Sequence[FoundSource]) -> Comparison:
    """Return the comparison with each source on its cause. A result that merely differs is no cause any more."""
    matches = _behind(found, in_the_draws(comparison.faults))
    blamed = {match[0]: list(match[0].sources) for match in matches if match}
    echoes: Counter[Cause] = Counter()
    added: list[Cause] = []
    for each, match in zip(found, matches, strict=True):
        if match:
            blamed[match[0]].append(each.source)
            echoes[match[0]] += sum(other not in blamed for other in match)
            if match[0] not in (*comparison.causes, *added):
                added.append(match[0])
        elif each.source.made:
            added.append(UnseededInside(each.source))
        elif each.source.is_in_a_pool:
            added.append(TasksShareAStream(each.source))
        else:
            # With one source, the first runs show its effect as it is by itself.
            shown = [*(comparison.causes if len(found) == 1 else ()), *each.symptom.causes]
            first = next((cause for cause in shown if isinstance(cause, ResultDiffers)), None)
            is_alone = len(found) == 1 and not any(cause.streams for cause in comparison.faults)
            added.append(ResultFollows(each.source, first, is_alone))

    def revised(cause: Cause) -> Cause | None:
        if cause in blamed:
            sources = [each for index, each in enumerate(blamed[cause]) if each not in blamed[cause][:index]]
            return cause.revised(sources=sources, echoes=cause.echoes + echoes[cause])
        is_explained = any(cause in match for match in matches) or (found and isinstance(cause, ResultDiffers))
        return None if is_explained else cause

    return replace(comparison, new=[*comparison.new, *added]).with_each(revised)
