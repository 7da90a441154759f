"""When a check may say clean, and when its evidence must stand."""

import pytest
from builder import found, library, notes, twice
from scripted import Scripted, check, proof

from rngtrace.diagnosis.ignores import Settings
from rngtrace.errors import Interrupted
from rngtrace.report.findings import KeptFiles, Severity
from rngtrace.running.keeping import Halted, StartAgain


def test_a_result_that_differs_is_not_clean_beside_a_note():
    report = check(lambda main, world: main.inherit("state").draw(2) and world.runs)
    assert (report.verdict, found(report), len(notes(report))) == ("inconclusive", [], 1)


@pytest.mark.parametrize("broken", [None, 0, 1])
def test_only_whole_runs_show_that_numbers_were_thrown_away(broken):
    def program(main, run):
        main.seed(None, at=1).draw([library("vendor", "__init__"), 1])
        main.seed(0, at=1)
        main.probe(0, at=2)
        main.end(failed=run == broken or None)

    assert found(twice(program)) == ([] if broken is None else [("unseeded", 1)])


def test_the_free_runs_stand_if_the_pins_hide_the_fault():
    report = check(lambda main, world: world.inherited(2) and 0)
    assert (found(report), len(report.runs)) == ([("inherited-state", 2)], 3)


def warned(output):
    return lambda main, world: [main.seed(0, at=1).draw(2) for _ in range(2)] and output(world)


@pytest.mark.parametrize(
    ("settings", "if_equal", "if_not"),
    [
        (Settings(), "faulty", "faulty"),
        (Settings(fail_on=Severity.ERROR), "clean", "inconclusive"),
        (Settings(codes=["duplicate-stream"]), "clean", "inconclusive"),
    ],
)
def test_settings_let_a_warning_pass_but_no_result_that_differs(settings, if_equal, if_not):
    verdicts = [
        check(warned(output), settings=settings).verdict for output in (lambda world: 0, lambda world: world.runs)
    ]
    assert verdicts == [if_equal, if_not] and type(verdicts[0]) is str


def test_a_program_need_not_draw_so_long_as_neither_run_does():
    assert check(lambda main, world: 0).verdict == "clean"
    assert check(lambda main, world: setattr(world, "status", 1)).verdict == "inconclusive"
    assert check(lambda main, world: world.runs > 1 and main.seed(0, at=1).draw(2) and 0).reasons


def test_no_run_follows_ctrl_c():
    runner = Scripted(lambda main, world: (world.varying(1), world.read("set-order", 2)), interrupt_at=3)
    report = check(runner)
    assert (found(report), report.reasons, runner.runs) == ([("unseeded", 1)], ["the check was interrupted"], 3)
    assert not any("looking for" in line for line in runner.told)


def test_ctrl_c_in_the_first_run_leaves_nothing_to_report():
    with pytest.raises(Interrupted):
        check(lambda main, world: 0, interrupt_at=1)


def test_a_check_can_start_again():
    def program(main, world):
        if len(world.plans) == 2:
            raise StartAgain
        return main.seed(0, at=1).draw(2) and 0

    report = check(program)
    assert (report.verdict, report.runs) == ("clean", ["run-1", "run-2"])


@pytest.mark.parametrize(("seconds", "counts", "stopped"), [(11, False, [2]), (10, False, []), (11, True, [])])
def test_a_long_second_run_is_stopped_once_it_differs_in_more_than_a_count(seconds, counts, stopped):
    def program(main, world):
        main.seed(0, at=1).draw(2, times=world.runs if counts else 1)
        world.print(world.runs)

    runner = Scripted(program, seconds=seconds, max_runs=2)
    assert check(runner).result.differs and runner.stopped_early == stopped


def test_the_draws_that_such_a_run_lacks_need_no_second_caveat():
    def program(main, world):
        stream = main.seed(0, at=1)
        for _ in range(20):
            stream.draw(2)
            world.print(world.runs)

    caveats = check(Scripted(program, seconds=11, max_runs=2)).caveats
    assert "in run 2, the program was stopped once its result differed" in caveats
    assert not any("let pass" in each for each in caveats)


@pytest.mark.parametrize("ending", [{"stopped": True}, {"files": {"a": "1"}}])
def test_a_second_run_goes_to_its_end_if_that_is_where_the_results_are(ending):
    runner = Scripted(
        lambda main, world: (world.ending.update(ending), main.probe(world.runs, 1), world.print(0)), seconds=99
    )
    assert check(runner).result.differs and 2 not in runner.stopped_early


def test_a_second_run_that_agrees_is_not_stopped():
    runner = Scripted(lambda main, world: world.print(0), seconds=99)
    assert not check(runner).result.differs and runner.stopped_early == []


@pytest.mark.parametrize(("shows", "draws", "runs"), [(True, False, 4), (False, False, 2), (True, True, 5)])
def test_a_check_starts_again_if_only_a_download_may_explain_the_difference(shows, draws, runs):
    def program(main, world):
        main.seed(0, at=1).draw(2)
        return world.downloads() and shows, draws and world.varying(3)

    runner = Scripted(program, max_runs=5)
    assert check(runner).verdict == ("faulty" if draws else "clean") and len(runner.plans) == runs
    assert any("starting again" in line for line in runner.told) is (runs == 4)


def test_no_run_follows_one_that_cannot_be_undone():
    def program(main, world):
        if world.runs == 2:
            world.keeper.reasons.append("a file is lost")
        return main.seed(0, at=1).draw(2) and world.runs

    runner = Scripted(program)
    report = proof(runner)
    assert "a file is lost" in report.reasons and "a file is lost" in report.proof.unexplained and len(runner.told) == 2


def test_a_first_run_that_was_halted_is_reported_without_what_it_lacks(project):
    def program(main, world):
        world.keeper.reasons.append("no room")
        raise Halted

    runner = Scripted(program)
    runner.folder = str(project.folder)
    project.record("import random\nrandom.random()", "run-1")
    report = check(runner)
    assert (found(report), report.reasons, report.caveats) == ([("unseeded", 2)], ["no room"], [])


def test_what_became_of_the_files_reaches_the_report():
    runner = Scripted(lambda main, world: 0)
    runner.keeper.caveats, runner.keeper.written = ["someone wrote"], [KeptFiles("run-1", "files", 1, 0)]
    report = check(runner)
    assert (report.caveats, report.written) == (["someone wrote"], runner.keeper.written)


def test_a_proof_of_the_exit_status_alone_says_so():
    def program(main, world):
        world.ending["output"] = None
        main.seed(0, at=1).draw(2)

    assert proof(program).proof.compared == "the exit status"


def test_a_run_that_hangs_where_the_first_ended_is_stopped_and_reported():
    report = check(lambda main, world: world.runs == 2 and world.hang(), max_runs=2)
    assert report.verdict == "inconclusive" and report.reasons[0].startswith("in run 2, the program seemed to hang")
    assert report.result.differs


@pytest.mark.parametrize(("module", "verdict", "runs"), [("sklearn.tree", "faulty", 6), ("sklearn.svm", "clean", 2)])
def test_a_seed_that_breaks_ties_is_not_called_unused_after_two_runs(module, verdict, runs):
    def program(main, world):
        main.never_seeded().draw([library(module), 3], gives=1 << 30)
        return world.runs == 5 and not world.hold.streams

    report = check(program)
    assert (report.verdict, len(report.runs)) == (verdict, runs)
