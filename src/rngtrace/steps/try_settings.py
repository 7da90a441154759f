"""Give the second command the first one's settings, such as its threads, to see whether they are why the two differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from rngtrace.libraries.known import SWITCHABLE
from rngtrace.results.outcome import outcome_of
from rngtrace.results.text.noise import NoiseEvidence
from rngtrace.rules.result_differs import SameDrawsOtherResult
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_aside, runnable
from rngtrace.steps._step import Progress, Step

_MOST_ALONE = 4


def _suspects(progress: Progress, run: int) -> dict[str, bool | int | str]:
    """Return the other run's value of each setting that differs, and that can be forced on this one."""
    ours, theirs = progress.traces[run].settings, progress.traces[1 - run].settings
    return {
        name: theirs[name] for name in theirs if name in SWITCHABLE and ours.get(name, theirs[name]) != theirs[name]
    }


def try_settings(runner: Runner, progress: Progress) -> Progress:
    run = runnable(progress)[-1]
    suspects, noise = _suspects(progress, run), NoiseEvidence(spots=progress.outcome.spots)

    def agrees_with(settings: Mapping[str, bool | int | str]) -> bool:
        purpose = f"with {progress.programs[1 - run].name}'s {' and '.join(settings)}"
        trace = run_aside(runner, progress, run, purpose, Hold(tracer={"forced": settings})).trace
        differences = outcome_of(progress.traces[1 - run], trace, noise, on_purpose=True).differences
        # The commands may well print the setting itself, so the first difference is the one that must go.
        first = progress.outcome.differences[0]
        return not trace.broke_off and not any(each.kind is first.kind or each.kind.is_strict for each in differences)

    blamed = list(suspects) if agrees_with(suspects) else []
    if 1 < len(blamed) <= _MOST_ALONE:
        blamed = next(([name] for name in blamed if agrees_with({name: suspects[name]})), blamed)
    facts = {"blamed": blamed, "cleared": [name for name in suspects if name not in blamed]}
    comparison = progress.comparison.with_each(
        lambda c: c.revised(**facts) if isinstance(c, SameDrawsOtherResult) else c
    )
    return replace(progress, comparison=comparison)


def _is_wanted(progress: Progress) -> bool:
    is_unexplained = any(isinstance(cause, SameDrawsOtherResult) for cause in progress.causes)
    commands = [run for run in runnable(progress) if isinstance(progress.programs[run].action, list)]
    return bool(is_unexplained and commands and commands == runnable(progress) and _suspects(progress, commands[-1]))


STEP = Step(try_settings, _is_wanted)
