"""Findings and reports: plain data that every renderer reads, and that rngtrace never changes once it is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from rngtrace.format.frames import Location
from rngtrace.format.record import Word


class Severity(Word):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """The gravest has the lowest."""
        return list(Severity).index(self)


class Verdict(Word):
    CLEAN = "clean"
    FAULTY = "faulty"
    INCONCLUSIVE = "inconclusive"


class DetailKind(Word):
    PLAIN = "plain"
    QUOTED = "quoted"  # its line of code is shown
    PRIVATE = "private"  # it shows the user's data, and so is never stored


class Detail(NamedTuple):
    """One line of context, such as where the stream was made."""

    label: str
    location: Location | None
    text: str = ""
    kind: DetailKind = DetailKind.PLAIN


class SourceLine(NamedTuple):
    """The line at which the variation comes in. Only the kind is known if no line was found."""

    kind: str
    file: str | None
    line: int | None
    function: str | None


@dataclass(eq=False, frozen=True)
class Finding:
    """One cause. `origin` is the line to change; `site` is the nearest line of the user's own code."""

    code: str
    severity: str
    message: str
    help: str
    site: Location | None = None
    origin: Location | None = None
    stack: list[Location] = field(default_factory=list, repr=False)
    process: str = "main"
    processes: list[str] = field(default_factory=list, repr=False)
    scope: list[str] = field(default_factory=list, repr=False)
    label: str = field(default="", repr=False)
    details: list[Detail] = field(default_factory=list, repr=False)
    consequences: int = field(default=0, repr=False)
    changes_result: bool | None = field(default=None, repr=False)
    _on_request: bool = field(default=False, repr=False)  # a note that is shown only with --notes
    source: SourceLine | None = field(default=None, repr=False)
    why_no_patch: str | None = field(default=None, repr=False)  # if one was asked for
    _message_to_store: str | None = field(default=None, repr=False)  # if the message shows the user's data

    def to_dict(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "help": self.help,
            "site": _place(self.site),
            "origin": _place(self.origin),
            "source": self.source._asdict() if self.source else None,
            "stack": [_place(location) for location in self.stack],
            "process": self.process,
            "processes": self.processes or [self.process],
            "scope": self.scope,
            "details": [{"label": d.label, "location": _place(d.location), "text": d.text} for d in self.details],
            "consequences": self.consequences,
            "changes_result": self.changes_result,
            **({"why_no_patch": self.why_no_patch} if self.why_no_patch else {}),
        }


def _place(location: Location | None) -> dict[str, Any] | None:
    return location._asdict() if location else None


@dataclass(frozen=True)
class Proof:
    complete: bool
    runs: int
    rows: Sequence[Sequence[str]]  # what was pinned, and what came of it
    unexplained: list[str]
    compared: str
    causes: int = 0
    differed: bool = True  # whether the result differed in any of its runs


class Hunk(NamedTuple):
    """Whole lines that take the place of others."""

    line: int
    removed: int
    text: str


@dataclass(frozen=True)
class PatchedFile:
    file: str  # or a notebook's cell
    diff: str
    hunks: list[Hunk] = field(default_factory=list)
    encoding: str = "utf-8"
    digest: str = ""  # of the file before
    cell: str | None = None  # the new text of a cell


@dataclass(frozen=True)
class Patch:
    """Edits that a check of the patched program has proved."""

    files: list[PatchedFile]
    mends: list[Finding]
    verdict: str  # of that check
    runs: list[str]
    is_applied: bool = False
    obstacle: str | None = None  # why it could not be

    @property
    def diff(self) -> str:
        return "".join(each.diff for each in self.files)

    def to_dict(self) -> dict[str, Any]:
        return {
            "diff": self.diff,
            "files": [each.file for each in self.files],
            "cells": {each.file: each.cell for each in self.files if each.cell is not None},
            "mends": [finding.to_dict() for finding in self.mends],
            "verdict": self.verdict,
            "runs": self.runs,
            "applied": self.is_applied,
            "obstacle": self.obstacle,
        }


@dataclass(frozen=True)
class NoisyLines:
    """Lines of one result that differed only in one kind of noise."""

    kind: str
    count: int
    lines: list[int]  # the numbers of the first few
    example: list[str]  # the first, as each run printed it
    within: str = "the output"  # or standard error, or a file's name


