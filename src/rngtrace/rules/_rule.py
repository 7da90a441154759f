"""What a rule is, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any, ClassVar, NamedTuple

from rngtrace.format.frames import Location
from rngtrace.libraries.known import REMEDIES, lookup
from rngtrace.model.blame import Place, inside_the_call
from rngtrace.model.sources import Inlet
from rngtrace.model.trace import Process, Stream, Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.excuses import Excuse
from rngtrace.streams.known import Varies
from rngtrace.streams.runs import RunPair


class Wording(NamedTuple):
    message: str
    help: str
    label: str = ""  # stands under the quoted line
    details: Sequence[Detail] = ()


@dataclass(eq=False, kw_only=True)
class Cause:
    """A rule's working result. A subclass adds its evidence, and words it only when the report is made."""

    code: ClassVar[str]
    makes_runs_differ: ClassVar[bool] = True  # false for a fault that is the same in every run
    may_not_recur: ClassVar[bool] = False  # so a later run that lacks it does not acquit
    takes_a_source: ClassVar[bool] = False  # it is a symptom, and experiments look for what is behind it

    severity: Severity = Severity.ERROR
    place: Place = field(default_factory=Place)
    processes: Sequence[Process] = ()
    scope: Sequence[str] = ()
    varies: Varies | None = None
    streams: Sequence[Stream] = ()  # those that it makes vary
    made_at: Location | None = None  # a further line at which an ignore comment counts
    acquittal: Excuse[Any] | None = None  # evidence that its numbers were thrown away; equal results must confirm it
    thrown_away: bool = False  # they have
    on_request: bool = False  # a note that is shown only with --notes
    rank: int = 0  # among the causes of rules that share a rank
    echoes: int = 0
    changes_result: bool | None = None
    inlets: Sequence[Inlet] = ()  # where the variation comes in; nearly always one line at most
    was_searched: bool = False  # experiments have tested the usual sources
    first_run_only: bool = False  # the later runs agreed with each other

    def wording(self) -> Wording:
        raise NotImplementedError

    @property
    def remedy(self) -> str | None:
        """What the profile of the library in which it lies says to do."""
        frames = inside_the_call(self.place.stack)
        for remedy in (remedy for remedy in REMEDIES if self.code in remedy.codes):
            table = dict.fromkeys(remedy.within, remedy.help)
            if any(lookup(table, *frame.qualified_function) for frame in frames):
                return remedy.help
        return None

    @property
    def is_note_by_itself(self) -> bool:
        """An acquittal does not change which cause it is."""
        return self.severity is Severity.NOTE and not self.thrown_away

    def acquit(self) -> None:
        self.thrown_away, self.severity = True, Severity.NOTE

    def add_echoes(self, count: int) -> None:
        self.echoes += count

    def identity(self) -> Hashable:
        """The same for one cause as two runs show it, even from two folders."""
        frame = self.place.frame
        line = frame and (frame.file.rpartition("/")[2], frame.line, frame.function)
        return self.code, line, self.is_note_by_itself

    def is_superseded(self, causes: Sequence[Cause]) -> bool:
        """Whether another of the report's causes says all that this one does."""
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

    # What is only worth saying if the rest has not said it.
    at_the_end: Callable[[SoFar], Iterable[Cause]] = _nothing
