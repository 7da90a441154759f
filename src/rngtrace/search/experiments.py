"""Run one experiment: hold every source as a reference run had it, set some leads free, and see what differs."""

from __future__ import annotations

import os
import signal
from collections.abc import Collection, Sequence
from enum import Enum, auto
from functools import lru_cache

from rngtrace.diagnosis import diagnose
from rngtrace.format.events import SourceKind
from rngtrace.format.pins import KERNELS_SWITCH, THREADS_SWITCH, SourcePins
from rngtrace.libraries.known import DETERMINISTIC, DETERMINISTIC_SETTINGS, ONE_THREAD, THREAD_SETTINGS
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import Difference, OtherOutput, OtherStatus, outcome_of
from rngtrace.rules.result_differs import in_the_draws
from rngtrace.running import pinning
from rngtrace.running.holds import HashSeed, Lookout, MadeUpEntropy, Readings, Source, Streams, Variables, Variant
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import CLOCKS, HASH_SEED, Lead, Samples, reading_counts, samples_of
from rngtrace.search.symptoms import Horizon, Symptom
from rngtrace.streams.divergence import OtherCount

_SLOW_MACHINE = 1.5  # the pace of free clocks when a count differs: a loop of few turns may otherwise repeat by chance
_WORTH_STOPPING_S = 2.0
_LONGEST_S = 1e7
_SWITCH_VARIABLES = {THREADS_SWITCH: ONE_THREAD, KERNELS_SWITCH: DETERMINISTIC}


class OutOfRuns(Exception):
    pass


class _Stopped(Enum):
    EARLY = auto()
    AT_THE_LIMIT = auto()


