"""Word the outcome of two runs, which a report opens with."""

from __future__ import annotations

from rngtrace.report.findings import NoisyLines, Result
from rngtrace.results.outcome import Difference, OtherOutput, OtherReturn, OtherStatus, Outcome
from rngtrace.streams import results
from rngtrace.usercode.notebooks import place_in_output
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


def _worded(difference: Difference, output: str) -> tuple[str, tuple[object, object] | None]:
    """Where it is, and the two values if they are known."""
    match difference:
        case OtherOutput(None):
            return "the output, of which only a digest was kept, so it may be noise", None
        case OtherOutput((first, second)):
            number = next(line.number for line in (first, second) if line)
            cell = place_in_output(output, number)
            where = f"line {cell[1]:,} of cell {cell[0]}'s output" if cell else f"line {number:,} of the output"
            return where, (first and first.text, second and second.text)
        case OtherStatus(statuses):
            return "the exit status", statuses
        case OtherReturn(texts):
            return "the returned value", texts if texts[0] != texts[1] else None
        case results.PrintedLine(number, texts):
            return f"result line {number:,}", texts
        case results.FileContent(path, line, texts):
            return (f"line {line:,} of {path}", texts) if line else (path, None)
        case results.FileList(paths):
            return "the files that were written", paths
        case results.WatchedStep(name, step):
            return f"step {step:,} of {name}", None
        case results.WatchedLength(name, steps) | results.ProbedLength(name, steps):
            return f"the number of steps of {name}", steps
    assert isinstance(difference, results.ProbedStep)
    when = f" at step {difference.step:,}" if difference.step else ""
    return f"`{difference.leaf}`{when}", difference.texts


def result_for(outcome: Outcome, output: str = "") -> Result:
    """`output` is the first run's."""
    worded = [_worded(difference, output) for difference in outcome.differences]
    where = worded[0][0] if worded else None
    # A digest shows where two runs part, but people want to see a value.
    shown_at, values = next(((place, values) for place, values in worded if values), (None, None))
    texts = _around_the_difference(*("nothing" if value is None else str(value) for value in values)) if values else []
    noise = []
    for kinds in dict.fromkeys(line.kinds for line in outcome.noisy):
        lines = [line for line in outcome.noisy if line.kinds == kinds]
        numbers, example = [line.number for line in lines[:_EXAMPLES]], _around_the_difference(*lines[0].texts)
        noise.append(NoisyLines(listing(map(str, kinds), 9), len(lines), numbers, example))
    return Result(outcome.differs, [part.value for part in outcome.parts], where, shown_at, texts, noise)
