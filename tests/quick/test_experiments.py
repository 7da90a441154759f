"""What `check` and `--prove` decide to run, against programs that are functions of their pins."""

import pytest
from builder import Run, found, library
from scripted import Scripted, check, proof

from rngtrace.diagnosis.evidence import Evidence


def changes(report):
    return {f.origin.line if f.origin else 0: f.changes_result for f in report.findings if f.severity != "note"}


def test_pinned_entropy_lets_a_cause_behind_it_show():
    report = check(lambda main, world: (world.varying(1), main.seed(0, at=2).draw(3, times=world.runs)))
    assert found(report) == [("unseeded", 1), ("draw-count", 3)]


def test_an_unstable_seed_is_pinned_in_a_third_run_and_its_echoes_go():
    def program(main, world):
        main.seed(0, at=2).draw(3, times=world.varying(1, "seed"))

    report = check(program)
    assert found(report) == [("unstable-seed", 1)]


def test_a_race_that_does_not_recur_in_the_third_run_stands():
    def program(main, world):
        world.varying(1, "seed")
        rng = main.seed(0, at=2)
        for thread in ["a", "b"][:: -1 if world.runs == 2 else 1]:
            rng.draw(3, thread=thread)

    assert found(check(program)) == [("unstable-seed", 1), ("draw-order", 3)]


def test_a_proof_frees_each_cause_alone():
    report = proof(lambda main, world: (world.varying(1), world.varying(2) * 0, world.varying(3, "seed")))
    assert changes(report) == {1: True, 2: False, 3: True} and report.proof.complete
    assert report.proof.rows[-1] == ("all 3", "identical")


def test_causes_that_change_nothing_together_are_not_split():
    report = proof(lambda main, world: (world.varying(1) * 0, world.varying(2) * 0))
    assert (changes(report), report.proof.runs) == ({1: False, 2: False}, 3)


def test_a_proof_stops_at_its_limit():
    report = proof(lambda main, world: [world.varying(line) for line in range(1, 50)])
    assert report.proof.runs == 40 and set(changes(report).values()) == {True, None}


def by_hash(main, world):
    main.seed(0, at=1).draw(2, digest=world.hash)
    return world.hash


def test_the_hash_seed_is_a_cause_if_fixing_it_settles_the_result():
    report = proof(by_hash)
    assert changes(report) == {2: True} and report.proof.rows[-1] == ("the hash seed", "identical")
    assert changes(proof(lambda main, world: main.seed(0, at=1).draw(2) and world.hash)) == {0: True}


def test_a_correct_program_is_proved_in_two_runs():
    assert proof(lambda main, world: main.seed(0, at=1).draw(2) and 0).proof.runs == 2


def test_a_result_that_still_differs_is_never_clean():
    report = proof(lambda main, world: main.seed(0, at=1).draw(2) and world.runs)
    assert (report.verdict, report.proof.unexplained) == ("inconclusive", ["something that the trace does not show"])


def timer(main, late):
    main.seed(0, at=1).draw(3, times=1 + late)


def race(main, late):
    rng = main.seed(0, at=1)
    for thread in ["a", "b"][:: 1 - 2 * late]:
        rng.draw(3, thread=thread)


@pytest.mark.parametrize("by_chance", [timer, race])
def test_what_fails_to_recur_by_chance_is_not_put_down_to_the_hash_seed(by_chance):
    report = proof(lambda main, world: (by_chance(main, world.runs == 2), world.runs == 2))
    assert changes(report) == {3: None} and not report.proof.complete


def test_repeats_take_no_part_in_a_proof():
    report = proof(lambda main, world: [main.seed(0, at=1).draw(2) and 0 for _ in range(2)])
    assert (report.proof.complete, report.proof.runs, changes(report)) == (True, 2, {1: None})


@pytest.mark.parametrize(("status", "complete"), [(1, True), (-9, False)])
def test_a_crash_that_the_pins_bring_back_is_a_result(status, complete):
    def program(main, world):
        world.status = status
        return world.varying(1)

    assert proof(program).proof.complete is complete


def test_the_table_says_what_was_pinned():
    rows = proof(lambda main, world: (world.varying(1), world.varying(2) * 0)).proof.rows
    assert rows == [
        ("nothing", "differs"),
        ("unseeded at program.py:2 only", "differs"),
        ("unseeded at program.py:1 only", "identical"),
        ("both", "identical"),
    ]


def test_a_few_causes_are_freed_one_by_one():
    report = proof(lambda main, world: [world.varying(line) for line in range(1, 5)])
    assert len(report.proof.rows) == 6


