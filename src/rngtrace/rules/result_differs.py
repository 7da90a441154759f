"""`result-differs`: a value differs although the randomness up to it was the same."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from rngtrace.format.frames import Location
from rngtrace.libraries.known import SUSPECTS
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.model.trace import Trace
from rngtrace.numerics.gaps import Gap
from rngtrace.numerics.sizes import share, subject_of
from rngtrace.numerics.variables import VariableGap
from rngtrace.report.findings import Detail
from rngtrace.results.kind import Difference, Sides
from rngtrace.results.outcome import Outcome, compare_results
from rngtrace.rules import _sources
from rngtrace.rules._details import ASYNCHRONOUS_HELP, LEFTOVER_HELP, other_surroundings, surroundings_by_name
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.rules.beyond_rounding import name_of, variable_details
from rngtrace.streams.divergence import Divergence, Stage
from rngtrace.streams.runs import RunPair
from rngtrace.words import in_scope, listing

CODE = "result-differs"
SAME_DRAWS = "both commands drew the same numbers up to there"
_TRY_CLOSE = "`compare --close` tells whether it is only rounding"
_AT_THE_END = 1 << 62
_HELP = "the cause is not a random generator that was traced; probe earlier values to close in on it"


def _hash_seed_varies(traces: Sequence[Trace]) -> bool:
    headers = [process.header for trace in traces for process in trace.processes]
    hash_seeds = {header.hash_seed for header in headers}
    return (None in hash_seeds or len(hash_seeds) > 1) and len({header.id for header in headers}) > 1


def _suspects(first: Trace, second: Trace, was_searched: bool) -> Iterator[str]:
    """Yield what the traces show that is known to change results, and that no run has ruled out."""
    yield from other_surroundings(first, second)
    for suspect in () if was_searched else SUSPECTS:
        if (value := first.settings.get(suspect.setting, suspect.safe_value)) != suspect.safe_value:
            yield suspect.text.format(value)
    if _hash_seed_varies((first, second)) and not was_searched:
        yield "PYTHONHASHSEED is not fixed, so sets of strings change their order"
    for name, library in first.unseen.items():
        if library:
            yield f"{name} was loaded, and is not traced" if name == library else f"not traced: {name}"
    yield f"{'' if was_searched else 'the clock, or '}files that changed between the runs"


def _although(traces: Sequence[Trace]) -> str:
    untraced = any(library for trace in traces for library in trace.unseen.values())
    return "although no traced generator differed" if untraced else "although the randomness was identical"


@dataclass(eq=False, kw_only=True)
class OtherResult(Divergence):
    stage = Stage.RESULT
    key: Hashable = None  # all results that differ are one cause
    difference: Difference


def _other_results(runs: RunPair) -> Iterator[OtherResult]:
    for difference in compare_results(Sides(runs), only_strict=True).differences:
        seen = difference.observation
        process, at = (seen.process, seen.at) if seen.process else (runs.traces[0].processes[0], _AT_THE_END)
        yield OtherResult(process=process, at=at, difference=difference, last_resort=difference.is_last_resort)


class ResultDiffers(Cause):
    code = CODE
    takes_a_source = True

    def __init__(self, divergences: Sequence[OtherResult], runs: RunPair) -> None:
        self._difference, self._traces = divergences[0].difference, runs.traces
        seen = self._difference.observation
        super().__init__(
            place=blame.nearest_user(seen.stack),
            processes=[divergence.process for divergence in divergences] if seen.process else [],
            scope=() if self._difference.is_in_length else seen.scope,
        )

    @property
    def subject(self) -> str:
        described = self._difference.describe()
        return (described.sentence or f"{described.where} differs") + in_scope(self.scope)

    def wording(self) -> Wording:
        message, label = f"{self.subject}, {_although(self._traces)}", ""
        texts = ["nothing" if value is None else str(value) for value in self._difference.describe().values or ()]
        details = [Detail("suspect", None, text) for text in _suspects(*self._traces, self.was_searched)]
        if self._difference.observation.process:
            message += " up to there"
            label = "" if self._difference.is_in_length else ", then ".join(texts)
        else:
            details[:0] = [Detail(f"run {run}", None, text[:300]) for run, text in enumerate(texts, 1)]
        help = ASYNCHRONOUS_HELP if self._traces[0].is_asynchronous else _HELP
        return Wording(message, LEFTOVER_HELP if self.first_run_only else help, label, details)


def in_the_draws(causes: Sequence[Cause]) -> list[Cause]:
    """Return the symptoms that show in a seed or a draw, and not only in a result."""
    return [cause for cause in causes if cause.takes_a_source and not isinstance(cause, ResultDiffers)]


class ResultFollows(Cause):
    """A source that changes the result and no draw. `shown` is where the result first differed, if not in the output."""

    code = CODE

    def __init__(self, source: Source, shown: ResultDiffers | None, is_alone: bool = True) -> None:
        """Beside other causes, `shown` is from an experiment, and its step may not be the one that heads the report."""
        self._shown, self._subject = shown, shown.subject if shown and is_alone else "the result differs"
        super().__init__(
            place=source.place if source.place.frame or not shown else shown.place,
            processes=[source.process] if source.process else [],
            scope=shown.scope if shown else (),
            sources=[source],
        )

    def wording(self) -> Wording:
        source = self.sources[0]
        message = f"{self._subject}: it follows {_sources.noun_for(source)}"
        details = [
            *_sources.context_of(source),
            Detail("shows at", self._shown.place.location if self._shown else None),
        ]
        if not source.value:
            return Wording(
                message,
                (None if source.kernels else self.remedy) or _sources.help_for(source),
                _sources.label_for(source),
                details,
            )
        process = Detail("process", None, "" if source.value.process == "main" else source.value.process)
        return Wording(f"{message}; {_sources.label_for(source)}", _sources.help_for(source), "", [*details, process])


class SameDrawsOtherResult(Cause):
    """Of runs that differ on purpose. The report's opening has the first result that differs."""

    code = CODE
    # What further runs have shown.
    blamed: Sequence[str] = ()  # settings; with these alike, the commands agree
    cleared: Sequence[str] = ()
    variable: VariableGap | None = None  # the first that differs
    gap: Gap | None = None  # the first of a model's arrays that does
    names: Sequence[str] = ()

    def __init__(
        self,
        traces: Sequence[Trace],
        outcome: Outcome,
        although: str,
        set_up: Location | None = None,
        resumed: bool = False,
    ) -> None:
        self._although, self._set_up, self._resumed = although, set_up, resumed
        self._suspects = surroundings_by_name(traces[0], traces[1])
        super().__init__(place=blame.nearest_user(outcome.differences[0].observation.stack))

    @classmethod
    def if_telling(cls, traces: Sequence[Trace], outcome: Outcome, although: str) -> list[Cause]:
        """Return it, unless all that differs is unnamed output, as may well be between two settings."""
        cause = cls(traces, outcome, although)
        return [cause] if cause._suspects or any(each.kind.is_strict for each in outcome.differences) else []

    def _first_value(self) -> str:
        if variable := self.variable:
            if variable.values[1].inputs is not None:
                return (
                    f"; {variable.values[1].name} gave other outputs from the same inputs, by {share(variable.error)}"
                )
            return f"; {name_of(variable)} is the first value to differ, by {share(variable.error)}"
        return f"; {subject_of(self.gap)} is the first to differ, by {share(self.gap.error)}" if self.gap else ""

    def _details(self) -> Iterator[Detail]:
        if self.variable:
            yield from variable_details(self.variable, self.names)
        if self.variable and self.gap:
            yield Detail("in a model", None, f"{subject_of(self.gap)} is the first, by {share(self.gap.error)}")
        for name, text in self._suspects.items():
            if name in self.blamed or name in self.cleared or not self.blamed:
                yield Detail(
                    "cause" if name in self.blamed else "ruled out" if name in self.cleared else "suspect", None, text
                )
        if self._set_up:
            yield Detail("suspect", self._set_up, "draws other numbers as the resumed run sets up")

    def _help(self) -> str:
        if self._resumed:
            return (
                "no generator is to blame, and no variable was found that the checkpoint lacks; "
                "probe earlier values to close in on it"
            )
        if self.blamed:
            return f"use the same {listing(self.blamed)} in both, which made them agree; {_TRY_CLOSE}"
        if self._suspects.keys() - self.cleared:
            return f"use the same versions, machine and settings in both; {_TRY_CLOSE}"
        if self.variable or self.gap:
            return f"compare what this line computes in the two commands; {_TRY_CLOSE}"
        return "no generator is to blame: look at what else differs between the commands, at or before that value"

    def wording(self) -> Wording:
        why = f": it follows {listing(self.blamed)}" if self.blamed else f", although {self._although}"
        return Wording(f"the result differs{why}{self._first_value()}", self._help(), details=list(self._details()))


class FirstLegDiffers(Cause):
    code = CODE

    def __init__(self, difference: Difference) -> None:
        self._difference = difference
        super().__init__(place=blame.nearest_user(difference.observation.stack))

    def wording(self) -> Wording:
        message = f"the first leg differs from the whole run before any resume, at {self._difference.describe().where}"
        help = (
            "stop the first leg in a way that changes nothing else; a schedule that goes by the number of steps must "
            "be given the whole run's"
        )
        return Wording(message, help)


RULE = Rule(
    code=CODE,
    rank=80,
    in_two_runs=_other_results,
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
