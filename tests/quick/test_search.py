"""The search for sources, and the first value that differs."""

import random

import pytest
from builder import found, library, user
from scripted import Scripted, check, proof

from rngtrace.format.events import SettingEvent
from rngtrace.format.values import PRINTED, LineValue
from rngtrace.search.other_values import first_other_value


@pytest.fixture
def several_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("os.cpu_count", lambda: 2)


def sources(report):
    return [(f.code, f.source.kind, f.source.line) for f in report.findings if f.source]


def seeded(program):
    return lambda main, world: (main.seed(0, at=90).draw(91) and 0, program(world))


def among_many(guilty, kind="set-order", count=20):
    return seeded(lambda world: [world.read(kind, line) * (line in guilty) for line in range(1, count + 1)])


@pytest.mark.parametrize("kind", ["set-order", "directory-order", "completion-order", "entropy", "pid", "clock"])
@pytest.mark.parametrize("line", [1, 7, 20])
def test_one_line_among_many_is_found_by_halves(kind, line):
    report = check(among_many({line}, kind))
    assert sources(report) == [("result-differs", kind, line)] and len(report.runs) <= 15


@pytest.mark.parametrize("seed", range(10))
def test_each_cause_is_one_finding(seed):
    guilty = set(random.Random(seed).sample(range(1, 21), 3))
    assert {line for _, _, line in sources(check(among_many(guilty)))} == guilty


def test_two_lines_that_matter_only_together_are_one_cause():
    report = check(seeded(lambda world: world.read("set-order", 1) * world.read("set-order", 2)))
    assert sources(report) == [("result-differs", "set-order", 2)]


def test_halving_keeps_what_is_harmless_alone_free():
    def program(world):
        read = {line: world.read("set-order", line) for line in range(1, 21)}
        return read[3] * read[14]

    assert sources(check(seeded(program))) == [("result-differs", "set-order", 14)]


def test_a_run_that_was_stopped_early_clears_nothing():
    def program(world):
        late, early = world.read("set-order", 1), world.read("set-order", 2)
        for step in range(20):
            world.print(early + late * (step == 19))

    runner = Scripted(seeded(program), seconds=5)
    assert [line for _, _, line in sources(check(runner))] == [2, 1] and runner.stopped_early


def test_a_hang_is_a_symptom():
    def program(world):
        world.read("set-order", 1)
        order = world.read("set-order", 2)
        return world.hang() if order and world.sources.experiment else order

    assert sources(check(seeded(program))) == [("result-differs", "set-order", 2)]


def test_lines_that_go_through_one_set_are_freed_together():
    def program(world):
        names, weights = world.read("set-order", 1, "features"), world.read("set-order", 2, "features")
        return names - weights, world.read("set-order", 3)

    assert sources(check(seeded(program))) == [("result-differs", "set-order", 3)]


def test_of_the_lines_with_one_set_the_one_that_matters_is_named():
    report = check(seeded(lambda world: [world.read("set-order", line, "tags") * (line == 2) for line in (1, 2, 3)]))
    assert sources(report) == [("result-differs", "set-order", 2)]
    assert [detail.location.line for detail in report.findings[0].details] == [1, 3]


def test_an_order_that_never_varies_is_not_blamed():
    report = check(seeded(lambda world: (world.read("directory-order", 1, steady=True), world.read("set-order", 2))))
    assert sources(report) == [("result-differs", "set-order", 2)]


def test_an_order_whose_reverse_gives_the_same_is_shuffled():
    report = check(seeded(lambda world: world.read("set-order", 1) % 50))
    assert sources(report) == [("result-differs", "set-order", 1)]


def test_the_end_of_an_interval_is_blamed_and_not_its_start():
    def program(world):
        start = world.read("clock", 1)
        return (
            world.read("clock", 2)
            - start
            + (0 if world.sources.experiment and not world.sources.free_kinds else world.runs)
        )

    assert sources(check(seeded(program))) == [("result-differs", "clock", 2)]


def test_a_clock_line_that_stands_alone_takes_a_reference_a_test_and_a_control():
    runner = Scripted(seeded(lambda world: (world.read("clock", 2), world.read("set-order", 3) * 0)))
    assert sources(check(runner)) == [("result-differs", "clock", 2)]
    assert [plan.purpose for plan in runner.plans[2:]] == [
        "holding every source still",
        "freeing clock at program.py:2",
        "freeing the hash seed and set-order at program.py:3",
    ]


@pytest.mark.parametrize("kind", ["entropy", "set-order"])
@pytest.mark.parametrize("clock_matters", [False, True])
def test_the_likeliest_clock_line_is_not_blamed_for_another_cause_and_does_not_hide_it(kind, clock_matters):
    report = check(seeded(lambda world: (world.read("clock", 2) * clock_matters, world.read(kind, 3))))
    assert sorted(line for _, _, line in sources(report)) == [2] * clock_matters + [3]


def test_a_time_limit_that_only_an_experiment_reaches_is_not_blamed():
    def program(world):
        return world.read("clock", 2) > 10**9, world.read("set-order", 3)

    assert sources(check(seeded(program))) == [("result-differs", "set-order", 3)]