def test_a_cause_that_remains_is_not_put_down_to_the_hash_seed():
    report = proof(lambda main, world: (world.varying(1), by_hash(main, world)))
    assert changes(report) == {1: True, 2: True} and report.proof.rows[-1] == ("both", "identical")
    assert ("unseeded at program.py:1 only", "differs") in report.proof.rows


def test_nothing_is_freed_while_the_result_still_differs():
    report = proof(lambda main, world: (world.varying(1), timer(main, world.runs), world.runs))
    assert changes(report) == {1: None, 3: None} and report.proof.unexplained == ["draw-count at program.py:3"]


def test_a_note_needs_no_explaining():
    assert proof(lambda main, world: (world.varying(1), main.inherit("state").draw(2) and 0)).proof.complete


def test_a_command_that_is_not_traced_is_run_once():
    report = proof(lambda main, world: main.run.processes.clear())
    assert (report.proof.runs, report.proof.unexplained) == (1, ["nothing was traced"])


def test_a_correct_program_costs_two_runs():
    assert len(check(lambda main, world: main.seed(0, at=1).draw(2) and 0).runs) == 2


def test_entropy_that_is_never_drawn_from_is_found_if_the_result_follows_it():
    def program(main, world):
        main.seed(0, at=5).draw(6)
        return world.varying(1, drawn=False) * 0, world.varying(2, drawn=False)

    (finding,) = check(program).findings
    assert (finding.code, finding.source.kind, finding.source.line) == ("result-differs", "entropy", 2)


def thrown_away(main, world):
    seed = world.varying(1, drawn=[library("vendor", "__init__"), 1])
    main.seed(0, at=1)
    return seed


def test_what_was_thrown_away_is_a_note_beside_a_real_cause():
    report = check(lambda main, world: (thrown_away(main, world) * 0, world.varying(2)))
    assert (found(report), len(report.runs)) == ([("unseeded", 2)], 3) and "thrown away" in report.findings[1].message


def test_what_only_looks_thrown_away_is_shown_to_matter_by_the_result():
    report = check(thrown_away)
    assert (found(report), len(report.runs)) == ([("unseeded", 1)], 4)


def test_max_runs_bounds_a_check_and_a_proof():
    report = proof(lambda main, world: (world.varying(1), world.varying(2), by_hash(main, world)), max_runs=2)
    assert (report.proof.runs, report.proof.complete) == (2, False) and "--max-runs" in " ".join(report.caveats)


def test_a_proof_in_which_nothing_differs_explains_nothing():
    text = str(proof(lambda main, world: world.varying(1) * 0))
    assert "explains everything" not in text and "nothing to explain" in text


def test_a_hash_seed_that_was_tried_is_no_suspect():
    def program(main, world):
        main.seed(0, at=1).draw(2)
        main.probe(world.runs, at=3)

    assert "PYTHONHASHSEED" in str(check(program, max_runs=2)) and "PYTHONHASHSEED" not in str(check(program))


def test_idle_entropy_is_not_blamed_for_what_differs_anyway():
    report = check(lambda main, world: main.seed(0, at=5).draw(6) and (world.varying(1, drawn=False), world.runs))
    assert (report.verdict, report.findings) == ("inconclusive", [])


def test_idle_entropy_costs_no_run_while_the_results_agree():
    assert len(check(lambda main, world: world.varying(1, drawn=False) * 0).runs) == 2


def test_named_results_that_a_run_did_not_have():
    for ending, doubt in (({"lines": []}, "no line of the output"), ({"files": {}}, "wrote no file")):
        traces = [Run().exits(**ending).trace()] * 2
        assert doubt in str(Evidence(traces).all_doubts[-1])


def test_numbers_that_moved_other_draws_are_pinned_and_not_left_free():
    report = check(
        lambda main, world: (count := thrown_away(main, world)) and main.seed(0, at=5).draw(6, times=count) and 0
    )
    assert found(report) == [("unseeded", 1)]


def test_a_race_that_shows_as_a_count_in_the_pinned_run_is_one_cause():
    def program(main, world):
        world.varying(1)
        rng = main.seed(0, at=2)
        for thread in {1: "ab", 2: "ba"}.get(world.runs, "abb"):
            rng.draw(3, thread=thread)

    assert found(check(program)) == [("unseeded", 1), ("draw-count", 3)]


