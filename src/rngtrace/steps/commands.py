"""Put a question to a program, with the user's files guarded, and make the report."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.diagnose import Diagnosis
from rngtrace.diagnosis.ignores import Settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Ending
from rngtrace.report.findings import Proof
from rngtrace.report.printable import Report
from rngtrace.report.stored import store_report
from rngtrace.running.keeping import Halted, Keeper, StartAgain
from rngtrace.running.runner import Runner, read_run

Question = Callable[[Runner], tuple[Diagnosis, Proof | None]]


def _answer(runner: Runner, question: Question) -> tuple[Diagnosis, Proof | None]:
    try:
        return question(runner)
    except StartAgain:
        runner.start_again()
        return _answer(runner, question)
    except Halted:  # all that is left to say is what the first run shows by itself
        diagnosis = diagnose.audit(read_run(os.path.join(runner.folder, "run-1"), Ending(0, stopped=True)))
        return replace(diagnosis, doubts=[], caveats=[]), None


def ask(runner: Runner, keeper: Keeper, question: Question, settings: Settings) -> Report:
    with keeper, runner.guarded_by(keeper):
        diagnosis, proof = _answer(runner, question)
    diagnosis.doubts += map(Doubt, (*keeper.reasons, *runner.errors))
    diagnosis.caveats += keeper.caveats
    report = replace(build_report(diagnosis, settings, proof), written=keeper.written)
    store_report(report, runner.folder)
    return report
