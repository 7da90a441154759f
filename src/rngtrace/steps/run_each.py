"""Run the programs that `check-seeds`, `compare` and `check-resume` ask about.

Every run gets the same stand-in for OS entropy and the same hash seed, so that neither drowns the answer. A program may
still differ by itself, which would pass for the effect of a seed or a setting. So before anything is blamed on those,
the program is run once more as it was.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from rngtrace.diagnosis import diagnose, on_purpose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.errors import RngtraceError
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import ResultDiffers, in_the_draws
from rngtrace.running import pinning
from rngtrace.running.holds import HashSeed, Source, Streams, TracerSettings, Variant
from rngtrace.running.runner import Runner


class Party(NamedTuple):
    name: str
    program: Any  # a stored Trace, or what the runner runs
    leaves_files: bool = False  # for the next party


class _Inquiry:
    def __init__(self, runner: Runner, parties: Sequence[Party], **settings: Any) -> None:
        self._runner, self._parties = runner, parties
        stored = [party.program for party in parties if isinstance(party.program, Trace) and party.program.processes]
        self._recording: Trace | None = next(iter(stored), None)
        known = self._recording.header.hash_seed if self._recording else None
        self._held: list[Source] = [
            HashSeed(known) if known and known.isdigit() else HashSeed(),
            TracerSettings(secrets.randbits(64), {} if stored else settings),  # all runs must be recorded alike
        ]
        self.repeats: list[str] = []
        self.traces = [self._trace_of(party, party.name) for party in parties]

    def _trace_of(self, party: Party, purpose: str) -> Trace:
        if isinstance(party.program, Trace):
            return party.program
        # A stored run's entropy can only be pinned, and so can the state that a function finds its streams in.
        streams = pinning.from_outside(self._recording) if self._recording else []
        pinned = Streams([stream for stream in streams if stream.inherited or not stream.from_seed])
        held: list[Source] = [*self._held, pinned]
        trace = self._runner.run(Variant(purpose, held, self._recording, None, party.program, party.leaves_files))
        self._recording = self._recording or trace
        return trace

    def by_itself(self, number: int) -> tuple[list[Cause], list[Doubt]]:
        """What differs if one of the programs is run again."""
        party, trace = self._parties[number], self.traces[number]
        if isinstance(party.program, Trace) or not trace.processes or trace.broke_off:
            return [], []
        again = self._trace_of(party, f"{party.name} again, to see that it repeats")
        self.repeats.append(again.path)
        known = diagnose.causes_in_one_run(trace)
        causes = in_the_draws(diagnose.compare(trace, again, known).new)
        if not (causes or outcome_of(trace, again).differs):
            return [], []
        if not (causes or Comparison(known).faults):  # starting again would hide those
            self._runner.start_again_if_warmed_up()
        return causes, [Doubt(f"{party.name} differs from run to run by itself; `rngtrace check` finds the line")]

    def rule_out_chance(self, diagnosis: Diagnosis, *numbers: int) -> Diagnosis:
        blamed = [cause for cause in diagnosis.causes if not cause.streams and cause.severity is not Severity.NOTE]
        for number in numbers if blamed or (diagnosis.outcome and diagnosis.outcome.differs) else ():
            causes, doubts = self.by_itself(number)
            if doubts:
                # With the same draws each time, a difference in the draws is still the setting's doing.
                unsure = [cause for cause in blamed if causes or cause.code == ResultDiffers.code]
                diagnosis.causes = [*causes, *(cause for cause in diagnosis.causes if cause not in unsure)]
                diagnosis.doubts += doubts
                diagnosis.unexplained = None
                break
        diagnosis.experiments = self.repeats
        return diagnosis


def require_different(names: Sequence[str]) -> None:
    if len(names) < 2 or len(set(names)) < len(names):
        raise RngtraceError("give at least two seeds or runs, each of them once")


def check_seeds(runner: Runner, parties: Sequence[Party]) -> Diagnosis:
    inquiry = _Inquiry(runner, parties)
    unstable, doubts = inquiry.by_itself(0)
    diagnosis = on_purpose.check_seeds(inquiry.traces, [party.name for party in parties], unstable)
    diagnosis.causes[:0] = unstable
    diagnosis.doubts += doubts
    diagnosis.experiments = inquiry.repeats
    if isinstance(parties[0].program, Trace):
        diagnosis.caveats.append("in stored runs, a seed that changes by itself looks as if it followed the seed")
    return diagnosis


def compare(runner: Runner, programs: Sequence[Any]) -> Diagnosis:
    inquiry = _Inquiry(runner, list(map(Party, "AB", programs)), whole_chains=True)
    return inquiry.rule_out_chance(on_purpose.compare(*inquiry.traces), 0, 1)


def check_resume(runner: Runner, programs: Sequence[Any]) -> Diagnosis:
    whole, first, second = programs
    is_resumed_here = not isinstance(second, Trace)
    parties = [
        Party("the whole run", whole),
        Party("the first leg", first, is_resumed_here),
        Party("the second leg", second),
    ]
    inquiry = _Inquiry(runner, parties, whole_chains=True, states=True)
    return inquiry.rule_out_chance(on_purpose.check_resume(*inquiry.traces), 0)
