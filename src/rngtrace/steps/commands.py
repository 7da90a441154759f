"""The commands that run a program. The command line, the Python functions and the pytest marker all use these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from rngtrace.diagnosis.evidence import Evidence, Question
from rngtrace.diagnosis.ignores import Settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.diagnosis.stored_runs import audit
from rngtrace.errors import RngtraceError
from rngtrace.model.coverage import Ground
from rngtrace.model.trace import Ending, Trace
from rngtrace.report.printable import Report
from rngtrace.report.stored import store_report
from rngtrace.running.holds import Hold
from rngtrace.running.keeping import Halted, StartAgain
from rngtrace.running.runner import Runner, read_run
from rngtrace.steps._step import Program, Progress, take_steps


class Command(NamedTuple):
    steps: Sequence[str]  # the names of files in this folder
    start: Progress = Progress()


# A program need not draw at all, so long as neither run does.
_WHETHER_IT_REPEATS = Progress(
    question=Question(excuses=lambda doubt: doubt.ground is Ground.NO_DRAW and not doubt.run)
)
CHECK = Command(
    ["record", "repeat", "break_ties", "pin", "find_owners", "find_sources", "try_ranks"], _WHETHER_IT_REPEATS
)
CHECK_AND_PROVE = Command([*CHECK.steps, "prove"], _WHETHER_IT_REPEATS)


def with_a_patch(check: Command, settings: Settings) -> Command:
    return Command([*check.steps, "mend"], replace(check.start, mends_with=settings))


def check_seeds(programs: Sequence[Program]) -> Command:
    if len(programs) < 2 or len({program.name for program in programs}) < len(programs):
        raise RngtraceError("give at least two seeds or runs, each of them once")
    question = Question(on_purpose=True, all_clear="the seed reaches every stream that matters")
    return Command(["run_each", "compare_seeds"], Progress(question=question, programs=programs))


def _compare_closely(programs: Sequence[Program]) -> Command:
    all_clear = "nothing differs by more than rounding"
    question = Question(
        names=("A", "B"), on_purpose=True, all_clear=all_clear, excuses=lambda doubt: doubt.ground is Ground.NO_DRAW
    )
    start = Progress(question=question, programs=programs, hold=Hold(tracer={"whole_chains": True, "sketches": True}))
    return Command(["run_each", "judge_training", "judge_numbers"], start)


def compare(first: Any, second: Any, close: bool = False) -> Command:
    programs = [Program("A", first), Program("B", second)]
    if close:
        return _compare_closely(programs)
    question = Question(
        ("A", "B"),
        on_purpose=True,
        all_clear="both commands use the same random numbers",
        unexplained="the draws that both make are the same, so the difference lies in the code or the settings",
    )
    start = Progress(question=question, programs=programs, hold=Hold(tracer={"whole_chains": True}))
    steps = ["run_each", "sift_commands", "compare_commands", "rule_out_chance", "try_settings", "find_first_value"]
    return Command(steps, start)


def check_resume(whole: Any, *legs: Any) -> Command:
    question = Question(
        ("whole", "resumed"),
        on_purpose=True,
        all_clear="every stream was where the whole run had it",
        steps_line_up=False,
        # Each leg but the last may end as a crashed job does.
        excuses=lambda doubt: 2 <= (doubt.run or 0) <= len(legs) and doubt.is_about_the_end,
    )
    programs = [Program("the whole run", whole)]
    for number, (leg, following) in enumerate(zip_longest(legs, legs[1:]), 1):
        name = {1: "the first leg", 2: "the second leg"}.get(number, f"leg {number}")
        leaves_files = following is not None and not isinstance(following, Trace)
        programs.append(Program(name, leg, leaves_files, is_a_leg=True))
    start = Progress(question=question, programs=programs, hold=Hold(tracer={"whole_chains": True, "states": True}))
    return Command(["run_each", "sift_resumed", "compare_resumed", "rule_out_chance", "name_losses"], start)


def gather_evidence(command: Command, runner: Runner) -> Evidence:
    """Take the command's steps in turn, with the user's files guarded."""
    evidence: Evidence | None = None
    with runner.guarding():
        while evidence is None:
            try:
                evidence = take_steps(command.steps, command.start, runner)
            except StartAgain:
                runner.start_again()
            except Halted:  # all that is left to say is what the first run shows by itself
                evidence = replace(audit(read_run(runner.folder_of(1), Ending(0, stopped=True))), was_abandoned=True)
    if keeper := runner.keeper:
        evidence = replace(evidence.with_caveats(*keeper.caveats), written=keeper.written)
    return replace(evidence.with_doubts(*runner.doubts), run_folders=runner.run_folders)


def ask(command: Command, runner: Runner, settings: Settings) -> Report:
    """Run a command, and return its report, which is also stored with the runs."""
    report = build_report(gather_evidence(command, runner), settings)
    store_report(report, runner.folder)
    return report
