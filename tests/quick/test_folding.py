"""Which differences are causes, and which echoes."""

import pytest
from builder import found, twice, user

from rngtrace.format.events import Population
from rngtrace.format.frames import Reading


def echoes(report):
    return [finding.consequences for finding in report.findings]


def test_what_differs_after_the_first_cause_is_its_echo():
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run)
        main.seed(1, at=3).draw(4, times=5 + run)
        main.probe(run, at=5)

    report = twice(program)
    assert (found(report), echoes(report)) == ([("draw-input", 2)], [2])


def test_evidence_of_its_own_makes_a_later_difference_a_cause():
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run).draw(3, times=20)
        main.seed(1, at=3).draw(9, times=5 + run)
        main.seed(2, at=4).draw(5, digest=run, population=Population.of([1, 2][:: 1 - 2 * run], records=False))
        main.seed(3, at=6).draw(7, digest=run)

    report = twice(program)
    assert found(report) == [("draw-input", 2), ("draw-input", 5)]
    assert echoes(report) == [2, 0]


def test_one_line_in_several_workers_is_one_cause():
    def program(main, run):
        for index in range(3):
            main.start(f"worker-{index}").seed(index, at=1).draw(2, times=5 + run)

    (finding,) = twice(program).findings
    assert (finding.processes, finding.consequences) == (["worker-0", "worker-1", "worker-2"], 0)


def test_a_known_cause_takes_the_echoes_and_is_said_to_hide_others():
    def program(main, run):
        main.seed(None, at=1).draw(2)
        main.seed(0, at=3).draw(4, times=5 + run)

    report = twice(program)
    assert (found(report), echoes(report)) == ([("unseeded", 1)], [1])
    assert report.caveats == ["one `unseeded` cause was not held still, so other causes may hide behind it"]


def test_a_known_cause_takes_no_echo_from_one_before_it():
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run)
        main.seed(None, at=3).draw(4)
        main.probe(run, at=5)

    report = twice(program)
    assert dict(zip(found(report), echoes(report), strict=True)) == {("unseeded", 3): 0, ("draw-input", 2): 1}


def test_a_state_that_a_pin_has_set_back_has_no_echoes():
    def program(main, run):
        main.inherit(found=f"state {run}", state="state 0").draw(2)
        main.seed(0, at=3).draw(4, times=5 + run)

    assert found(twice(program, block=True)) == [("draw-count", 4), ("inherited-state", 2)]


def test_the_same_seeds_at_two_lines_are_one_cause():
    def program(main, run):
        first, second = main.seed(100 + run, at=1), main.seed(100 + run, at=2, library="random")
        first.draw(3), second.draw(4)

    (finding,) = twice(program).findings
    assert "2 streams are seeded" in finding.message and finding.consequences == 0


def test_seeds_from_one_reading_are_one_cause_and_from_two_are_two():
    def program(main, run):
        main.seed(100 + run, at=user(2, reads=Reading("hash", 1))).draw(5)
        main.seed(200 + run, at=user(3, reads=Reading("hash", 1))).draw(5)
        main.seed(300 + run, at=user(4, reads=Reading("hash", 4))).draw(5)

    assert found(twice(program)) == [("unstable-seed", 2), ("unstable-seed", 4)]


def test_two_states_that_differ_are_not_taken_for_the_same_seeds():
    def program(main, run):
        main.copy(f"a{run}", at=1).draw(2)
        main.copy(f"b{run}", at=3).draw(4)

    report = twice(program)
    assert (found(report), echoes(report)) == ([("unstable-seed", 1)], [1])


@pytest.mark.parametrize(("gap", "cause"), [(0, ("draw-count", 4)), (20, ("result-differs", 2))])
def test_a_result_may_show_just_before_the_loop_that_moved_it(gap, cause):
    def program(main, run):
        rng = main.seed(0, at=1)
        main.probe(run, at=2)
        rng.draw(3, times=gap + 1).draw(4, times=1 + run)

    report = twice(program)
    assert (found(report), echoes(report)) == ([cause], [1])


def test_a_result_just_before_other_arguments_is_the_cause_of_them():
    def program(main, run):
        main.probe(run, at=2)
        main.seed(0, at=1).draw(3, digest=run)

    assert found(twice(program)) == [("result-differs", 2)]


def test_a_result_may_be_dated_before_its_cause_in_another_process():
    def program(main, run):
        main.probe(run, at=2)
        main.start("worker").seed(0, at=3).draw(4, digest=run)

    assert found(twice(program)) == [("draw-input", 4)]


def test_a_result_is_no_echo_of_another_processs_result_or_last_resort():
    def program(main, run):
        main.probe(run, at=2)
        worker = main.start("worker")
        worker.probe(run, at=3)
        worker.seed(0, at=4).draw(5, state=f"moved {run}")

    assert found(twice(program)) == [("result-differs", 2)]


@pytest.mark.parametrize(
    ("gap", "in_worker", "causes"),
    [
        (0, False, [("draw-count", 9)]),
        (20, True, [("draw-count", 9)]),
        (20, False, [("draw-input", 2)]),
    ],
)
def test_a_draw_may_differ_just_before_the_loop_that_moved_it(gap, in_worker, causes):
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run)
        (main.start("worker") if in_worker else main).seed(1, at=3).draw(9, times=gap + 1 + run)

    assert found(twice(program)) == causes


def test_a_seed_is_no_echo_of_a_later_count():
    def program(main, run):
        main.seed(100 + run, at=1).draw(2)
        main.seed(1, at=3).draw(9, times=1 + run)

    assert found(twice(program)) == [("unstable-seed", 1)]


def test_a_last_resort_comes_after_all_else():
    def program(main, run):
        main.seed(0, at=1).draw(2, state=f"moved {run}")
        main.seed(1, at=3).draw(4, times=30 + run)

    assert found(twice(program)) == [("draw-count", 4)]


def test_a_process_that_the_longer_run_lacks_is_dated_from_its_own_runs_start():
    def program(main, run):
        if not run:
            main.start("worker").seed(0, at=1).draw(2)
        main.run.clock += 5
        main.seed(1, at=3).draw(4, times=10 + 10 * run)

    assert found(twice(program)) == [("draw-count", 2)]
