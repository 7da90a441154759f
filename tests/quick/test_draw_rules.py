"""`draw-count`, `draw-order` and `draw-input`, and which places count as the same."""

import pytest
from builder import Run, diff, found, library, twice, user

from rngtrace.format import events
from rngtrace.format.events import Population
from rngtrace.report.terminal import render_report


def details(finding):
    return {detail.label: (detail.location and detail.location.line, detail.text) for detail in finding.details}


def test_one_run_went_on():
    (finding,) = twice(lambda main, run: main.seed(0, at=1).draw(2, times=7 - run)).findings
    assert "drew 7 times in one run and 6 times" in finding.message and "find what decides" in finding.help
    assert details(finding) == {"runs part": (None, "the same seed and the same 6 draws; then run 1 went on")}


def test_a_count_is_not_put_down_to_the_clock_without_an_experiment():
    (plain,) = twice(lambda main, run: main.seed(0, at=1).draw(3, times=1 + run)).findings
    assert "not seconds" not in plain.help and plain.source is None
    (pooled,) = twice(lambda main, run: main.start("w", role="pool").seed(0, at=1).draw(2, times=1 + run)).findings
    assert pooled.help.startswith("a pool hands")


def test_the_line_whose_count_differs_is_blamed_and_not_the_one_that_it_displaced():
    (finding,) = twice(lambda main, run: main.seed(0, at=1).draw(2, times=1 + run).draw(3, times=4)).findings
    assert (finding.code, finding.origin.line) == ("draw-count", 2) and finding.help.startswith("find what decides")
    assert details(finding)["runs part"] == (3, "at draw 2 of numpy PCG64, where run 1 draws here instead")


def test_of_two_uneven_lines_the_more_uneven():
    def program(main, run):
        main.seed(0, at=1).draw(2, times=1 + run).draw(3, times=100 + run)

    assert found(twice(program)) == [("draw-count", 2)]


def test_streams_that_share_the_draws_out_differently():
    def program(main, run):
        main.seed(0, at=1).draw(2, times=3 + run)
        main.seed(1, at=1).draw(2, times=4 - run)

    assert "drew 3 times in one run and 4 times" in twice(program).findings[0].message


def test_a_stream_that_only_one_run_has():
    (finding,) = twice(lambda main, run: run and main.seed(0, at=1).draw(2)).findings
    assert details(finding) == {"made at": (1, "only run 2 has this stream")}


def test_the_same_counts_in_another_order():
    def program(main, run):
        rng = main.seed(0, at=1)
        for caller in [5, 6][:: 1 - 2 * run]:
            rng.draw([user(2, "noise"), caller])

    (finding,) = twice(program).findings
    assert (finding.code, finding.message.split()[0], finding.help.split()[0]) == ("draw-order", "lines", "fix")
    assert details(finding) == {"run 1 drew": (5, "random"), "run 2 drew": (6, "random")}


def test_in_a_run_that_was_cut_off_only_the_counts_that_both_reached_are_compared():
    def program(main, run):
        rng = main.seed(0, at=1)
        for line in [2, 3][:: 1 - 2 * run] + [2] * 5 * run:
            rng.draw(line)
        main.run.exits(1 - run)

    assert found(twice(program)) == [("draw-order", 2)]


def test_threads_on_one_stream_are_a_cause_even_after_another():
    def program(main, run):
        main.seed(1, at=1).draw(2, digest=run)
        rng = main.seed(0, at=3)
        for thread in [None, "Thread-1"][:: 1 - 2 * run]:
            rng.draw(4, thread=thread)

    _, race = twice(program).findings
    assert race.message.startswith("threads that share") and "no seed will fix" in race.help
    assert details(race)["threads"] == (None, "the main thread and Thread-1")
    assert details(race)["run 2 drew"] == (4, "random, in Thread-1")


@pytest.mark.parametrize(("extra", "code"), [(0, "draw-order"), (1, "draw-count")])
def test_a_race_decides_which_of_a_generators_streams_a_draw_falls_to(extra, code):
    def program(main, run):
        rng = main.seed(0, at=1).draw(2, thread="a").draw(2, times=1 + run, thread="b")
        rng.reseed(1, at=3).draw(2, times=2 - run + extra * run, thread="b")

    assert found(twice(program)) == [(code, 2)]


def test_threads_are_known_by_their_rank_and_not_their_name():
    assert found(twice(lambda main, run: main.seed(0, at=1).draw(2, thread=f"Thread-{run}"))) == []


def test_one_run_shows_a_thread_drawing_from_anothers_seed():
    def program(main, run, drawer):
        first = main.seed(1, at=1, thread="a", name="the global stream")
        first.reseed(2 + run, at=1, thread="b").draw(2, thread=drawer)

    assert found(twice(lambda main, run: program(main, run, "a"))) == [("draw-order", 2)]
    for drawer in ("b", "c", None):  # the seeder itself, and threads that never seeded it
        assert found(twice(lambda main, run, drawer=drawer: program(main, 0, drawer))) == []