class StepSize(NamedTuple):
    """How far apart two runs are at one step, as a share of the arrays' size."""

    step: int
    outputs: float | None
    gradients: float | None
    weights: float | None


class ModuleSize(NamedTuple):
    name: str
    quantity: str
    error: float


@dataclass(frozen=True)
class Size:
    """How large the difference between two results is."""

    rows: list[str]  # in words
    first: float | None = None  # where it starts, as a share of the value's size
    starts_as_rounding: bool | None = None
    by_step: list[StepSize] = field(default_factory=list)
    by_module: list[ModuleSize] = field(default_factory=list)
    module_step: int | None = None  # the one that `by_module` is about
    rounding: float | None = None  # what one layer's comes to


@dataclass(frozen=True)
class Result:
    """Whether two runs, neither of them pinned, gave the same result."""

    differs: bool
    compared: list[str]
    first_difference: str | None
    values_at: str | None  # the first difference whose values are known
    values: list[str]
    noise: list[NoisyLines]
    is_complete: bool = True  # all of it could be compared
    size: Size | None = None
    only_by_rounding: bool = False  # so `differs` is false
    surroundings: list[str] = field(default_factory=list)  # the versions and settings that differ


class Reach(Word):
    """What a run's seed does to a stream."""

    FOLLOWS = "follows the seed"
    CONSTANT = "constant"
    ENTROPY = "from entropy"
    VARIES = "differs by itself"
    SHARED = "shared with another seed"


class SeedRow(NamedTuple):
    """The streams of one name that one line seeds, and whether the run's seed reaches them."""

    stream: str
    location: Location | None
    status: Reach
    streams: int = 1
    draws: int | None = None


class KeptFiles(NamedTuple):
    """Where the files are that a run wrote. Of a later run, only those that differ from the first's are kept."""

    run: str
    folder: str
    files: int
    missing: int  # for want of room or permission


@dataclass(eq=False, frozen=True)
class ReportData:
    findings: list[Finding] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)  # why no finding would not mean clean
    caveats: list[str] = field(default_factory=list)  # what a clean verdict does not cover
    runs: list[str] = field(default_factory=list)
    streams: int = 0
    draws: int = 0
    processes: int = 0
    ignored: list[Finding] = field(default_factory=list)
    proof: Proof | None = None
    patch: Patch | None = None
    result: Result | None = None
    seeds: list[SeedRow] | None = None
    written: list[KeptFiles] = field(default_factory=list)
    _names: Sequence[str] = field(default=("run 1", "run 2"), repr=False)  # of the two runs that `result` is about
    _all_clear: str | None = field(default=None, repr=False)
    _on_purpose: bool = field(default=False, repr=False)  # its runs were meant to differ
    _verdict: Verdict = field(default=Verdict.INCONCLUSIVE, repr=False)
    _counted: bool = field(default=True, repr=False)  # false at level `seeds`
    _script: str | None = field(default=None, repr=False)
    _file_digests: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def verdict(self) -> str:
        return self._verdict.value

    def to_dict(self) -> dict[str, Any]:
        report: dict[str, Any] = {
            "verdict": self.verdict,
            "findings": [finding.to_dict() for finding in self.findings],
            "ignored": [finding.to_dict() for finding in self.ignored],
            "reasons": self.reasons,
            "caveats": self.caveats,
            "runs": self.runs,
            "streams": self.streams,
            "draws": self.draws if self._counted else None,
            "processes": self.processes,
        }
        if self.written:
            report["written"] = [kept._asdict() for kept in self.written]
        if self.patch:
            report["patch"] = self.patch.to_dict()
        if self.result:
            report["result"] = asdict(self.result)
            if size := self.result.size:
                for name in ("by_step", "by_module"):
                    report["result"]["size"][name] = [row._asdict() for row in getattr(size, name)]
        if self.seeds is not None:
            report["seeds"] = [
                {**row._asdict(), "location": _place(row.location), "status": row.status.value} for row in self.seeds
            ]
        if proof := self.proof:
            report["proof"] = {
                "complete": proof.complete,
                "runs": proof.runs,
                "table": [{"pinned": pinned, "result": result} for pinned, result in proof.rows],
                "unexplained": proof.unexplained,
            }
        return report
