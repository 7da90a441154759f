"""What was not seen is said."""

import pytest
from builder import Run, audit, diff, library, twice

from rngtrace.format import events
from rngtrace.model import coverage


def faulting(main):
    main.emit(events.FaultEvent(reason="disk full"))
    main.kill()


def killed_worker(main):
    worker = main.start("worker")
    worker.seed(1, at=1).draw(2)
    worker.kill()


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        (lambda main: main.run.exits(0), []),
        (lambda main: (main.run.exits(4), main.end(failed=True)), ["the program exited with status 4"]),
        (lambda main: main.run.exits(-9), ["the program was killed by SIGKILL"]),
        (lambda main: (main.run.exits(-15, stopped=True), main.kill()), []),
        (lambda main: main.end(failed=True), ["main failed before its end"]),
        (lambda main: main.kill(), ["main was cut off, or is still running"]),
        (lambda main: main.start("worker").end(failed=True), []),
        (
            lambda main: main.start("worker").kill(),
            ["the last draws of worker are missing: copy the .tail files with the run"],
        ),
        (
            lambda main: main.run.exits(left=["python (pid 7)"]),
            ["python (pid 7) outlived the program; have the program wait for what it starts"],
        ),
        (faulting, ["tracing stopped early in main: disk full"]),
        (killed_worker, ["the last draws of worker are missing: copy the .tail files with the run"]),
        (lambda main: main.emit(events.BlindEvent(name="torch", reason="moved")), ["torch could not be traced: moved"]),
        (lambda main: main.launch(None), []),
        (
            lambda main: main.launch("worker"),
            ["worker left no trace: its file is missing or empty, or it had not started yet"],
        ),
        (
            lambda main: main.emit(
                events.LaunchEvent(id=main.launch("worker"), how="", stack=main.stack(1), void=True)
            ),
            [],
        ),
        (lambda main: main.launch("tool", foreign=True), ["tool ran untraced, in a Python that did not load rngtrace"]),
        (
            lambda main: main.launch("Runner[1]", how="actor"),
            ["Runner[1] ran untraced: Ray was started before tracing, or on another machine"],
        ),
        (lambda main: (main.launch("Runner[1]", how="actor"), main.start("Runner[2]", how="actor", role="actor")), []),
    ],
)
def test_reasons(change, reasons):
    run = Run()
    run.main.seed(0, at=1).draw(2)
    change(run.main)
    report = audit(run)
    assert (report.reasons, report.verdict) == (reasons, "inconclusive" if reasons else "clean")


@pytest.mark.parametrize(
    ("change", "caveat"),
    [
        (killed_worker, "worker was cut off at work"),
        (lambda main: (killed_worker(main), main.run.exits(stopped=True)), "the program was stopped at the time limit"),
        (lambda main: main.emit(events.UnseenEvent(name="jax")), "not traced: jax"),
        (lambda main: main.probe(0, at=1, unread=["timer"]), "probed but not read"),
        (lambda main: (main.start("idle").kill(), main.seed(0, at=1).draw(2), main.kill()), None),
    ],
)
def test_caveats(change, caveat):
    run = Run()
    change(run.main)
    assert [text[: len(caveat or "")] for text in audit(run).caveats] == ([caveat] if caveat else [])


def test_a_doubt_names_its_run_unless_both_have_it():
    assert twice(lambda main, run: main.run.exits(run)).reasons[:2] == [
        "no draw was seen",
        "in run 2, the program exited with status 1",
    ]


def test_damage_and_the_level():
    trace = Run(level="seeds").trace()
    assert coverage.caveats(trace) == ["level `seeds` does not check the count, order or arguments of draws"]
    trace.damage.append("main.jsonl:3: not JSON")
    assert str(coverage.doubts(trace)[-1]) == "the trace is damaged at main.jsonl:3: not JSON"
    trace.damage.append("main.jsonl:4: not JSON")
    assert str(coverage.doubts(trace)[-1]).endswith("and 1 more line")


def test_a_foreign_python_that_joined_and_a_worker_that_ended():
    run = Run()
    worker = run.main.start("tool", how="subprocess")
    run.main.events[-1].foreign = True
    worker.seed(0, at=1).draw(2)
    report = audit(run)
    assert (report.reasons, report.caveats) == ([], [])


def test_a_run_in_which_nothing_was_traced():
    empty, other = Run().exits(), Run()
    empty.processes.clear()
    other.main.seed(0, at=1).draw(2)
    report = diff(other, empty)
    assert report.findings == [] and report.reasons[0].startswith("in run 2, nothing was traced")


@pytest.mark.parametrize(
    ("how", "at", "idle", "doubted"),
    [
        ("subprocess", [library("subprocess"), 1], False, True),
        ("subprocess", [library("subprocess"), 1], True, False),
        ("subprocess", [library("subprocess"), library("vendor"), 1], False, False),
        ("multiprocessing", 1, False, False),
    ],
)
def test_a_program_that_the_user_started_and_that_has_not_ended(how, at, idle, doubted):
    run = Run()
    run.main.start("child", at, how).kill()
    trace = run.trace()
    trace.by_name["child"].has_tail, trace.by_name["child"].idle = True, idle
    assert any("still running" in doubt.text for doubt in coverage.doubts(trace)) is doubted
