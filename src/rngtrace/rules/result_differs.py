"""`result-differs`: a value differs although the randomness up to it was the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.compare import results
from rngtrace.compare.results import OtherResult
from rngtrace.compare.runs import RunPair
from rngtrace.format.events import ProbedValue
from rngtrace.libraries.known import SUSPECTS
from rngtrace.model import blame
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.rules._details import ASYNCHRONOUS_HELP
from rngtrace.rules._rule import Cause, Explanation, Rule, SoFar, Wording
from rngtrace.words import in_scope, times

CODE = "result-differs"
_HELP = "the cause is not a random generator that was traced; probe earlier values to close in on it"
_MISSING = ProbedValue("", "missing")


def _hash_seed_varies(traces: Sequence[Trace]) -> bool:
    headers = [process.header for trace in traces for process in trace.processes]
    hash_seeds = {header.hash_seed for header in headers}
    return (None in hash_seeds or len(hash_seeds) > 1) and len({header.id for header in headers}) > 1


def _suspects(first: Trace, second: Trace) -> Iterator[str]:
    """What the traces show that is known to change results."""
    for one, other in ((first.versions, second.versions), (first.settings, second.settings)):
        for name in sorted(one.keys() & other.keys()):
            if one[name] != other[name]:
                yield f"{name} is {one[name]} in one run and {other[name]} in the other"
    for suspect in SUSPECTS:
        if (value := first.settings.get(suspect.setting, suspect.safe_value)) != suspect.safe_value:
            yield suspect.text.format(value)
    if _hash_seed_varies((first, second)):
        yield "PYTHONHASHSEED is not fixed, so sets of strings change their order"
    yield from (f"{name} was loaded, and is not traced" for name in first.unseen)
    yield "the clock, or files that changed between the runs"


def _probed_step(what: results.ProbedStep) -> tuple[str, str]:
    ours, theirs = what.first.values, what.second.values if what.second else {}
    differing = (
        leaf for leaf in {**ours, **theirs} if ours.get(leaf, _MISSING).digest != theirs.get(leaf, _MISSING).digest
    )
    leaf = next(differing, what.first.name)
    one, other = (values.get(leaf, _MISSING).text for values in (ours, theirs))
    label = f"{one}, then {other}" if what.second and one != other else ""
    return f"`{leaf}` first differs at step {what.step:,}" if what.step else f"`{leaf}` differs", label


class ResultDiffers(Cause):
    code = CODE

    def __init__(self, divergences: Sequence[OtherResult], runs: RunPair) -> None:
        first, self._traces = divergences[0], runs.traces
        self._what = first.what
        printed = isinstance(first.what, results.PrintedLine)  # any process may have printed it
        processes = [] if printed else [divergence.process for divergence in divergences]
        super().__init__(place=blame.nearest_user(first.stack), processes=processes, scope=first.scope)

    def wording(self) -> Wording:
        what, label = self._what, ""
        suspects = [Detail("suspect", None, text) for text in _suspects(*self._traces)]
        match what:
            case results.PrintedLine(number, texts):
                message = f"result line {number} of the output differs, although the randomness was identical"
                lines = [
                    Detail(f"run {run}", None, "nothing" if text is None else text) for run, text in enumerate(texts, 1)
                ]
                return Wording(message, _HELP, details=lines + suspects)
            case results.WatchedStep(name, step):
                subject = f"step {step:,} is the first to differ in {name}"
            case results.WatchedLength(name, (one, other)):
                subject = f"one run has {one:,} steps of {name} and the other {other:,}"
            case results.ProbedLength(name, (one, other)):
                subject = f"`{name}` was probed {times(one)}, then {times(other)}"
            case results.ProbedStep():
                subject, label = _probed_step(what)
        message = f"{subject}{in_scope(self.scope)}, although the randomness was identical up to there"
        return Wording(message, ASYNCHRONOUS_HELP if self._traces[0].is_asynchronous else _HELP, label, suspects)


class OutputDiffers(Cause):
    code = CODE

    def __init__(self, returned: bool, other_results: bool) -> None:
        self._returned = returned
        super().__init__(severity=Severity.NOTE, on_request=other_results and not returned)

    def wording(self) -> Wording:
        if self._returned:
            message = "the two calls returned different values; it may be only a timing"
            return Wording(message, "give the values that must match to rngtrace.probe")
        message = "the two runs printed different output; it may be only a timing, or it may be the order of a set"
        return Wording(
            message, "pass --result REGEX to name the lines that must match; --prove also tries the hash seed"
        )


class HashSeedMatters(Cause):
    """Only an experiment shows this."""

    code = CODE

    def wording(self) -> Wording:
        message = "the result depends on the hash seed, although the randomness was identical"
        return Wording(message, "put sets of strings through sorted() before using their order")


def _output_note(so_far: SoFar) -> Iterator[Cause]:
    """Output that differs, with nothing else to go on, may be only a timing."""
    if so_far.divergences or any(cause.severity is not Severity.NOTE for cause in so_far.causes):
        return
    endings = [t.ending for t in so_far.traces if t.ending and t.ending.output is not None and not t.interrupted]
    if len(endings) == 2 and endings[0].lines is None and endings[0].output != endings[1].output:
        other_results = any(process.probes or process.watches for process in so_far.traces[0].processes)
        yield OutputDiffers(endings[0].returned, other_results)


RULE = Rule(
    code=CODE,
    rank=80,
    in_two_runs=results.result_divergences,
    names={OtherResult: ResultDiffers},
    at_the_end=_output_note,
    explanation=Explanation(
        "The randomness was identical, and a result still differs.",
        "No traced generator is to blame. Look at the clock, files left by an earlier run, the order of a set, "
        "the number of threads, and GPU kernels that are not deterministic.",
        """
        import random
        import time
        import rngtrace

        random.seed(0)
        rngtrace.probe("loss", random.random() + time.time())
        """,
        (" + time.time()", ""),
    ),
)
