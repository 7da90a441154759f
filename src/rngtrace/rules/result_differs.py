"""`result-differs`: a value differs although the randomness up to it was the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.compare import results
from rngtrace.compare.results import OtherResult
from rngtrace.compare.runs import RunPair
from rngtrace.format.events import SourceKind
from rngtrace.libraries.known import SUSPECTS, UNTRACED
from rngtrace.model import blame
from rngtrace.model.inlets import Inlet
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Detail
from rngtrace.rules import _sources
from rngtrace.rules._details import ASYNCHRONOUS_HELP, LEFTOVER_HELP
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.words import in_scope, times

CODE = "result-differs"
_HELP = "the cause is not a random generator that was traced; probe earlier values to close in on it"
_FILE_HELP = f"{_HELP}. If the program appends to the file, put RNGTRACE_ATTEMPT in its name"


def _hash_seed_varies(traces: Sequence[Trace]) -> bool:
    headers = [process.header for trace in traces for process in trace.processes]
    hash_seeds = {header.hash_seed for header in headers}
    return (None in hash_seeds or len(hash_seeds) > 1) and len({header.id for header in headers}) > 1


def _suspects(first: Trace, second: Trace, was_searched: bool) -> Iterator[str]:
    """What the traces show that is known to change results, and that no run has ruled out."""
    for one, other in ((first.versions, second.versions), (first.settings, second.settings)):
        for name in sorted(one.keys() & other.keys()):
            if one[name] != other[name]:
                yield f"{name} is {one[name]} in one run and {other[name]} in the other"
    for suspect in () if was_searched else SUSPECTS:
        if (value := first.settings.get(suspect.setting, suspect.safe_value)) != suspect.safe_value:
            yield suspect.text.format(value)
    if _hash_seed_varies((first, second)) and not was_searched:
        yield "PYTHONHASHSEED is not fixed, so sets of strings change their order"
    yield from (f"{name} was loaded, and is not traced" for name in first.unseen if name in UNTRACED)
    yield f"{'' if was_searched else 'the clock, or '}files that changed between the runs"


def _although(traces: Sequence[Trace]) -> str:
    untraced = any(name in UNTRACED for trace in traces for name in trace.unseen)
    return "although no traced generator differed" if untraced else "although the randomness was identical"


def _in_each_run(texts: Sequence[str | None]) -> list[Detail]:
    return [Detail(f"run {run}", None, "nothing" if text is None else text[:300]) for run, text in enumerate(texts, 1)]


class ResultDiffers(Cause):
    code = CODE
    takes_a_source = True

    def __init__(self, divergences: Sequence[OtherResult], runs: RunPair) -> None:
        first, self._traces = divergences[0], runs.traces
        self._what = first.what
        printed = isinstance(first.what, results.PrintedLine | results.FileContent | results.FileList)  # by any process
        processes = [] if printed else [divergence.process for divergence in divergences]
        super().__init__(place=blame.nearest_user(first.stack), processes=processes, scope=first.scope)

    def wording(self) -> Wording:
        wording = self._without_a_source()
        return wording._replace(help=LEFTOVER_HELP) if self.first_run_only else wording

    def _without_a_source(self) -> Wording:
        what, label = self._what, ""
        suspects = [Detail("suspect", None, text) for text in _suspects(*self._traces, self.was_searched)]
        match what:
            case results.PrintedLine(number, texts):
                message = f"result line {number} of the output differs, {_although(self._traces)}"
                return Wording(message, _HELP, details=[*_in_each_run(texts), *suspects])
            case results.FileContent(path, line, texts):
                message = f"{f'line {line:,} of ' if line else ''}{path} differs, {_although(self._traces)}"
                return Wording(message, _FILE_HELP, details=[*(_in_each_run(texts) if line else ()), *suspects])
            case results.FileList(paths):
                message = f"the runs wrote different numbers of files, {_although(self._traces)}"
                return Wording(message, _FILE_HELP, details=[*_in_each_run(paths), *suspects])
            case results.WatchedStep(name, step):
                subject = f"step {step:,} is the first to differ in {name}"
            case results.WatchedLength(name, (one, other)):
                subject = f"one run has {one:,} steps of {name} and the other {other:,}"
            case results.ProbedLength(name, (one, other)):
                subject = f"`{name}` was probed {times(one)}, then {times(other)}"
            case results.ProbedStep():
                subject = f"`{what.leaf}` " + (f"first differs at step {what.step:,}" if what.step else "differs")
                label = ", then ".join(what.texts or ())
        message = f"{subject}{in_scope(self.scope)}, {_although(self._traces)} up to there"
        return Wording(message, ASYNCHRONOUS_HELP if self._traces[0].is_asynchronous else _HELP, label, suspects)


class ResultFollows(Cause):
    """Only experiments show this."""

    code = CODE

    def __init__(self, inlet: Inlet, is_asynchronous: bool) -> None:
        super().__init__(place=inlet.place, processes=[inlet.process] if inlet.process else [], inlets=[inlet])
        self._is_asynchronous = is_asynchronous

    def wording(self) -> Wording:
        inlet = self.inlets[0]
        message = f"the result follows {_sources.noun_for(inlet)}"
        if inlet.kind is SourceKind.UNKNOWN:
            message = "the result differs with every generator, clock and order held still, and it starts here"
        details = list(_sources.context_of(inlet))
        if inlet.value and inlet.value.process != "main":
            details.append(Detail("process", None, inlet.value.process))
        help = ASYNCHRONOUS_HELP if self._is_asynchronous else _sources.help_for(inlet)
        return Wording(message, help, _sources.label_for(inlet), details)


RULE = Rule(
    code=CODE,
    rank=80,
    in_two_runs=results.result_divergences,
    names={OtherResult: ResultDiffers},
    explanation=Explanation(
        "The randomness was identical, and a result still differs.",
        "No traced generator is to blame. `check` goes on to name the line: one that reads the clock, OS entropy or "
        "the order of a set, a listing or finished tasks, or else the first whose value differs.",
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
