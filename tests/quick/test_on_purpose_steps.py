"""What `check-seeds`, `compare` and `check-resume` run, and what they make of it, on scripted programs."""

import pytest
from builder import START, Run, found, library, notes, user
from scripted import Scripted, ask, check

from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.format import events
from rngtrace.format.frames import Reading
from rngtrace.steps import commands
from rngtrace.steps._step import Program


def steady(output=0, draws=2, seed=0, probe=None):
    def program(main, world):
        main.seed(seed, at=1).draw(2, times=draws)
        if probe is not None:
            main.probe(probe, at=3)
        return output

    return program


def unsteady(main, world):
    steady(probe=world.runs)(main, world)


def stored(program, level="draws", **header):
    run = Run(level, **header)
    program(run.main, None)
    return run.exits().trace()


def seeds(program, *values):
    programs = [Program(f"seed {n}", lambda main, world, n=n: program(main, world, n)) for n in values or (0, 1)]
    return ask(commands.check_seeds(programs))


def statuses(report):
    return {row.location.line: (row.status, row.streams, row.draws) for row in report.seeds}


def test_a_seed_that_reaches_everything():
    report = seeds(lambda main, world, seed: main.seed(seed, at=1).draw(2, times=3) and 0)
    assert (report.verdict, len(report.runs), report.caveats) == ("clean", 3, [])
    assert statuses(report) == {1: ("follows the seed", 1, 3)} and "the seed reaches" in str(report)


def test_what_the_seed_does_to_each_stream():
    def program(main, world, seed):
        main.seed(42, at=1).draw(2)
        for rank in range(2):
            main.seed(10 + seed + rank, at=3).draw(4)
        main.seed(None, at=5).draw(6)
        main.seed(50, at=7)

    report = seeds(program)
    assert found(report) == [("unseeded", 5), ("seed-ignored", 1), ("seed-overlap", 3)]
    assert [row.status for row in report.seeds] == [
        "constant",
        "follows the seed",
        "shared with another seed",
        "from entropy",
    ]


def test_a_seed_that_changes_by_itself_does_not_follow_the_runs_seed():
    report = seeds(lambda main, world, seed: main.seed(100 * world.runs, at=1).draw(2) and 0)
    assert found(report) == [("unstable-seed", 1)] and statuses(report) == {1: ("differs by itself", 1, 1)}
    assert report.reasons == ["seed 0 differs from run to run by itself; `rngtrace check` finds the line"]


def test_stored_seeds_are_not_run():
    report = ask(commands.check_seeds([Program(str(n), stored(steady(seed=n), "seeds")) for n in (0, 1)]))
    assert report.runs == ["/nowhere"] * 2 and "in stored runs" in report.caveats[-1]
    assert statuses(report) == {1: ("follows the seed", 1, None)}


@pytest.mark.parametrize("values", [[0], [0, 0]])
def test_seeds_must_differ(values):
    with pytest.raises(RngtraceError, match="at least two"):
        seeds(None, *values)


def test_commands_that_agree_cost_a_run_each_and_share_their_entropy():
    holds = []
    report = ask(commands.compare(*[lambda main, world: holds.append(world.hold) or steady()(main, world)] * 2))
    assert (report.verdict, len(report.runs), report.caveats) == ("clean", 2, [])
    assert (holds[0].tracer, holds[0].variables) == (holds[1].tracer, holds[1].variables)
    assert (
        holds[0].tracer["whole_chains"] is True and "seed" in holds[0].tracer and "PYTHONHASHSEED" in holds[0].variables
    )


@pytest.mark.parametrize("recorded", ["7", None])
def test_a_command_gets_a_stored_runs_entropy_and_hash_seed(recorded):
    def program(main, world):
        seen.append(
            (world.varying(1), world.hold.variables["PYTHONHASHSEED"] == "7", "whole_chains" in world.hold.tracer)
        )

    seen = []
    ask(
        commands.compare(
            program, stored(lambda main, _: main.seed(5, at=1, source="entropy").draw(1), hash_seed=recorded)
        )
    )
    assert seen[0] == (5, bool(recorded), False)


