"""What `check-seeds`, `compare` and `check-resume` run, and what they make of it, on scripted programs."""

import pytest
from builder import Run, found, library, notes
from scripted import Scripted, ask

from rngtrace.errors import RngtraceError
from rngtrace.format import events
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
    assert (report.verdict, len(report.runs)) == ("inconclusive", 4) and "the code or the settings" in report.reasons[0]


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
    assert [plan.leaves_files for plan in runner.plans] == [False, True, False] and runner.hold.tracer["states"] is True
    report = resume(status=1, restores=False)
    assert (report.reasons, report.findings) == (["in run 3, the program exited with status 1"], [])


def test_a_stream_that_was_not_restored_is_the_only_finding():
    report = resume(restores=False, weights=1)
    assert (found(report), len(report.runs)) == ([("state-not-restored", 1)], 4)


def test_a_result_that_differs_with_every_stream_in_place():
    report = resume(weights=1)
    assert found(report) == [("result-differs", 3)] and report.result.first_difference == "`loss` at step 4"
    assert "the checkpoint may lack" in report.findings[0].help


def test_legs_that_do_not_belong_to_the_whole_run():
    assert "none of the whole run's streams" in resume(lambda main, _: main.seed(9, at=7).draw(8) and 0).reasons[0]
    assert "never reaches the draws" in resume(line=8).reasons[0]


def test_a_stored_resume_with_no_results():
    legs = [stored(leg(*steps, weights=None)) for steps in ((0, 6), (0, 3), (3, 6))]
    assert ask(commands.check_resume(*legs)).caveats == ["only the streams were compared, and no result"]