class Bench:
    """`runs` are the first run and one that differs from it, as `seen` says, though it had the same entropy."""

    def __init__(self, runner: Runner, runs: tuple[Trace, Trace], seen: Symptom) -> None:
        self.runner, self.runs, self.seen = runner, runs, seen
        self.reference = runs[0]
        self.paths: list[str] = []
        self.seeds: list[Stream] = []  # unstable ones that are pinned, since no source holds them
        self.switches: list[str] = []
        self.shuffle = 0
        self.stopped_early = False  # the latest run
        self.failure: str | None = None  # how the latest run failed, if the program does not do that by itself
        self.breakages: list[str] = []  # for the report: what rngtrace did that broke the program
        self.samples: Samples | None = None  # from the first experiment
        self._causes_in = lru_cache(1)(diagnose.causes_in_one_run)  # asked at every look at a live run
        self._hash_seed, self._entropy = HashSeed(), MadeUpEntropy()
        self._seconds = max(run.ending.seconds if run.ending else 0 for run in runs)
        self._pace = _SLOW_MACHINE if any(isinstance(each, OtherCount) for each in seen.divergences) else 1.0
        # Only what differed by itself is looked for. Beside a real difference, the order of printed lines is none.
        self._heeds_results = seen.outcome.differs
        self._heeds_output = runs[1].stopped or any(isinstance(d, OtherOutput) for d in seen.outcome.differences)
        self._in_any_order = outcome_of(*runs, in_any_order=True).differs

    @property
    def hash_seed_varies(self) -> bool:
        return self.runner.starts_processes and not self.runs[0].header.hash_seed

    @property
    def quietly(self) -> Lookout:
        return Lookout(None, 0, 4 * self._seconds + 30)

    def _held(self, leads: Collection[Lead], carry: bool, values: str | None) -> list[Source]:
        loose = {stream for lead in leads for stream in lead.streams}
        streams = [stream for stream in (*pinning.from_outside(self.runs[0]), *self.seeds) if stream not in loose]
        pins = SourcePins(
            experiment=True,
            starter=os.getpid(),
            salt=self._entropy.salt,
            free=[key for lead in leads if not lead.shift for key in lead.keys],
            free_kinds=[SourceKind.CLOCK] if CLOCKS in leads else [],
            shifts={key: lead.shift for lead in leads if lead.shift for key in lead.keys},
            shuffle=self.shuffle,
            pace=self._pace,
            switches=self.switches,
            carry=carry,
            values=values,
        )
        held: list[Source] = [Streams(streams), Readings(self.reference, pins), Variables({"PYTHONUNBUFFERED": "1"})]
        held += [self._entropy, *(Variables(_SWITCH_VARIABLES[switch]) for switch in self.switches)]
        if self.hash_seed_varies and HASH_SEED not in leads:
            held.append(self._hash_seed)
        return held

    def run_variant(self, variant: Variant) -> Trace:
        if not self.runner.has_runs_left:
            raise OutOfRuns
        trace = self.runner.run(variant)
        self.paths.append(trace.path)
        self.stopped_early = _how_it_ended(trace) is _Stopped.EARLY
        self.failure = self._failure_of(trace)
        return trace

    def _failure_of(self, trace: Trace) -> str | None:
        ending, own = _how_it_ended(trace), {_how_it_ended(run) for run in self.runs}
        if not trace.processes:
            return "it left no trace"
        # If the exit status is the very thing that varies, a third one is no news.
        if ending in (*own, 0, _Stopped.EARLY) or (self.seen.crashed and isinstance(ending, int) and ending > 0):
            return None
        if isinstance(ending, int):
            return f"it ended with exit status {ending}" if ending > 0 else f"it was killed by {_signal_name(-ending)}"
        return "it did not end in time" if ending else f"it raised {self.runner.raised or 'an exception'}"

    def broke(self, doing: str, loss: str) -> bool:
        """Return whether the latest run failed because of the experiment, and if so note that for the report."""
        if self.failure:
            remark = f"rngtrace's experiment broke the program: {doing}, {self.failure}, which it did not do by itself"
            self.breakages.append(f"{remark}; so {loss}")
        return self.failure is not None

    def run(
        self,
        purpose: str,
        leads: Collection[Lead] = (),
        until: Horizon | None = None,
        also: Sequence[Source] = (),
        carry: bool = False,
        values: str | None = None,
    ) -> Trace:
        """`carry` and `values` are as in `SourcePins`."""
        slowdown = 20 if values else 1
        shift = max((lead.shift for lead in leads), default=0) / 1e9
        lookout = Lookout(
            until, slowdown * self._seconds - _WORTH_STOPPING_S, 4 * slowdown * self._seconds + 30 + shift
        )
        trace = self.run_variant(Variant(purpose, [*self._held(leads, carry, values), *also], self.runs[0], lookout))
        if trace.ending and (ending := self.reference.ending):
            # Its timings and dates are those of the clocks that it was handed.
            if carry:
                counts = reading_counts(trace)
                shift = min(sum(lead.shift / 1e9 * counts[key] for lead in leads for key in lead.keys), _LONGEST_S)
            seconds = max(trace.ending.seconds, ending.seconds) * self._pace + shift
            trace.ending = trace.ending._replace(
                seconds=seconds, time=(trace.ending if CLOCKS in leads else ending).time
            )
        return trace

    def record_reference(self) -> None:
        """Make the run that later experiments are compared with."""
        self.reference = self.runs[0]  # which has no readings to hand out
        self.reference = self.run("holding every source still")
        self.runner.wait_for_the_next_second()

    def _heeds(self, difference: Difference) -> bool:
        if isinstance(difference, OtherStatus):
            return True
        return self._heeds_results and (self._heeds_output or not isinstance(difference, OtherOutput))

    def compare(self, first: Trace, second: Trace) -> Symptom | None:
        if not second.processes:
            return None
        outcome = outcome_of(first, second, self._in_any_order)
        outcome.differences = [difference for difference in outcome.differences if self._heeds(difference)]
        comparison = diagnose.compare(first, second, self._causes_in(first))
        causes = [cause for cause in comparison.new if cause.takes_a_source and cause.severity is not Severity.NOTE]
        hung = _how_it_ended(second) is _Stopped.AT_THE_LIMIT and not self.runs[0].stopped
        if not (outcome.differs or hung or in_the_draws(causes)):
            return None
        divergences = [divergence for divergence in comparison.divergences if not divergence.explained_by]
        failed = self._failure_of(second) is not None
        return Symptom(causes, divergences, outcome, reading_counts(second), not second.interrupted, failed)

    def against(self, first: Trace, horizon: Horizon | None) -> Horizon:
        """When to stop a run that is compared with `first`."""
        return lambda trace: bool(horizon and horizon(trace)) or self.compare(first, trace) is not None

    def test(
        self, purpose: str, leads: Collection[Lead], horizon: Horizon | None, carry: bool = False
    ) -> Symptom | None:
        trace = self.run(purpose, leads, self.against(self.reference, horizon), carry=carry)
        if self.samples is None:
            self.samples = samples_of(trace)
        return self.compare(self.reference, trace)

    def result_differs(self, purpose: str, leads: Collection[Lead]) -> bool:
        def differs(trace: Trace) -> bool:
            return outcome_of(self.reference, trace, self._in_any_order).differs

        return differs(self.run(purpose, leads, differs))

    def switches_to_try(self) -> list[str]:
        if not self.runner.starts_processes:
            return []
        settings, one_thread = self.reference.settings, os.environ.get("OMP_NUM_THREADS") == "1"
        several = any(settings.get(name, 1) != 1 for name in THREAD_SETTINGS) or not one_thread
        wanted = {
            KERNELS_SWITCH: any(settings.get(name) is False for name in DETERMINISTIC_SETTINGS),
            THREADS_SWITCH: several and (os.cpu_count() or 1) > 1,
        }
        return [switch for switch in wanted if wanted[switch] and switch not in self.switches]


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _how_it_ended(trace: Trace) -> int | _Stopped | None:
    ending = trace.ending
    if ending and ending.stopped:
        return _Stopped.EARLY if ending.early else _Stopped.AT_THE_LIMIT
    return ending.status if ending else None