def test_an_extra_draw_is_blamed_once_both_commands_have_repeated():
    def program(extra):
        def run(main, world):
            rng = main.seed(0, at=1)
            if extra:
                rng.draw([2, 9], method="shuffle")
            rng.draw(3, times=4)
            return extra

        return run

    report = ask(commands.compare(program(0), program(1)))
    assert (found(report), len(report.runs), report.reasons) == ([("stream-shifted", 2)], 4, [])


def test_the_same_draws_with_another_result():
    assert found(ask(commands.compare(steady(probe=0), steady(probe=1)))) == [("result-differs", 3)]
    report = ask(commands.compare(steady(0), steady(1)))
    assert (report.verdict, len(report.runs)) == ("inconclusive", 7) and "the code or the settings" in report.reasons[0]


@pytest.mark.parametrize(("name", "programs"), [("A", (unsteady, steady(probe=0))), ("B", (steady(probe=0), unsteady))])
def test_a_command_that_differs_by_itself_is_not_blamed(name, programs):
    report = ask(commands.compare(*programs))
    assert (report.verdict, report.findings) == ("inconclusive", []) and report.reasons[0].startswith(f"{name} differs")


def test_entropy_that_was_not_held_explains_the_result():
    def program(main, _):
        main.probe(main.seed(None, at=1).draw(2).state, at=3)

    assert found(ask(commands.compare(stored(program), stored(program)))) == [("unseeded", 1)]


def test_numbers_that_look_thrown_away_are_a_note():
    def program(main, world):
        main.seed(None, at=1).draw([library("vendor", "__init__"), 1])
        main.seed(0, at=1)
        main.probe(world.runs in (2, 4), at=3)

    report = ask(commands.compare(program, lambda main, world: program(main, world)))
    assert len(notes(report)) == 1 and "1 note not shown" in str(report)


@pytest.mark.parametrize("versions", ["11", "12"])
def test_stored_runs_with_no_results(versions):
    def program(version):
        return lambda main, _: (main.emit(events.LibraryEvent(name="lib", version=version)), steady()(main, _))

    report = ask(commands.compare(*(stored(program(version)) for version in versions)))
    assert "only the draws" in report.caveats[0] and (report.verdict == "clean") is (versions == "11")


@pytest.mark.parametrize("level", [("seeds", "draws"), ("draws", "seeds")])
def test_runs_without_draws_cannot_be_compared(level):
    runs = [stored(steady(), each) for each in level]
    for command in (commands.compare(*runs), commands.check_resume(*runs, runs[0])):
        assert "has no draws to compare" in ask(command).reasons[0]


def leg(start, end, restores=True, seed=0, weights=0, status=0, line=2):
    def program(main, world):
        rng = main.seed(seed, at=1)
        if start and restores:
            rng = main.copy(f"({seed}, None)+{start}", at=4, action="restore", generator=rng.event.generator)
        for step in range(start, end):
            rng.draw(line)
            if weights is not None:
                main.probe(weights + step, at=3)
        rng.save()
        if world:
            world.status = status
        return "done"

    return program


def resume(first=None, **second):
    return ask(commands.check_resume(leg(0, 6), first or leg(0, 3), leg(3, 6, **second)))


def test_a_resume_that_goes_on_rightly():
    report = resume()
    assert (report.verdict, len(report.runs), report.caveats) == ("clean", 3, []) and "every stream was where" in str(
        report
    )


def test_only_the_first_leg_leaves_its_files_and_may_fail():
    runner = Scripted(None)
    assert ask(commands.check_resume(leg(0, 6), leg(0, 3, status=1), leg(3, 6)), runner).verdict == "clean"
    assert [plan.leaves_files for plan in runner.plans] == [False, True, False] and runner.hold.tracer[
        "states"
    ] is runner.hold.tracer["whole_chains"] is True
    report = resume(status=1, restores=False)
    assert (report.reasons, report.findings) == (["in run 3, the program exited with status 1"], [])


