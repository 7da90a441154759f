"""What a rule is, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any, ClassVar, NamedTuple

from rngtrace.format.frames import Location
from rngtrace.libraries.known import REMEDIES, lookup
from rngtrace.libraries.profile import Remedy
from rngtrace.model.blame import Place, inside_the_call
from rngtrace.model.sources import Source
from rngtrace.model.trace import Process, Stream, Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.results.outcome import Outcome
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.excuses import Excuse
from rngtrace.streams.known import Varies
from rngtrace.streams.resume import Resumption
from rngtrace.streams.runs import RunPair
from rngtrace.streams.seed_reach import SeedReach


class Wording(NamedTuple):
    message: str
    help: str
    label: str = ""  # stands under the quoted line
    details: Sequence[Detail] = ()
    values: str = ""  # ends the message. It shows the user's data, and so is never stored


@dataclass(eq=False, frozen=True, kw_only=True)
class Cause:
    """One reason why a program's result may differ, as a rule found it.

    A subclass adds what it saw, and words it only when the report is made. A cause never changes: what later runs show
    goes into a copy, made by `revised`.
    """

    code: ClassVar[str]
    makes_runs_differ: ClassVar[bool] = True  # false for a fault that is the same in every run
    may_not_recur: ClassVar[bool] = False  # so it stands even if a later run lacks it
    takes_a_source: ClassVar[bool] = False  # it is a symptom, and experiments look for what is behind it

    severity: Severity = Severity.ERROR
    place: Place = field(default_factory=Place)
    processes: Sequence[Process] = ()
    scope: Sequence[str] = ()
    varies: Varies | None = None
    streams: Sequence[Stream] = ()  # those that it makes vary
    made_at: Location | None = None  # the line that made or reseeded the generator
    looks_thrown_away: Excuse[Any] | None = None  # why its numbers seem unused; equal results must confirm that
    on_request: bool = False  # a note that is shown only with --notes
    rank: int = 0  # among the causes of rules that share a rank

    # What further runs have shown.
    thrown_away: bool = False
    echoes: int = 0
    changes_result: bool | None = None
    sources: Sequence[Source] = ()  # where the variation comes in; nearly always one line at most
    was_searched: bool = False  # experiments have tested the usual sources
    first_run_only: bool = False  # the later runs agreed with each other

    def revised(self, **changes: Any) -> Cause:
        """Return a copy with other values for some fields. `dataclasses.replace` can't call a subclass's constructor."""
        cause = copy(self)
        vars(cause).update(changes)
        return cause

    def wording(self) -> Wording:
        raise NotImplementedError

    @property
    def library_remedy(self) -> Remedy | None:
        """What the profile of the library in which it lies says to do."""
        frames = inside_the_call(self.place.stack)
        for remedy in (remedy for remedy in REMEDIES if self.code in remedy.codes):
            table = dict.fromkeys(remedy.within, remedy.help)
            if any(lookup(table, *frame.qualified_function) for frame in frames):
                return remedy
        return None

    @property
    def remedy(self) -> str | None:
        """The same in words."""
        return self.library_remedy.help if self.library_remedy else None

    @property
    def is_note_by_itself(self) -> bool:
        """Whether it is a note for another reason than that its numbers were thrown away."""
        return self.severity is Severity.NOTE and not self.thrown_away

    def streams_to_pin(self, recording: Trace) -> list[Stream]:
        """Return the streams of `recording` with which this cause would make no difference."""
        if self.varies not in (Varies.ENTROPY, Varies.SEED):
            return []
        processes = set(recording.processes)
        return [stream for stream in self.streams if stream.process in processes and stream.can_be_pinned]

    def identity(self) -> Hashable:
        """Return a key that is the same for one cause as two runs show it, even from two folders."""
        frame = self.place.frame
        line = frame and (frame.file.rpartition("/")[2], frame.line, frame.function)
        return self.code, line, self.is_note_by_itself

    def is_superseded(self, causes: Sequence[Cause]) -> bool:
        """Return whether another of the report's causes says all that this one does."""
        return False


class Explanation(NamedTuple):
    """For `rngtrace explain`. A test runs the program with the fault and without it."""

    meaning: str
    reason: str
    faulty: str
    fix: tuple[str, str]  # what to replace, and by what
    command: str = "check -- python example.py"  # that finds it

    @property
    def programs(self) -> tuple[str, str]:
        faulty = dedent(self.faulty).strip("\n")
        return faulty, faulty.replace(*self.fix)


class SoFar(NamedTuple):
    """All that the rules have found."""

    traces: Sequence[Trace]  # one run, or the two that were compared
    causes: Sequence[Cause]


class TwoCommands(NamedTuple):
    """Runs that should give the same result, though their code or their settings differ."""

    first: Trace
    second: Trace
    outcome: Outcome
    names: Sequence[str]


def _nothing(subject: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Rule:
    code: str
    explanation: Explanation
    rank: int = 100  # rules run, and are listed, in order of rank

    # What one run alone shows. It is asked of the first run, and of later ones if they may show more.
    in_one_run: Callable[[Trace], Iterable[Cause]] = _nothing
    differs_by_run: bool = False

    # Divergences of the rule's own, beyond those between streams, which every comparison looks for.
    in_two_runs: Callable[[RunPair], Iterable[Divergence]] = _nothing
    # For each type of divergence that has this code: the cause, given those that were folded into one.
    names: Mapping[type[Divergence], Callable[[Sequence[Any], RunPair], Cause]] = field(default_factory=dict)

    # For runs that differ on purpose.
    across_seeds: Callable[[SeedReach], Iterable[Cause]] = _nothing
    in_two_commands: Callable[[TwoCommands], Iterable[Cause]] = _nothing
    in_a_resume: Callable[[Resumption], Iterable[Cause]] = _nothing

    # What is only worth saying if the rest has not said it.
    at_the_end: Callable[[SoFar], Iterable[Cause]] = _nothing