def test_a_proof_says_what_it_compared_and_what_it_will_cost():
    def program(main, world):
        main.probe(str((world.varying(1), world.varying(2), world.varying(3))), at=4)

    runners = Scripted(program), Scripted(program, max_runs=5)
    assert [proof(runner).proof.compared for runner in runners] == ["the probed values"] * 2
    assert [runner.told[3] for runner in runners] == [
        f"freeing 3 causes in turn takes at most {n} more runs" for n in (4, 2)
    ]
    runner = Scripted(lambda main, world: (world.varying(1) * 0, world.varying(2) * 0))
    assert not proof(runner).proof.differed and len(runner.told) == 3


def test_many_causes_are_freed_by_halves():
    rows = proof(lambda main, world: [world.varying(line) * (line == 5) for line in range(1, 6)]).proof.rows
    assert rows[1] == ("all but unseeded at program.py:1 and unseeded at program.py:2", "identical")


def test_a_proof_doubts_only_a_result_that_still_differs():
    still = "standard output still differed with every cause pinned"
    unsettled = proof(lambda main, world: (world.varying(1) * 0, world.runs == 3), max_runs=3)
    assert still in unsettled.reasons and unsettled.proof.differed
    settled = proof(lambda main, world: world.varying(1))
    assert settled.reasons == [] and settled.proof.differed
    assert proof(lambda main, world: main.run.processes.clear()).proof.complete is False
    assert proof(lambda main, world: world.varying(1), interrupt_at=2).reasons == ["the check was interrupted"]


def test_a_source_that_is_not_held_takes_no_part_in_a_proof():
    report = proof(lambda main, world: (world.varying(1), world.assign("noise", world.runs, at=3)))
    assert report.proof.unexplained == ["result-differs at program.py:3"]


def test_a_switch_is_proved_by_the_search(monkeypatch):
    def program(main, world):
        return world.varying(1), world.assign("noise", 0 if world.sources.switches else world.runs, at=3)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    report = proof(program)
    assert changes(report) == {1: True, 3: True} and "OMP_NUM_THREADS=1" in report.findings[1].help


def test_pinned_runs_say_how_many_seeds_they_hold_and_come_to_an_end():
    def program(main, world):
        for line in range(1, 9):
            seed = world.varying(line, "seed") if line < world.runs else main.seed(100 * line + 1, at=line).draw(line)
        return seed and 0

    runner = Scripted(program, max_runs=7)
    check(runner)
    seeds = ["1 unstable seed", "2 unstable seeds", "3 unstable seeds", "4 unstable seeds"]
    assert [plan.purpose for plan in runner.plans if "entropy" in plan.purpose] == [
        f"with the first run's entropy and {n}" for n in seeds
    ]


def test_one_pinned_run_is_enough_if_there_is_nothing_more_to_pin():
    runner = Scripted(lambda main, world: (world.varying(1), world.runs))
    check(runner)
    assert [plan.purpose for plan in runner.plans if "entropy" in plan.purpose] == ["with the first run's entropy"]


def test_a_race_that_shows_at_another_line_in_the_pinned_run_is_one_cause():
    def program(main, world):
        world.varying(1)
        for line in (3, 4):
            rng = main.seed(line, at=10 + line)
            for thread in "ba" if world.runs == line - 1 else "ab":
                rng.draw(line, thread=thread)

    assert found(check(program)) == [("unseeded", 1), ("draw-order", 4)]


def test_a_count_that_the_pinned_run_lacks_was_an_echo():
    def program(main, world):
        main.seed(0, at=2).draw(3, times=1 + (world.runs == 2))
        world.varying(1)

    assert found(check(program)) == [("unseeded", 1)]


def test_asynchronous_training_is_not_searched():
    def program(main, world):
        main.launch(None, library("ray.rllib.algorithms.impala"), how="other")
        return main.seed(0, at=1).draw(2) and world.runs

    assert len(check(program).runs) == 2


def test_what_a_cause_that_cannot_be_pinned_explains_is_not_searched():
    report = check(lambda main, world: main.seed(None, at=1, key=None).draw(2) and world.runs)
    assert len(report.runs) == 3 and "was not held still" in report.caveats[0]


def test_a_hash_seed_is_held_only_if_it_varies_and_can_be():
    def holds_it(runner):
        check(runner)
        return any("PYTHONHASHSEED" in plan.hold.variables for plan in runner.plans)

    def program(main, world):
        return main.seed(0, at=1).draw(2) and world.read("set-order", 2)

    function = Scripted(program)
    function.starts_processes = False
    assert list(map(holds_it, (Scripted(program), Scripted(program, hash_seed="0"), function))) == [True, False, False]