def test_a_stream_that_was_not_restored_is_the_only_finding():
    report = resume(restores=False, weights=1)
    assert (found(report), len(report.runs)) == ([("state-not-restored", 1)], 4)


def test_a_result_that_differs_with_every_stream_in_place():
    report = resume(weights=1)
    assert found(report) == [("result-differs", 3)] and report.result.first_difference == "`loss` at step 4"
    assert "no variable was found" in report.findings[0].help


def test_legs_that_do_not_belong_to_the_whole_run():
    assert "none of the whole run's streams" in resume(lambda main, _: main.seed(9, at=7).draw(8) and 0).reasons[0]
    assert "never reaches the work" in resume(line=8).reasons[0]


def test_a_stored_resume_with_no_results():
    legs = [stored(leg(*steps, weights=None)) for steps in ((0, 6), (0, 3), (3, 6))]
    assert ask(commands.check_resume(*legs)).caveats == ["only the streams were compared, and no result"]


def test_what_else_is_wrong_with_a_first_leg_is_still_a_doubt():
    report = resume(
        lambda main, world: (main.emit(events.BlindEvent(name="lib", reason="why")), leg(0, 3)(main, world))
    )
    assert report.reasons == ["in run 2, lib could not be traced: why"]


def untraced(main, world):
    main.run.processes.clear()
    return world and world.runs


QUESTIONS = {
    "seeds": lambda *programs: commands.check_seeds([Program(str(n), each) for n, each in enumerate(programs[:2])]),
    "compare": lambda *programs: commands.compare(*programs[:2]),
    "resume": commands.check_resume,
}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("missing", [0, 1])
def test_a_command_that_was_not_traced_is_judged_in_nothing(question, missing):
    programs = [leg(0, 6), leg(0, 3), leg(3, 6)]
    for program in (untraced, stored(untraced)):
        programs[missing] = program
        runner = Scripted(None)
        report = ask(QUESTIONS[question](*programs), runner)
        assert (report.verdict, report.findings) == ("inconclusive", []) and "nothing was traced" in report.reasons[0]
        assert [plan.program for plan in runner.plans].count(untraced) <= 1 and len(report.reasons) <= 2


@pytest.mark.parametrize(("question", "run"), [("seeds", 1), ("seeds", 3), ("compare", 3), ("resume", 4)])
def test_ctrl_c_leaves_no_report_that_might_blame_chance(question, run):
    with pytest.raises(Interrupted):
        ask(QUESTIONS[question](leg(0, 6), leg(0, 3, weights=5), leg(3, 6, weights=1)), interrupt_at=run)


@pytest.mark.parametrize(("question", "last"), [("compare", 2), ("resume", 3)])
def test_runs_are_judged_though_the_last_could_not_be_undone(question, last):
    def program(main, world):
        if world.runs == last:
            world.keeper.reasons.append("a file is lost")
        return leg(0, 6)(main, world)

    report = ask(QUESTIONS[question](*[program] * 3))
    assert report.result and report.reasons[-1] == "a file is lost"


@pytest.mark.parametrize("question", QUESTIONS)
def test_no_seed_is_guessed_to_be_the_time_on_purpose(question):
    def program(main, world):
        main.seed(START, at=user(1, reads=Reading("clock", 1))).draw(2)

    assert ("unstable-seed", 1) in found(check(program))
    assert ("unstable-seed", 1) not in found(ask(QUESTIONS[question](*[program] * 3)))


def test_what_is_stored_or_has_failed_is_not_run_again():
    def failing(main, world):
        world.status = 1
        steady(probe=1)(main, world)

    runner = Scripted(None)
    assert found(ask(commands.compare(stored(steady(probe=0)), failing), runner)) == [("result-differs", 3)]
    assert len(runner.plans) == 1