def test_a_race_that_only_the_second_run_shows_explains_its_streams():
    def program(main, run):
        rng = main.seed(1, at=1, thread="a", name="the global stream")
        if not run:
            rng.draw(2, thread="a")
        rng = rng.reseed(2, at=1, thread="b").draw(2, thread="b")
        if run:
            rng.draw(2, thread="a")

    (finding,) = twice(program).findings
    assert finding.message.startswith("threads reseed") and finding.consequences == 0


def choose(populations, digests=(0, 1), records=False):
    def program(main, run):
        population = Population.of(populations[run], records)
        main.seed(0, at=1).draw(2, method="choice", digest=digests[run], population=population)

    return twice(program)


def test_the_same_items_in_another_order_or_other_items():
    assert "the same items in another order" in choose([[1, 2], [2, 1]]).findings[0].message
    assert "other arguments" in choose([[1, 2], [1, 3]]).findings[0].message
    assert "other arguments" in choose([[1, 2], [1, 2]]).findings[0].message


def test_another_order_counts_even_if_the_picks_look_alike():
    assert found(choose([[1, 2], [2, 1]], digests=(0, 0))) == [("draw-input", 2)]
    assert found(choose([[1, 2], [1, 3]], digests=(0, 0))) == []


def test_picks_among_as_many_other_records_are_excused():
    report = choose([[1, 2], [3, 4]], records=True)
    assert found(report) == [] and "records hold counters" in render_report(report, notes=True)
    assert found(choose([[1, 2], [3, 4, 5]], records=True)) == [("draw-input", 2)]
    assert found(choose([[1, 2], [2, 1]], records=True)) == [("draw-input", 2)]


def test_a_librarys_uneven_bookkeeping_shifts_the_programs_draws():
    def program(main, run):
        main.seed(0, at=1).draw([library("uuid"), 2], times=1 + run).draw(3)

    (finding,) = twice(program).findings
    assert "a library's own draws (identifiers)" in finding.message and details(finding)["shifts"] == (3, "random")


def test_a_state_that_moved_unseen_unless_a_thread_may_have_moved_it():
    assert (
        "moved on unevenly" in twice(lambda main, run: main.seed(0, at=1).draw(2, state=str(run))).findings[0].message
    )

    def threaded(main, run):
        main.seed(0, at=1).draw(2, state=str(run), thread="a", digest=run, population=Population.of([run], True))

    assert found(twice(threaded)) == []


@pytest.mark.parametrize(("learner", "sharing", "expected"), [("appo", 0, True), ("ppo", 2, True), ("ppo", 1, False)])
def test_training_that_is_asynchronous_by_design(learner, sharing, expected):
    def program(main, run):
        main.seed(0, at=1).draw(2, times=1 + run)
        for index in range(2):
            worker = main.start(f"worker-{index}", at=[library(f"ray.rllib.algorithms.{learner}"), 9])
            worker.emit(events.SettingEvent(name="torch.shared_parameters", value=index < sharing))

    assert ("asynchronous by design" in twice(program).findings[0].help) is expected


def test_a_pool_may_hand_a_seeded_task_to_any_worker():
    def program(main, run):
        workers = [main.start(f"pool-worker-{index}", role="pool") for index in range(2)]
        for task in range(2):
            workers[(task + run) % 2].seed(task, at=1).draw(2, times=1 + task)

    assert found(twice(program)) == []


def test_workers_with_one_seed_are_paired_by_name():
    def program(main, run):
        for name in ["a", "b"][:: 1 - 2 * run]:
            main.start(name, at=90 + (name == "a")).seed(0, at=1).draw(2, times=ord(name) + run * (name == "b") * 5)
            main.start(name * 2, at=92 + (name == "a")).seed(7, at=3).draw(4, times=ord(name) + run)

    assert {name for finding in twice(program).findings for name in finding.processes} <= {"b", "aa", "bb"}


@pytest.mark.parametrize("edited", [False, True])
def test_lines_count_only_in_files_that_were_not_edited(edited):
    def program(main, run):
        main.emit(events.SourceFileEvent(file="/project/program.py", digest=str(run * edited)))
        main.seed(0, at=1).draw(2 + run)

    assert bool(found(twice(program))) is not edited


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_librarys_lines_count_only_in_one_version(upgraded):
    def program(main, run):
        main.emit(events.LibraryEvent(name="vendor", version=str(run * upgraded)))
        main.seed(0, at=1).draw([library("vendor", line=10 + run), 2])

    assert bool(found(twice(program))) is not upgraded


def test_a_librarys_way_between_the_user_and_the_draw_does_not_count():
    def program(main, run):
        inner = [library("random", f"way{run}"), library("vendor", "sample"), library("vendor", f"cache{run}")]
        main.seed(0, at=1).draw([*inner, 2])

    assert found(twice(program)) == []


