"""A check's own report, kept in its folder: what its experiments showed can't be read from the runs again."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rngtrace.errors import RngtraceError
from rngtrace.format.decoding import decode_as
from rngtrace.report.findings import DetailKind, ReportData, Severity, Verdict
from rngtrace.report.printable import Report

REPORT_FILE = "report.json"


def _from(folder: str, run: str) -> str:
    """Return the name of a run that is in the folder, so that the folder can be moved."""
    path = Path(run).absolute()
    return path.name if path.parent == Path(folder) else str(path)


def store_report(report: Report, folder: str) -> None:
    path = Path(folder, REPORT_FILE)
    stored = {**asdict(report), "runs": [_from(folder, run) for run in report.runs]}
    for finding in (*stored["findings"], *stored["ignored"]):
        finding["message"] = finding.pop("_message_to_store") or finding["message"]
        finding["details"] = [detail for detail in finding["details"] if detail.kind is not DetailKind.PRIVATE]
    try:
        path.write_text(json.dumps(stored))
    except OSError:
        pass  # on a full disk the report is still printed, and says what was lost


def _with_a_verdict(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the verdict to a report from a release that did not store it."""
    if "_verdict" in stored:
        return stored
    fails = any(Severity(each["severity"]).rank <= Severity(stored["_fail_on"]).rank for each in stored["findings"])
    return {
        **stored,
        "_verdict": Verdict.FAULTY if fails else Verdict.INCONCLUSIVE if stored["reasons"] else Verdict.CLEAN,
    }


def load_report(folder: Path) -> Report:
    path = folder / REPORT_FILE
    try:
        report = Report(**vars(decode_as(ReportData, _with_a_verdict(json.loads(path.read_bytes())))))
        str(report)  # what can't be printed is refused here, with its file's name
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise RngtraceError(f"cannot read {path} ({error}); name the runs in that folder instead") from None
    written = [each._replace(folder=str(folder / each.run / Path(each.folder).name)) for each in report.written]
    return replace(report, runs=[str(folder / name) for name in report.runs], written=written)
