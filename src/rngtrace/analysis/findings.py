"""Findings and reports: plain data that every view renders."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

CODES = (
    "unseeded",
    "unstable-seed",
    "draw-count",
    "draw-order",
    "draw-input",
    "duplicate-stream",
    "repeated-seed",
    "inherited-state",
    "result-differs",
)
SEVERITIES = ("error", "warning", "note")
EXIT_STATUS = {"clean": 0, "faulty": 1, "inconclusive": 3}


class Location(NamedTuple):
    file: str
    line: int
    function: str


class Detail(NamedTuple):
    """One line of context, such as where the stream was made."""

    label: str
    location: Location | None
    text: str = ""


@dataclass(eq=False)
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
    _streams: list[Any] = field(default_factory=list, repr=False)  # those that a pin would hold still
    _modules: tuple[str, ...] = field(default=(), repr=False)
    _quiet: bool = field(default=False, repr=False)  # a note that is shown only on request

    def to_dict(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "help": self.help,
            "site": _place(self.site),
            "origin": _place(self.origin),
            "stack": [_place(location) for location in self.stack],
            "process": self.process,
            "processes": self.processes or [self.process],
            "scope": self.scope,
            "details": [{"label": d.label, "location": _place(d.location), "text": d.text} for d in self.details],
            "consequences": self.consequences,
            "changes_result": self.changes_result,
        }


def _place(location: Location | None) -> dict[str, Any] | None:
    return location and location._asdict()


@dataclass
class Proof:
    complete: bool
    runs: int
    rows: list[tuple[str, str]]  # what was pinned, and what came of it
    unexplained: list[str]
    compared: str
    causes: int = 0


@dataclass(eq=False)
class Report:
    """What `audit`, `diff` and `check` return. It prints as the command does."""

    findings: list[Finding] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)  # why no finding would not mean clean
    caveats: list[str] = field(default_factory=list)  # what a clean verdict does not cover
    runs: list[str] = field(default_factory=list)
    streams: int = 0
    draws: int = 0
    processes: int = 0
    ignored: list[Finding] = field(default_factory=list)
    proof: Proof | None = None
    _fail_on: str = field(default="warning", repr=False)
    _counted: bool = field(default=True, repr=False)  # false at level `seeds`
    _sources: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def verdict(self) -> str:
        if self._failures:
            return "faulty"
        return "inconclusive" if self.reasons else "clean"

    @property
    def _failures(self) -> list[Finding]:
        failing = SEVERITIES[: SEVERITIES.index(self._fail_on) + 1]
        return [finding for finding in self.findings if finding.severity in failing]

    def to_dict(self) -> dict[str, Any]:
        report = {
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
        if proof := self.proof:
            report["proof"] = {
                "complete": proof.complete,
                "runs": proof.runs,
                "table": [{"pinned": pinned, "result": result} for pinned, result in proof.rows],
                "unexplained": proof.unexplained,
            }
        return report

    def __str__(self) -> str:
        from rngtrace.views.terminal import render_report

        return render_report(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from rngtrace.views.notebook import report_html

        return report_html(self)


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def natural_order(name: str | None) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdigit() else (0, part) for part in re.findall(r"[0-9]{1,18}|[^0-9]+", name or "")]


def listing(names: Iterable[str], most: int = 4) -> str:
    unique = list(dict.fromkeys(names))
    if len(unique) > most:
        return f"{', '.join(unique[: most - 1])} and {len(unique) - most + 1} more"
    return " and ".join(filter(None, (", ".join(unique[:-1]), *unique[-1:])))