@pytest.mark.parametrize(("entries", "lines", "same"), [((10, 20), (11, 21), True), ((10, 10), (11, 12), False)])
def test_where_two_blocks_were_opened_does_not_count(entries, lines, same):
    runs = Run(block=True), Run(block=True)
    for run, entry, line in zip(runs, entries, lines, strict=True):
        caller = user(entry + 50 + line)
        run.main.emit(events.BlockEvent(stack=run.main.stack([user(entry, "experiment"), caller])))
        run.main.seed(0, at=[user(1, "train"), user(line, "experiment"), caller]).draw(
            [user(line, "experiment"), caller]
        )
    assert (found(diff(*runs)) == []) is same


def test_level_seeds_compares_no_draws():
    def program(main, run):
        rng = main.seed(0, at=1).draw(2 + run, gives=1 << 30)
        return run and rng.process.seed(1 << 30, at=4).draw(5)

    assert found(twice(program, level="seeds")) == []


def test_the_counts_are_those_of_the_whole_site():
    def program(main, run):
        main.seed(0, at=1).draw(2, times=3 + run)
        main.seed(1, at=1).draw(2, times=10)

    assert "drew 13 times in one run and 14 times" in twice(program).findings[0].message


def test_a_stream_that_changes_places_with_another():
    (finding,) = twice(lambda main, run: main.seed(0, at=1 + 5 * run).draw(2)).findings
    assert finding.code == "draw-count"


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_stream_that_in_one_run_only_seeds_another(lacking):
    def program(main, run):
        rng = main.seed(0, at=1)
        main.copy(rng.save(), at=3).draw(4)
        return run == lacking or rng.draw(2, times=2)

    assert found(twice(program)) == [("draw-count", 2)]


def test_streams_that_nothing_draws_from_are_not_compared():
    assert twice(lambda main, run: main.seed(run, at=1)).findings == []


def test_only_the_users_callers_tell_two_turns_apart():
    def program(main, run):
        rng = main.seed(0, at=1)
        for caller in [5, 6][:: 1 - 2 * run]:
            rng.draw([library("vendor", line=caller + 50), caller])

    assert details(twice(program).findings[0])["run 1 drew"] == (5, "random")


@pytest.mark.parametrize(("moved", "status"), [(1, 0), (0, 1)])
def test_a_race_is_no_count_if_the_totals_agree_or_a_run_was_cut_off(moved, status):
    def program(main, run):
        rng = main.seed(0, at=1).draw(2, thread="a", times=1 + run).draw(3, thread="b")
        rng.reseed(1, at=4).draw(2, thread="a", times=2 - run * moved)
        main.run.exits(status)

    assert found(twice(program)) == [("draw-order", 3)]


def test_a_count_and_an_order_after_it_are_a_cause_and_its_echo():
    def program(main, run):
        main.seed(0, at=1).draw(3, times=1 + run)
        rng = main.start("worker").seed(1, at=4)
        for line in [5, 6][:: 1 - 2 * run]:
            rng.draw(line)

    (finding,) = twice(program).findings
    assert (finding.code, finding.processes, finding.consequences) == ("draw-count", ["main"], 1)


def test_excused_records_do_not_excuse_another_line():
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run, population=Population.of([run], True)).draw(3, digest=run)

    assert found(twice(program)) == [("draw-input", 3)]


def test_the_main_thread_or_entropy_makes_no_reseeding_race():
    def program(main, first, seed):
        main.seed(1, at=1, thread=first).reseed(seed, at=1, thread="b").draw(2, thread=first)

    assert found(twice(lambda main, run: program(main, None, 2))) == []
    assert [code for code, _ in found(twice(lambda main, run: program(main, "a", None)))] == ["unseeded"]


def test_the_users_line_counts_below_a_library():
    def program(main, run):
        main.seed(0, at=1).draw([library("random"), 2], times=2 - run).draw([library("random"), 3], times=1 + run)

    assert [code for code, _ in found(twice(program))] == ["draw-count"]


def test_a_thread_inside_a_block_has_none_of_its_frames():
    def program(main, run):
        main.emit(events.BlockEvent(stack=main.stack([user(10, "experiment"), 20])))
        main.seed(0, at=1).draw([user(2 + run, "work"), library("threading")]).draw(21)

    assert found(twice(program, block=True)) == [("draw-count", 2)]


def test_an_extra_child_is_a_difference_when_draws_are_counted():
    def program(main, run):
        state = main.seed(0, at=1).draw(2).save()
        return run and main.copy(state, at=3).draw(4)

    assert found(twice(program)) == [("draw-count", 4)]
    assert found(twice(lambda main, run: run and main.seed(0, at=1).draw(2), level="seeds")) == [("draw-count", 2)]


def test_an_extra_stream_that_only_seeds_another_is_one_difference():
    def program(main, run):
        return run and main.copy(main.seed(0, at=1).save(), at=3).draw(4)

    assert found(twice(program)) == [("draw-count", 4)]
