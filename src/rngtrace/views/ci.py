"""Reports for code hosts: SARIF, and GitHub's workflow commands."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rngtrace.diagnosis.rulebook import RULES
from rngtrace.folders import working_folder
from rngtrace.format.frames import Location
from rngtrace.report.findings import Finding, Hunk, Patch, Verdict
from rngtrace.report.printable import Report
from rngtrace.report.terminal import summary
from rngtrace.report.text import place, safe, short_path
from rngtrace.usercode.notebooks import split_cell_file
from rngtrace.version import __version__
from rngtrace.words import plural

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def _in_repository(file: str) -> str:
    """Annotations are placed by their path from the repository's root."""
    here = Path(working_folder())
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return file.removeprefix(os.path.join(root, "")).replace(os.sep, "/")


def _on_disk(location: Location) -> tuple[str, int]:
    """A host knows nothing of a notebook's cells, so such a finding stands at its top."""
    file, cell = split_cell_file(location.file)
    return _in_repository(file), 1 if cell else max(location.line, 1)


def _is_in_a_file(location: Location) -> bool:
    return not location.file.startswith("<") and os.path.basename(location.file) not in ("-c", "-")


def _text(finding: Finding) -> str:
    lines = [finding.message]
    if finding.origin and (finding.origin != finding.site or split_cell_file(finding.origin.file)[1]):
        lines.append(f"line to change: {place(finding.origin)}")
    if (source := finding.source) and source.file and source[1:] not in (finding.origin, finding.site):
        lines.append(f"source: {source.kind} at {short_path(source.file)}:{source.line}")
    return "\n".join(safe(line) for line in (*lines, f"help: {finding.help}"))


def _escape(text: str, in_property: bool = False) -> str:
    text = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    return text.replace(":", "%3A").replace(",", "%2C") if in_property else text


def github(report: Report) -> str:
    lines = []
    if (result := report.result) and result.differs:
        values = "".join(f"\nrun {run}: {safe(text)}" for run, text in enumerate(result.values, 1))
        lines.append(
            f"::notice title=rngtrace::{_escape(safe(f'the result differs, first at {result.first_difference}') + values)}"
        )
    for finding in (finding for finding in report.findings if not finding._on_request):
        properties = f"title=rngtrace {finding.code}"
        if (site := finding.site) and _is_in_a_file(site):
            file, line = _on_disk(site)
            properties = f"file={_escape(safe(file), True)},line={line},{properties}"
        lines.append(f"::{finding.severity.replace('note', 'notice')} {properties}::{_escape(_text(finding))}")
    lines += [f"::warning title=rngtrace::{_escape(safe(reason))}" for reason in report.reasons]
    lines += [f"::notice title=rngtrace::{_escape(safe(caveat))}" for caveat in report.caveats]
    return "\n".join([*lines, f"{report.verdict}: {summary(report)}"])


def _message(text: str) -> dict[str, str]:
    """In SARIF, single braces stand for arguments."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _artifact(path: str) -> dict[str, str]:
    return {"uri": Path(path).as_uri() if os.path.isabs(path) else quote(path)}


def _locations(*choices: Location | None) -> list[dict[str, Any]]:
    """Return the first that is in a file, which the code of `python -c` is not."""
    places = [_on_disk(each) for each in choices if each and _is_in_a_file(each)][:1]
    return [
        {"physicalLocation": {"artifactLocation": _artifact(at), "region": {"startLine": line}}} for at, line in places
    ]


def _fix(patch: Patch) -> dict[str, Any]:
    def replacement(hunk: Hunk) -> dict[str, Any]:
        region = {"startLine": hunk.line, "startColumn": 1, "endLine": hunk.line + hunk.removed, "endColumn": 1}
        return {"deletedRegion": region, "insertedContent": {"text": hunk.text}}

    changes = [
        {"artifactLocation": _artifact(_in_repository(each.file)), "replacements": list(map(replacement, each.hunks))}
        for each in patch.files
    ]
    description = f"The patch for {plural(len(patch.mends), 'finding')}, which was proved as a whole. Apply it once."
    return {"description": _message(description), "artifactChanges": changes}


def _sarif_result(finding: Finding, report: Report) -> dict[str, Any]:
    files = filter(None, (report._script, *report._file_digests))
    locations = _locations(finding.site, *(Location(file, 1, "<module>") for file in files))
    result = {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(_text(finding)),
        "locations": locations,
    }
    patch = report.patch
    if patch and not patch.is_applied and all(each.hunks for each in patch.files):
        if any((each.code, each.origin) == (finding.code, finding.origin) for each in patch.mends):
            result["fixes"] = [_fix(patch)]
    return result


def sarif(report: Report) -> dict[str, Any]:
    """GitHub refuses a result with no location, and shows a suppressed one as open; so ignored findings are left out."""
    results = [_sarif_result(finding, report) for finding in report.findings if not finding._on_request]
    rules = [
        {
            "id": code,
            "shortDescription": _message(rule.explanation.meaning),
            "fullDescription": _message(f"{rule.explanation.meaning} {rule.explanation.reason}"),
            "help": _message(rule.explanation.reason),
        }
        for code, rule in RULES.items()
    ]
    notices = [("warning", reason) for reason in report.reasons] + [("note", caveat) for caveat in report.caveats]
    invocation = {
        "executionSuccessful": report._verdict is not Verdict.INCONCLUSIVE,
        "toolExecutionNotifications": [{"level": level, "message": _message(safe(text))} for level, text in notices],
    }
    driver = {"name": "rngtrace", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