def test_a_symptom_in_the_draws_keeps_its_code_and_gains_its_source():
    def program(main, world):
        main.seed(0, at=1).draw(3, times=1 + world.read("clock", 2) % 97)

    (finding,) = check(program).findings
    assert (finding.code, finding.site.line, finding.source.line) == ("draw-count", 3, 2)
    assert "count steps, not seconds" in finding.help


def test_a_count_that_follows_a_set_is_not_put_down_to_the_clock():
    (finding,) = check(
        lambda main, world: main.seed(0, at=1).draw(3, times=1 + world.read("set-order", 2)) and 0
    ).findings
    assert (finding.code, finding.source.kind) == ("draw-count", "set-order") and "sorted()" in finding.help


def test_a_count_that_only_the_first_run_has_is_put_down_to_what_it_left():
    def program(main, world):
        world.read("clock", 2)
        main.seed(0, at=1).draw(3, times=1 + (world.runs == 1))

    (finding,) = check(program).findings
    assert finding.source is None and "cache" in finding.help and "seconds" not in finding.help


def test_an_unstable_seed_gains_its_source():
    report = check(lambda main, world: main.seed(7 + world.read("pid", 1), at=2).draw(3) and 0)
    assert (found(report), sources(report)) == ([("unstable-seed", 2)], [("unstable-seed", "pid", 1)])


def test_a_seed_that_no_source_holds_is_pinned_so_that_the_search_can_go_on():
    report = check(lambda main, world: (world.varying(1, "seed"), world.read("set-order", 2)))
    assert found(report) == [("unstable-seed", 1), ("result-differs", 2)]


def test_a_source_in_a_library_is_the_origin_and_the_users_call_the_site():
    (finding,) = check(seeded(lambda world: world.read("entropy", [library("vendor", line=40), 2]))).findings
    assert (finding.source.line, finding.origin.line, finding.site.line) == (40, 40, 2) and "vendor" in finding.help


@pytest.mark.parametrize(("draws_at", "source"), [(2, 40), (5, 2)])
def test_some_field_always_names_the_users_call(draws_at, source):
    def program(main, world):
        main.seed(0, at=1).draw(draws_at, times=1 + world.read("entropy", [library("vendor", line=40), 2]))

    assert sources(check(program)) == [("draw-count", "entropy", source)]


def test_what_differs_with_everything_held_is_found_by_its_value():
    def program(world):
        world.read("set-order", 1)
        return world.assign("steady", 1, at=2), world.assign("noise", world.runs, at=3)

    report = check(seeded(program))
    assert sources(report) == [("result-differs", "unknown", 3)] and "`noise`" in str(report)


def test_a_race_that_strikes_once_is_put_down_to_no_line_and_no_switch(several_threads):
    def program(main, world):
        main.start("worker").seed(0, at=5).draw(6)
        return world.read("set-order", 1) * 0, world.runs in (2, 5)

    assert sources(check(program)) == []


def test_a_difference_that_comes_once_in_the_last_run_is_not_blamed_on_what_was_free():
    def program(world):
        guilty, idle = world.read("entropy", 1), world.read("pid", 2)
        only_idle_is_free = world.sources.experiment and idle and not guilty and world.hash
        last_runs.extend([world.runs] if only_idle_is_free else [])
        return guilty, last_runs[:1] == [world.runs]

    last_runs = []
    assert sources(check(seeded(program))) == [("result-differs", "entropy", 1)] and last_runs


@pytest.mark.parametrize(("status", "words"), [(3, "exit status 3"), (-11, "killed by SIGSEGV")])
def test_a_program_that_fails_when_held_still_was_broken_by_rngtrace(status, words):
    def program(world):
        world.status = status if world.sources.experiment else 0
        return world.runs

    report = check(seeded(program))
    assert report.verdict == "inconclusive" and "rngtrace's experiment broke the program" in report.caveats[0]
    assert "held still" in report.caveats[0] and words in report.caveats[0]


def test_a_crash_from_watching_the_values_is_not_blamed_on_a_line():
    def program(world):
        world.status = -11 if world.sources.values else 0
        return world.assign("innocent", world.runs, at=3)

    report = check(seeded(program))
    assert sources(report) == [] and "with its values watched, it was killed by SIGSEGV" in report.caveats[0]


def test_a_crash_from_a_switch_is_reported_as_that(several_threads):
    def program(world):
        world.status = 4 if world.sources.switches else 0
        return world.assign("noise", world.runs, at=3)

    report = check(seeded(program))
    assert sources(report) == [("result-differs", "unknown", 3)]
    assert "on one thread, it ended with exit status 4" in report.caveats[0]


