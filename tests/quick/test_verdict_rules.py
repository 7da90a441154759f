"""When a check may say clean, and when its evidence must stand."""

import pytest
from builder import found, library, notes, twice
from scripted import Scripted, ask, check

from rngtrace.diagnosis.ignores import Settings
from rngtrace.errors import Interrupted
from rngtrace.report.findings import Severity
from rngtrace.running.keeping import StartAgain
from rngtrace.steps import commands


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


def test_a_test_need_not_draw_so_long_as_neither_run_does():
    assert check(lambda main, world: 0).verdict == "inconclusive"
    assert ask(commands.CHECK_A_TEST, lambda main, world: 0).verdict == "clean"
    assert ask(commands.CHECK_A_TEST, lambda main, world: setattr(world, "status", 1)).verdict == "inconclusive"
    assert ask(commands.CHECK_A_TEST, lambda main, world: world.runs > 1 and main.seed(0, at=1).draw(2) and 0).reasons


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


def test_a_generator_that_is_made_lazily_is_blamed_where_its_owner_was_built():
    def program(main, world):
        for number, line in enumerate((7, 8)):
            at = (
                [library("vendor", "__init__"), line]
                if world.hold.tracer.get("owners") == ["Noise"]
                else [library("vendor"), 1]
            )
            main.seed(None, at, lazy="Noise", key=f"lazy#{number}", blame=len(at) - 1).draw(2)
        return 0

    report = check(program)
    assert (found(report), len(report.runs)) == ([("unseeded", 7), ("unseeded", 8)], 4)
    assert found(check(program, max_runs=3)) == [("unseeded", 1)]
