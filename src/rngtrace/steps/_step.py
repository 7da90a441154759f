"""What a step is, and what it works on."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rngtrace.diagnosis.evidence import Evidence
from rngtrace.diagnosis.ignores import Settings
from rngtrace.model.trace import Trace
from rngtrace.numerics.judging import Judgement
from rngtrace.results.text.noise import NoiseEvidence
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Trial
from rngtrace.running.runner import Runner
from rngtrace.search.sources import SearchResult


class Program(NamedTuple):
    """One of several programs that a command is about."""

    name: str
    action: Any  # a command, a function, or a stored `Trace`
    leaves_files: bool = False  # for the next program
    is_a_leg: bool = False  # of a resume, so it can't be run again by itself


class ControlRun(NamedTuple):
    """One of two programs, run again with its weights moved a little."""

    trace: Trace
    run: int  # which of them
    jitter: float


@dataclass(frozen=True)
class Progress(Evidence):
    """The evidence so far, with what later steps need to go on from it."""

    programs: Sequence[Program] = ()
    hold: Hold = field(default_factory=Hold)  # for every run of those programs, or for a check's later runs
    trials: Sequence[Trial] = ()  # one for each trace that is not a stored run's
    settled: bool = False  # a run with all known causes held has given the first run's result
    noise: NoiseEvidence = field(default_factory=NoiseEvidence)  # what third runs have shown
    repetition: Trace | None = None  # of the first program, if it was run again and did the same
    search: SearchResult | None = None
    judgements: Sequence[Judgement] = ()  # of each pair of models, under `compare --close`
    controls: Sequence[ControlRun] = ()
    mends_with: Settings | None = None  # which say what is ignored, if a patch is wanted

    @property
    def was_repeated(self) -> bool:
        return len(self.traces) > 1

    def with_trial(self, trial: Trial) -> Progress:
        return replace(self, traces=[*self.traces, trial.trace], trials=[*self.trials, trial])


class Step(NamedTuple):
    """One stage of a command. It runs plans if it needs to, and returns the progress with what it learnt added."""

    run: Callable[[Runner, Progress], Progress]
    is_wanted: Callable[[Progress], object] = lambda progress: True
    is_required: bool = False  # there is no report without it. Other steps are left out once the runner has stopped


def take_steps(names: Sequence[str], progress: Progress, runner: Runner) -> Progress:
    """`names` are those of files in this folder."""
    for step in [importlib.import_module(f"{__package__}.{name}").STEP for name in names]:
        if step.is_wanted(progress) and (step.is_required or not runner.is_stopped):
            with nullcontext() if step.is_required else runner.until_stopped():
                progress = step.run(runner, progress)
    return progress
