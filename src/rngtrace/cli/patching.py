"""The command line's side of `check --diff` and `--fix`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.evidence import Evidence
from rngtrace.diagnosis.ignores import Settings, faults_among
from rngtrace.errors import RngtraceError
from rngtrace.report import terminal
from rngtrace.report.printable import Report


def show_diff(report: Report, notes: bool) -> None:
    """Print nothing but the patch on standard output, so that it can go to a file or to `git apply`."""
    text = terminal.render_report(report, terminal.paint_for(sys.stderr), notes, with_edits=False)
    print(f"\n{text}\n", file=sys.stderr, flush=True)
    if not (patch := report.patch):
        return
    if sys.stdout.isatty() or any(each.cell is not None for each in patch.files):
        print(terminal.render_edits(patch, terminal.paint_for(sys.stdout)))
        return
    for file in patch.files:
        old_name, new_name, changes = file.diff.split("\n", 2)
        sys.stdout.buffer.write(os.fsencode(f"{old_name}\n{new_name}\n") + changes.encode(file.encoding))


def with_the_patch_applied(report: Report, evidence: Evidence, began: float) -> Report:
    """Apply it, and return the report on the program as it then stands."""
    from rngtrace.mending.patches import apply

    if not (report.patch and evidence.mending.after):
        return report
    try:
        apply(report.patch.files, began)
    except RngtraceError as obstacle:
        return replace(report, patch=replace(report.patch, obstacle=str(obstacle)))
    return replace(evidence.mending.after, patch=replace(report.patch, is_applied=True), written=report.written)


def may_have_one(evidence: Evidence, settings: Settings) -> bool:
    """The menders are loaded only here, since a clean check has no use for them."""
    from rngtrace.mending.program import UserCode
    from rngtrace.mending.proposals import proposals_for

    faults = faults_among(evidence.causes, settings)
    program = UserCode(evidence.traces[0], faults)
    return any(proposals_for(program, cause) for cause in faults)


def command_to_get_it(typed: Sequence[str]) -> str:
    """Return the check that was typed, with `--diff`, and without the folder that it has now filled."""
    end = typed.index("--") if "--" in typed else len(typed)
    options = typed[1:end]
    named = [at + step for at, word in enumerate(options) if word in ("-o", "--output") for step in (0, 1)]
    kept = [word for at, word in enumerate(options) if at not in named and not word.startswith(("-o", "--output="))]
    return shlex.join(["rngtrace", "check", "--diff", *kept, *typed[end:]])
