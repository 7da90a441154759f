"""Word the outcome of two runs, which a report opens with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rngtrace.diagnosis.evidence import Closeness, Evidence
from rngtrace.numerics.sizes import size_of
from rngtrace.report.findings import NoisyLines, Result
from rngtrace.results.kind import NoisyLine
from rngtrace.results.kinds import returned
from rngtrace.results.outcome import Outcome
from rngtrace.rules._details import other_surroundings
from rngtrace.words import listing

_SHOWN = 160
_EXAMPLES = 20


def _around_the_difference(first: str, second: str) -> list[str]:
    same = next((index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), 0)
    start = max(same - _SHOWN // 2, 0) if max(len(first), len(second)) > _SHOWN else 0
    return [
        ("..." if start else "") + text[start : start + _SHOWN] + ("..." if text[start + _SHOWN :] else "")
        for text in (first, second)
    ]


def _noise_in(outcome: Outcome) -> Iterator[NoisyLines]:
    groups: dict[tuple[str, str], list[NoisyLine]] = defaultdict(list)
    for line in outcome.noisy:
        kind = listing(map(str, line.kinds), 9)
        groups[kind if line.is_proven else f"what look like {kind}", line.within].append(line)
    for (kind, within), lines in groups.items():
        numbers = sorted({line.pair[0].step for line in lines if line.pair[0].step})[:_EXAMPLES]
        example = _around_the_difference(*(each.text or "" for each in lines[0].pair))
        yield NoisyLines(kind, len(lines), numbers, example, within)


def _up_to_rounding(evidence: Evidence, closeness: Closeness, surroundings: list[str]) -> Result:
    compared, beyond = [kind.title for kind in evidence.outcome.kinds], closeness.beyond
    values = _around_the_difference(*closeness.values) if closeness.values else []
    is_rounded, is_complete = not (beyond or closeness.is_exact), closeness.is_complete and not evidence.doubts
    return Result(
        bool(beyond), compared, beyond, beyond, values, [], is_complete, evidence.size, is_rounded, surroundings
    )


def result_for(evidence: Evidence) -> Result:
    outcome, pair = evidence.outcome, evidence.traces[:2] if evidence.question.steps_line_up else []
    surroundings = other_surroundings(*pair) if pair and all(trace.processes for trace in pair) else []
    if evidence.closeness:
        return _up_to_rounding(evidence, evidence.closeness, surroundings)
    described = [difference.describe() for difference in outcome.differences]
    # A digest shows where two runs part, but people want to see a value.
    shown_at, values = next(((each.where, each.values) for each in described if each.values), (None, None))
    texts = _around_the_difference(*("nothing" if value is None else str(value) for value in values)) if values else []
    compared, where = [kind.title for kind in outcome.kinds], described[0].where if described else None
    size = (evidence.size or size_of(pair, outcome.differences)) if outcome.differs else None
    noise, is_complete = list(_noise_in(outcome)), not outcome.uncompared
    return Result(outcome.differs, compared, where, shown_at, texts, noise, is_complete, size, False, surroundings)


def next_step(evidence: Evidence, has_ignored: bool) -> str:
    """Return what to try next about a result that differs, with no finding to show for it."""
    first, name = evidence.outcome.differences[0].describe(), "name the lines that must match with --result REGEX"
    if returned.KIND in evidence.outcome.kinds:
        name = "give what must match to rngtrace.probe"
    if has_ignored:
        return f"the result differs, perhaps for a cause that is ignored; {name}"
    if first.next_step:
        return first.next_step
    if evidence.question.unexplained and not evidence.all_doubts:
        return f"{evidence.question.unexplained}; if it is meant, {name}"
    if first.may_be:
        return f"no cause was found for the difference; if it is {first.may_be}, {name}"
    return "the result differs"
