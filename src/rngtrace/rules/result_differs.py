"""`result-differs`: a value differs although the randomness up to it was the same."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from rngtrace.format.frames import Location
from rngtrace.libraries.known import PROFILES, SUSPECTS
from rngtrace.model import blame
from rngtrace.model.sources import Inlet
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Detail
from rngtrace.results.outcome import OtherOutput, OtherReturn, OtherStatus, Outcome
from rngtrace.rules import _sources
from rngtrace.rules._details import ASYNCHRONOUS_HELP, LEFTOVER_HELP
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams import results
from rngtrace.streams.results import OtherResult
from rngtrace.streams.runs import RunPair
from rngtrace.words import in_scope, times

CODE = "result-differs"
_HELP = "the cause is not a random generator that was traced; probe earlier values to close in on it"


def _hash_seed_varies(traces: Sequence[Trace]) -> bool:
    headers = [process.header for trace in traces for process in trace.processes]
    hash_seeds = {header.hash_seed for header in headers}
    return (None in hash_seeds or len(hash_seeds) > 1) and len({header.id for header in headers}) > 1


def other_surroundings(first: Trace, second: Trace) -> Iterator[str]:
    one, other = ({"Python": trace.header.python, **trace.versions, **trace.settings} for trace in (first, second))
    for name in one:
        if one[name] != other.get(name, one[name]):
            yield f"{name} is {one[name]} in one run and {other[name]} in the other"


def _suspects(first: Trace, second: Trace, was_searched: bool) -> Iterator[str]:
    """What the traces show that is known to change results, and that no run has ruled out."""
    yield from other_surroundings(first, second)
    for suspect in () if was_searched else SUSPECTS:
        if (value := first.settings.get(suspect.setting, suspect.safe_value)) != suspect.safe_value:
            yield suspect.text.format(value)
    if _hash_seed_varies((first, second)) and not was_searched:
        yield "PYTHONHASHSEED is not fixed, so sets of strings change their order"
    for name in filter(_names_a_library, first.unseen):
        yield f"{name} was loaded, and is not traced" if name in PROFILES else f"not traced: {name}"
    yield f"{'' if was_searched else 'the clock, or '}files that changed between the runs"


def _although(traces: Sequence[Trace]) -> str:
    untraced = any(_names_a_library(name) for trace in traces for name in trace.unseen)
    return "although no traced generator differed" if untraced else "although the randomness was identical"


def _names_a_library(unseen: str) -> bool:
    """And so some of its generators, not a result or a process."""
    return not PROFILES.keys().isdisjoint(re.findall(r"\w+", unseen.lower()))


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

    @property
    def subject(self) -> str:
        match what := self._what:
            case results.PrintedLine(number):
                return f"result line {number} of the output differs"
            case results.FileContent(path, line):
                return f"{f'line {line:,} of ' if line else ''}{path} differs"
            case results.FileList():
                return "the runs wrote different numbers of files"
            case results.WatchedStep(name, step):
                subject = f"step {step:,} is the first to differ in {name}"
            case results.WatchedLength(name, (one, other)):
                subject = f"one run has {one:,} steps of {name} and the other {other:,}"
            case results.ProbedLength(name, (one, other)):
                subject = f"`{name}` was probed {times(one)}, then {times(other)}"
            case results.ProbedStep():
                subject = f"`{what.leaf}` " + (f"first differs at step {what.step:,}" if what.step else "differs")
        return subject + in_scope(self.scope)

    def wording(self) -> Wording:
        what, message = self._what, f"{self.subject}, {_although(self._traces)}"
        details = [Detail("suspect", None, text) for text in _suspects(*self._traces, self.was_searched)]
        help, label = ASYNCHRONOUS_HELP if self._traces[0].is_asynchronous else _HELP, ""
        match what:
            case results.PrintedLine(_, texts):
                details[:0] = _in_each_run(texts)
            case results.FileContent(_, line, texts):
                details[:0] = _in_each_run(texts) if line else ()
            case results.FileList(paths):
                details[:0] = _in_each_run(paths)
            case _:
                message += " up to there"
                label = ", then ".join(what.texts or ()) if isinstance(what, results.ProbedStep) else ""
        return Wording(message, LEFTOVER_HELP if self.first_run_only else help, label, details)


def in_the_draws(causes: Sequence[Cause]) -> list[Cause]:
    """The symptoms that show in a seed or a draw, and not only in a result."""
    return [cause for cause in causes if cause.takes_a_source and not isinstance(cause, ResultDiffers)]


class ResultFollows(Cause):
    """Only experiments show this. `shown` is where the result then first differed, unless that was in the output."""

    code = CODE

    def __init__(self, inlet: Inlet, shown: ResultDiffers | None) -> None:
        self._shown = shown
        super().__init__(
            place=inlet.place if inlet.place.frame or not shown else shown.place,
            processes=[inlet.process] if inlet.process else [],
            scope=shown.scope if shown else (),
            made_at=shown.place.location if shown else None,
            inlets=[inlet],
        )

    def wording(self) -> Wording:
        inlet, subject = self.inlets[0], self._shown.subject if self._shown else "the result differs"
        message = f"{subject}: it follows {_sources.noun_for(inlet)}"
        details = [*_sources.context_of(inlet), Detail("shows at", self.made_at)]
        if not inlet.value:
            return Wording(message, self.remedy or _sources.help_for(inlet), _sources.label_for(inlet), details)
        process = Detail("process", None, "" if inlet.value.process == "main" else inlet.value.process)
        return Wording(f"{message}; {_sources.label_for(inlet)}", _sources.help_for(inlet), "", [*details, process])


class SameDrawsOtherResult(Cause):
    """Of runs that differ on purpose. The report's opening has the first value that differs."""

    code = CODE

    def __init__(
        self,
        traces: Sequence[Trace],
        outcome: Outcome,
        although: str,
        set_up: Location | None = None,
        resumed: bool = False,
    ) -> None:
        self._although, self._set_up, self._resumed = although, set_up, resumed
        self._suspects = list(other_surroundings(traces[0], traces[1]))
        first = outcome.differences[0]
        stacks = [first.first.stack] if isinstance(first, results.ProbedStep) else []
        if isinstance(first, results.WatchedStep | results.WatchedLength):
            watches = (pair for process in traces[0].processes for pair in process.watches.items())
            stacks = [series.slot(0).stack for watch, series in watches if series and watch.name == first.name]
        super().__init__(place=blame.nearest_user(next(iter(stacks), ())))

    @classmethod
    def if_telling(cls, traces: Sequence[Trace], outcome: Outcome, although: str) -> list[Cause]:
        """Unnamed output may well differ between two settings."""
        cause = cls(traces, outcome, although)
        named = any(not isinstance(each, OtherOutput | OtherReturn | OtherStatus) for each in outcome.differences)
        return [cause] if named or cause._suspects else []

    def wording(self) -> Wording:
        details = [Detail("suspect", None, text) for text in self._suspects]
        details.append(
            Detail("suspect", self._set_up, "draws other numbers as the resumed run sets up" * bool(self._set_up))
        )
        help = "no generator is to blame: look at what else differs between the commands, at or before that value"
        if self._resumed:
            help = "no generator is to blame: the checkpoint may lack an optimizer, a schedule, an env or the place in the data"
        elif self._suspects:
            help = (
                "the same state can give other numbers in another version: use the same versions and settings in both"
            )
        return Wording(f"the result differs, although {self._although}", help, details=details)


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
