"""A check's own report, kept in its folder: what its experiments showed can't be read from the runs again."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rngtrace.errors import RngtraceError
from rngtrace.format.frames import Location
from rngtrace.report.findings import (
    VALUE_LABELS,
    Detail,
    Finding,
    KeptFiles,
    NoisyLines,
    Proof,
    Result,
    SeedRow,
    SourceLine,
)
from rngtrace.report.printable import Report

REPORT_FILE = "report.json"


def _from(folder: str, run: str) -> str:
    """A run in the folder goes by its name, so that the folder can be moved."""
    path = Path(run).absolute()
    return path.name if path.parent == Path(folder) else str(path)


def store_report(report: Report, folder: str) -> None:
    path = Path(folder, REPORT_FILE)
    stored = {**asdict(report), "runs": [_from(folder, run) for run in report.runs]}
    for finding in (*stored["findings"], *stored["ignored"]):
        finding["details"] = [detail for detail in finding["details"] if detail.label not in VALUE_LABELS]
    try:
        path.write_text(json.dumps(stored))
    except OSError:
        pass  # on a full disk the report is still printed, and says what was lost


def _location(stored: list[Any] | None) -> Location | None:
    return Location(*stored) if stored else None


def _finding(stored: dict[str, Any]) -> Finding:
    places: dict[str, Any] = {name: _location(stored[name]) for name in ("site", "origin")}
    places["source"] = SourceLine(*stored["source"]) if stored.get("source") else None
    details = [Detail(label, _location(location), text) for label, location, text in stored["details"]]
    return Finding(**{**stored, **places, "stack": [Location(*each) for each in stored["stack"]], "details": details})


def load_report(folder: Path) -> Report:
    path = folder / REPORT_FILE
    try:
        stored = json.loads(path.read_bytes())
        stored.update({name: list(map(_finding, stored[name])) for name in ("findings", "ignored")})
        stored["runs"] = [str(folder / name) for name in stored["runs"]]
        if result := stored["result"]:
            stored["result"] = Result(**{**result, "noise": [NoisyLines(**each) for each in result["noise"]]})
        stored["proof"] = stored["proof"] and Proof(**stored["proof"])
        if rows := stored.get("seeds"):
            stored["seeds"] = [SeedRow(name, _location(location), *rest) for name, location, *rest in rows]
        kept = (KeptFiles(*each) for each in stored.get("written", ()))
        stored["written"] = [each._replace(folder=str(folder / each.run / Path(each.folder).name)) for each in kept]
        report = Report(**stored)
        str(report)  # what can't be printed is refused here, with its file's name
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise RngtraceError(f"cannot read {path} ({error}); name the runs in that folder instead") from None
    return report
