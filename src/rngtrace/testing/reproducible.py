"""`@pytest.mark.reproducible`: `check` for one test, with its own fixtures set up anew for each run."""

from __future__ import annotations

import shutil
import sys
from typing import Any

import pytest
from _pytest.runner import call_and_report, runtestprotocol

from rngtrace.errors import RngtraceError
from rngtrace.report.findings import Verdict
from rngtrace.report.terminal import render_report
from rngtrace.running.calls import CallRunner
from rngtrace.steps.commands import CHECK, ask
from rngtrace.testing.tracing import new_folder, replay_command, settings_for


class _HoldingBack:
    """A test's hooks, but for the reports that its subtests log by themselves: those of only one run are shown."""

    def __init__(self, hooks: Any, reports: list[pytest.TestReport]) -> None:
        self._hooks, self._reports = hooks, reports

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)


def _run_once(item: Any) -> list[pytest.TestReport]:
    subtests: list[pytest.TestReport] = []
    hooks_for = item.session.gethookproxy
    item.session.gethookproxy = lambda path: _HoldingBack(hooks_for(path), subtests)
    try:
        # With the parent as the next item, fixtures of wider scope stay up.
        setup, *rest = runtestprotocol(item, False, item.parent)
    finally:
        del item.session.gethookproxy
    return [setup, *subtests, *rest]


def _check(item: Any) -> list[pytest.TestReport]:
    runs: list[list[pytest.TestReport]] = []
    folder = new_folder(item)

    # pytest 9 counts each test's failed subtests.
    counts = item.config.stash.get(getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None), {})
    counted = {test for test in counts if counts[test]}

    def run() -> list[bool]:
        for test in set(counts) - counted:
            del counts[test]
        runs.append(_run_once(item))
        return [phase.passed for phase in runs[-1]]

    # With no keeper, since pytest and its fixtures count on the files that a test has left.
    report = ask(CHECK, CallRunner(folder, None, run), settings_for(item.config))
    if not runs:
        raise RngtraceError("; ".join(report.reasons))
    number, reports = next((run for run in enumerate(runs, 1) if any(r.failed for r in run[1])), (1, runs[0]))
    text = f"{render_report(report)}\n\nreplay it with: {replay_command(item, f'{folder}/run-{number}')}"
    if failed := next((phase for phase in reports if phase.failed), None):
        failed.sections.append(("rngtrace", text))
    elif len(reports) >= 3 and reports[-2].passed and report.verdict != Verdict.CLEAN:
        reports[-2].outcome, reports[-2].longrepr = "failed", text
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return reports


def run_twice(item: Any, nextitem: pytest.Item | None) -> None:
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    # Fixtures of wider scope are set up only once, so that must happen before either run.
    reports = [call_and_report(item, "setup", False), call_and_report(item, "teardown", False, nextitem=item.parent)]
    if all(report.passed for report in reports):
        if hasattr(item, "_initrequest"):
            item._initrequest()
        try:
            reports = _check(item)
        except RngtraceError as error:
            reports[0].outcome, reports[0].longrepr = "failed", f"rngtrace: {error}"
    rest = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")
    if rest.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, rest)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