@pytest.mark.parametrize("fault", [None, "draws", "entropy"])
def test_a_download_is_a_reason_to_start_again_unless_that_would_hide_a_fault(fault):
    def program(main, world):
        downloads = world.downloads()
        if fault == "entropy":
            main.seed(None, at=5, from_seed=True).draw(6)
        return steady(downloads, draws=1 + (downloads and fault == "draws"))(main, world)

    runner = Scripted(None)
    report = ask(commands.compare(program, program), runner)
    assert any("starting again" in line for line in runner.told) is (report.verdict == "clean") is (fault is None)


@pytest.mark.parametrize("held", [None, "from_seed", "pinned"])
def test_a_result_is_blamed_only_if_all_entropy_was_held(held):
    def program(*steps, **options):
        def run(main, world):
            main.seed(7, at=5, source="entropy", **({held: True} if held else {})).draw(6)
            leg(*steps, **options)(main, world)

        return stored(run)

    for command in (
        commands.compare(program(0, 6), program(0, 6, weights=1)),
        commands.check_resume(program(0, 6), program(0, 3), program(3, 6, weights=1)),
    ):
        assert (("result-differs", 3) in found(ask(command))) is bool(held)


def test_other_versions_are_no_doubt_beside_a_result_or_a_fault():
    def program(version, more):
        return stored(
            lambda main, _: (main.emit(events.LibraryEvent(name="lib", version=version)), steady()(main, _), more(main))
        )

    for more in (lambda main: main.probe(0, at=3), lambda main: main.seed(None, at=5).draw(6)):
        assert ask(commands.compare(program("1", more), program("2", more))).reasons == []


def test_unseeded_streams_and_notes_call_for_no_further_run():
    def program(main, world):
        main.seed(None, at=5, from_seed=True).draw(6)
        main.seed(None, at=7).draw(library("tempfile"))
        return steady()(main, world)

    report = ask(commands.compare(program, program))
    assert (found(report), len(report.runs)) == ([("unseeded", 5)], 2)


def test_a_lost_state_is_blamed_only_if_the_whole_run_draws_alike_each_time():
    def whole(main, world):
        leg(0, 6)(main, world)
        main.seed(0, at=8).draw(9, times=world.runs)
        return "done"

    report = ask(commands.check_resume(whole, leg(0, 3), leg(3, 6, restores=False)))
    assert (found(report), report.result.differs) == ([("draw-count", 9)], False)


def test_a_stream_from_outside_a_function_starts_alike_in_each_call():
    def program(main, world):
        states.append(world.inherited(2, from_seed=True))

    states = []
    ask(commands.compare(program, program))
    assert states == ["state 1"] * 2


def test_no_stream_is_said_to_be_in_place_beside_an_unseeded_one_that_is_not():
    def program(*steps, **options):
        def run(main, world):
            rng = main.seed(7, at=5, source="entropy", pinned=True)
            for _ in range(*steps):
                rng.draw(6)
            leg(*steps, **options)(main, world)

        return stored(run)

    assert found(ask(commands.check_resume(program(0, 6), program(0, 3), program(3, 6, weights=1)))) == [
        ("unseeded", 5)
    ]


def test_the_table_of_seeds_is_of_the_first_run():
    report = ask(commands.check_seeds([Program("a", stored(steady(seed=0))), Program("b", steady(seed=1, draws=5))]))
    assert statuses(report) == {1: ("follows the seed", 1, 2)} and "in stored runs" in report.caveats[-1]


@pytest.mark.parametrize(
    ("prints_the_seed", "reason"), [(False, "no seed changes anything"), (True, "no seeded stream")]
)
def test_a_seed_that_reaches_no_stream_is_not_clean(prints_the_seed, reason):
    def program(main, world, seed):
        main.seed(7, at=1).draw([library("tempfile"), 2])  # a note, which must not stand in for the doubt
        return prints_the_seed and seed

    report = seeds(program)
    assert report.verdict == "inconclusive" and report.reasons[-1].startswith(reason)
