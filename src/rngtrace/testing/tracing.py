"""`pytest --rngtrace`: a run for each test, from its fixtures' set-up to their teardown."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from rngtrace import folders
from rngtrace.api.block import trace
from rngtrace.api.functions import replay
from rngtrace.diagnosis.ignores import Settings, load_settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.diagnosis.stored_runs import audit
from rngtrace.errors import RngtraceError
from rngtrace.model import coverage
from rngtrace.model.reader import read_trace
from rngtrace.report.findings import Finding, Severity
from rngtrace.report.terminal import render_finding
from rngtrace.report.text import safe
from rngtrace.rules import unseeded
from rngtrace.words import plural


def settings_for(config: pytest.Config) -> Settings:
    try:
        return load_settings(config.rootpath)
    except RngtraceError as error:
        raise pytest.UsageError(f"rngtrace: {error}") from None


def new_folder(item: pytest.Item) -> str:
    parent = item.config.invocation_params.dir / folders.DEFAULT_FOLDER
    return folders.new_run_in(parent, re.sub(r"\W", "_", item.name, flags=re.ASCII)[:60])


def replay_command(item: pytest.Item, folder: str) -> str:
    here = os.path.join(item.config.invocation_params.dir, "")
    test = os.path.relpath(item.path, here) + "".join(item.nodeid.partition("::")[1:])
    return shlex.join(["pytest", f"--rngtrace-replay={folder.removeprefix(here)}", test])


class Tracing:
    def __init__(self, config: pytest.Config) -> None:
        self._strict = config.getoption("rngtrace_strict")
        self._settings = settings_for(config)
        self._replay: replay | None = None
        if recording := config.getoption("rngtrace_replay"):
            try:
                self._replay = replay(recording)
            except RngtraceError as error:
                raise pytest.UsageError(f"rngtrace: {error}") from None
        self._open = ExitStack()
        self._folder: str | None = None
        self._failed = False
        self._lines: list[str] = []
        self._results: list[tuple[str, dict[str, Any]]] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._folder, self._failed, self._lines = None, False, []
        try:
            if self._replay:
                self._replay._say = lambda line: self._lines.append(safe(line))
                self._open.enter_context(self._replay)
            elif item.get_closest_marker("reproducible") is None:
                block = trace(new_folder(item))
                block._context.seed_label = item.nodeid  # with --rngtrace-seed, each test has numbers of its own
                self._folder = self._open.enter_context(block).path
        except RngtraceError as error:
            self._lines.append(f"not traced: {safe(str(error))}")
        return (yield)

    def _audit(self) -> tuple[list[Finding], int]:
        """The errors and warnings so far, and how many more are ignored."""
        try:
            recorded = read_trace(self._folder or "")
            report = build_report(audit(recorded), self._settings)
        except RngtraceError as error:
            self._lines.append(f"not checked: {safe(str(error))}")
            return [], 0
        doubts = (doubt for doubt in coverage.blind_spots(recorded) if doubt.ground is not coverage.Ground.NO_DRAW)
        blind = [f"not checked: {safe(doubt.text)}" for doubt in doubts]
        self._lines += [line for line in blind if line not in self._lines]
        return [finding for finding in report.findings if finding.severity != Severity.NOTE], len(report.ignored)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self._strict and self._folder and report.when == "call" and report.passed:
            if refused := [finding for finding in self._audit()[0] if finding.code == unseeded.CODE]:
                report.outcome, report.longrepr = "failed", "\n\n".join(render_finding(f, {}) for f in refused)
        self._failed = self._failed or report.failed
        if report.when == "teardown":
            self._open.close()
            findings, ignored = self._audit() if self._folder else ([], 0)
            if self._folder and self._failed:
                self._lines.append(f"replay it with: {replay_command(item, self._folder)}")
            elif self._folder and not findings:
                shutil.rmtree(self._folder, ignore_errors=True)
            # Plain data on the report, which is how it gets from an xdist worker to the summary.
            rendered = [render_finding(finding, {}) for finding in findings]
            report.rngtrace = {"findings": rendered, "ignored": ignored, "lines": self._lines}
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "rngtrace", None):
            self._results.append((report.nodeid, result))

    def pytest_sessionfinish(self) -> None:
        self._open.close()  # after Ctrl-C

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("rngtrace")
        first_shown: dict[str, str] = {}
        for test, result in self._results:
            if result["findings"] or result["lines"]:
                terminalreporter.line(safe(test), bold=True)
                for finding in result["findings"]:
                    title, _, rest = finding.partition("\n")
                    earlier = first_shown.setdefault(rest, test)
                    terminalreporter.line(finding if earlier == test else f"{title}\n  as in {safe(earlier)}")
                for line in result["lines"]:
                    terminalreporter.line(line)
                terminalreporter.line("")
        if not self._replay:
            faulty = sum(bool(result["findings"]) for _, result in self._results)
            ignored = sum(result["ignored"] for _, result in self._results)
            ending = f" ({ignored} ignored)" if ignored else ""
            terminalreporter.line(f"{plural(len(self._results), 'test')} traced, {faulty} with findings{ending}")