def test_what_repeats_with_xlas_flag_is_put_down_to_its_kernels(monkeypatch):
    def program(main, world):
        flags = world.hold.variables.get("XLA_FLAGS")
        is_on = flags == "--the_users_own --xla_gpu_deterministic_ops=true"
        main.emit(SettingEvent(name="jax.deterministic", value=is_on))
        return world.assign("total", 0 if is_on else world.runs, at=3)

    monkeypatch.setenv("XLA_FLAGS", "--the_users_own")
    report = check(program)
    assert sources(report) == [("result-differs", "kernels", 3)]
    assert "XLA_FLAGS" in report.findings[0].help and "torch" not in report.findings[0].help


def test_a_crash_from_a_held_clock_is_not_blamed_on_the_line_that_was_free():
    def program(world):
        world.read("entropy", 1), world.read("clock", 2)
        world.status = int(world.sources.experiment and world.runs > 5 and not world.sources.free_kinds)
        return world.read("clock", 3)

    report = check(seeded(program))
    assert sources(report) == [("result-differs", "clock", None)] and "experiment broke" in report.caveats[0]


@pytest.mark.parametrize("stop", [{"max_runs": 7}, {"interrupt_at": 8}])
def test_a_search_that_is_cut_short_says_what_is_left(stop):
    report = check(among_many({9}), **stop)
    assert report.verdict == "inconclusive" and "set-order at program.py:9" in report.caveats[0]


def test_a_check_that_is_interrupted_is_never_clean():
    assert check(seeded(lambda world: 0), interrupt_at=2).verdict == "inconclusive"


def test_sources_take_part_in_a_proof():
    def program(main, world):
        main.seed(0, at=4).draw(5, times=1 + world.read("clock", 3) % 97)
        return world.varying(1), world.read("set-order", 2)

    report = proof(program)
    assert report.proof.complete and report.proof.rows[-1] == ("all 3", "identical")
    assert {f.site.line: f.changes_result for f in report.findings} == {1: True, 2: True, 5: False}


def values(*rows):
    """Each row is a line, a name, the value in each run, and perhaps further fields."""
    runs = [
        [
            LineValue(time, None, user(line).location, name, pair[run], str(pair[run]))._replace(**dict(*more))
            for time, (line, name, pair, *more) in enumerate(rows)
        ]
        for run in (0, 1)
    ]
    return first_other_value({"main": runs[0]}, {"main": runs[1]})


def test_a_difference_that_is_overwritten_does_not_count():
    assert values((1, "buffer", (1, 2)), (2, "buffer", (0, 0)), (3, "noise", (3, 4))).name == "noise"


def test_a_difference_that_lasts_until_its_line_runs_again_counts():
    assert values((1, "action", (0, 1)), (2, "score", (3, 4)), (1, "action", (1, 1))).name == "action"


@pytest.mark.parametrize("name", ["memory_mb", PRINTED])
def test_measurements_and_prints_come_last(name):
    assert values((1, name, (1, 2)), (2, "loss", (3, 4))).name == "loss" and values((1, name, (1, 2))).name == name


def test_threads_may_take_their_tasks_in_any_order():
    thread = {"thread": "Thread-1"}
    first = values((1, "task", (1, 2), thread), (1, "task", (2, 1), thread), (2, "order", (12, 21), thread))
    assert (first.name, first.thread) == ("order", "Thread-1")


def test_an_operation_counts_only_with_the_same_inputs():
    runs = [
        [LineValue(n, None, user(n).location, "op", run, "", inputs) for n, inputs in ((1, run), (2, 7))]
        for run in (0, 1)
    ]
    first = first_other_value({"main": runs[0]}, {"main": runs[1]})
    assert (first.location.line, first.is_operation) == (2, True)


def test_another_branch_is_blamed_on_its_test():
    runs = [[LineValue(n, None, user(n).location, "", 0, "") for n in (1, 2, last)] for last in (3, 5)]
    assert first_other_value({"main": runs[0]}, {"main": runs[1]}).location.line == 2


def a_pool(main, world, counts, made_at=2):
    """Each worker has a stream from line `made_at` of the pool's loop, which runs tasks at line 3."""
    for number, count in enumerate(counts):
        worker = main.start(f"pool-worker-{number}", role="pool")
        made, drawn = ([line, library("multiprocessing.pool", "worker", at)] for line, at in ((1, made_at), (2, 3)))
        worker.seed(number, at=made).draw(drawn, times=count)
    return world.runs


def test_workers_that_share_their_draws_out_otherwise_need_no_search():
    report = check(lambda main, world: a_pool(main, world, (world.runs, 9 - world.runs)))
    assert (found(report), len(report.runs)) == ([("draw-count", 2)], 2) and "each task" in report.findings[0].help


@pytest.mark.parametrize(("made_at", "expected"), [(2, [("draw-order", 2)]), (3, [])])
def test_a_workers_stream_is_blamed_even_if_each_drew_as_often(made_at, expected):
    assert found(check(lambda main, world: a_pool(main, world, (4, 4), made_at))) == expected


def test_a_thread_that_draws_beside_the_main_one_needs_no_search():
    report = check(lambda main, world: main.seed(0, at=1).draw(2).draw(3, times=world.runs, thread="t") and 0)
    assert (found(report), len(report.runs)) == ([("draw-count", 3)], 2) and "a thread draws" in report.findings[0].help
