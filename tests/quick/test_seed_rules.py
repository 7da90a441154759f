"""`unseeded`, `unstable-seed` and `inherited-state`."""

import time

import pytest
from builder import START, Run, diff, found, library, notes, once, twice, user

from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Reading
from rngtrace.rules.unstable_seed import UnstableSeed
from rngtrace.streams.known import KnownCauses

CLOCK = user(1, reads=Reading("clock", 1))


def test_entropy_counts_once_it_or_a_descendant_is_drawn_from():
    def program(main):
        main.seed(None, at=1)
        main.seed(None, at=2).draw(3, times=2)
        main.start("worker").forked(main.seed(None, at=4)).draw(5, times=3)

    report = once(program)
    assert found(report) == [("unseeded", 2), ("unseeded", 4)]
    assert [finding.message.partition(", and ")[2] for finding in report.findings] == [
        "drawn from twice",
        "drawn from 3 times",
    ]


def test_generators_from_one_line_are_one_cause_but_an_envs_spaces_are_another():
    def program(main):
        for role in ("env", "action_space", "observation_space"):
            main.seed(None, at=1, role=role, label=role).draw(2)

    env, spaces = once(program).findings
    assert (env.message.split(" was ")[0], env.label) == ("env", "the env has no seed yet")
    assert spaces.message.startswith("2 generators (action_space and observation_space) were")


@pytest.mark.parametrize(
    ("fields", "line", "label"),
    [
        ({"blame": 1, "parameter": "seed"}, 7, "`seed` is left as None here"),
        ({"blame": 0, "parameter": "seed"}, 3, "made with no seed here"),
        ({"action": Action.RESEED}, 3, "reseeded with no seed here"),
    ],
)
def test_the_line_that_left_the_seed_out(fields, line, label):
    (finding,) = once(lambda main: main.seed(None, at=[library("vendor", line=3), 7], **fields).draw(8)).findings
    assert (finding.origin.line, finding.site.line, finding.label) == (line, 7, label)
    labels = [detail.label for detail in finding.details]
    assert labels == (["made at", "first draw"] if line == 7 else ["first draw", "your code"])


def test_a_draw_inside_a_library_shows_who_asked_for_it():
    draw = [library("vendor.env"), library("numpy.helper"), library("vendor.agent", line=40), 8]
    (finding,) = once(lambda main: main.seed(None, at=1).draw(draw)).findings
    assert [(detail.label, detail.location.line) for detail in finding.details] == [
        ("first draw", 1),
        ("called from", 40),
    ]


def late(main):
    main.never_seeded().draw(2).reseed(0, at=3)


def after_fork(main):
    main.start("worker").never_seeded(forked=True).draw(2)


def in_worker(main):
    main.start("worker").never_seeded().draw(2)


def beside_another_seed(main):
    main.never_seeded().draw([library("vendor"), 2]).reseed(None, at=4)
    main.seed(0, at=3)


@pytest.mark.parametrize(
    ("program", "help"),
    [
        (late, "call np.random.seed(seed) before this line runs"),
        (after_fork, "call np.random.seed(seed) at the start of each worker"),
        (in_worker, "a new process does not inherit"),
        (beside_another_seed, "call np.random.seed(seed) at the start of the program"),
    ],
)
def test_a_global_stream_that_was_never_seeded(program, help):
    (finding,) = once(program).findings
    assert finding.origin.line == 2 and finding.help.startswith(help)


def test_a_global_stream_is_one_cause_whichever_line_draws_first():
    assert found(twice(lambda main, run: main.never_seeded().draw(2 + run))) == [("unseeded", 2)]


def test_a_worker_that_was_seeded_from_an_unseeded_stream_is_no_place_to_fix_it():
    def program(main):
        main.never_seeded().draw([library("torch.utils.data.dataloader", "__init__"), 2], gives=1 << 30)
        main.start("loader").seed((1 << 30) + 1, at=library("torch")).draw(7)

    assert found(once(program)) == [("unseeded", 2)]


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        ([library("random"), library("tempfile"), 2], "temporary names"),
        ([library("scipy.stats"), library("scipy", "<module>"), 2], "importing scipy"),
        ([user(1, "reset"), library("gymnasium.utils.env_checker"), 2], "checking an env"),
        ([library("vendor"), library("tempfile"), 2], None),
        ([user(1, "callback"), library("scipy", "<module>"), 2], None),
        ([library("vendor.__main__", "<module>")], None),
    ],
)
def test_a_librarys_bookkeeping_is_a_note(stack, reason):
    report = once(lambda main: main.never_seeded().draw(stack))
    assert [note.rpartition(": ")[2] for note in notes(report)] == ([reason] if reason else [])
    assert bool(found(report)) is (reason is None)
    assert once(lambda main: main.seed(0, at=1).draw(stack)).findings == []


def test_an_unseeded_stream_that_only_the_second_run_has():
    def program(main, run):
        main.seed(0, at=1).draw(2)
        return run and main.never_seeded().draw(3)

    assert found(twice(program)) == [("unseeded", 3)]


def test_a_pinned_stream_in_a_pool_may_have_been_given_other_tasks():
    def program(main, run, role="pool", more=0):
        main.start("worker", role=role).never_seeded(77).draw(2, times=1 + more * run)
        main.probe(run, at=3)

    assert found(twice(program)) == found(twice(lambda main, run: program(main, run, more=1))) == [("unseeded", 2)]
    assert found(twice(lambda main, run: program(main, run, None))) == [("unseeded", 2), ("result-differs", 3)]


def seeded(seeds, at=1, pids=(500, 500), seconds_apart=0, **fields):
    runs = [Run(pid=pid, clock=START + seconds_apart * run) for run, pid in enumerate(pids)]
    for run, seed in zip(runs, seeds, strict=True):
        run.main.seed(seed, at, **fields).draw(2)
    (finding,) = diff(*runs).findings
    assert (finding.code, finding.severity) == ("unstable-seed", "error")
    return finding.message.partition("it looks like ")[2]


def test_what_a_seed_looks_like():
    assert seeded([START * 1000, START * 1000 + 1]) == "the clock"
    assert seeded([START * 1000, 5]) == ""
    assert seeded([1500, 1507], pids=(500, 507)) == "the process id"
    assert seeded([1500, 1507], pids=(500, 508)) == ""
    assert seeded([1, 2], at=user(1, reads=Reading("address", 1))) == "an object's address"
    assert seeded([3 * START, 3 * START + 9], seconds_apart=9) == "the clock"
    assert seeded([3 * START, 3 * START + 90], seconds_apart=9) == ""
    assert seeded([3, 12], seconds_apart=9) == ""
    assert seeded([1, 2], text="'2026-01-01 10:00:00.123'") == "the clock"
    assert seeded([1, 2], text=f"{START}.5") == "the clock"


@pytest.mark.parametrize("seed", [int(time.strftime("%Y%m%d", time.gmtime(START))), START // 3600])
def test_a_seed_from_the_date_but_not_a_literal_that_is_the_date(seed):
    assert found(twice(lambda main, run: main.seed(seed, CLOCK).draw(2))) == [("unstable-seed", 1)]
    assert found(once(lambda main: main.seed(seed, at=1).draw(2))) == []
    assert found(once(lambda main: main.seed(seed, user(1, reads=Reading("pid", 1))).draw(2))) == []


def test_one_run_shows_a_timestamp_unless_a_second_has_the_same_literal():
    assert found(once(lambda main: main.seed(START, at=1).draw(2))) == [("unstable-seed", 1)]
    assert found(once(lambda main: main.seed(START, at=1))) == []
    assert found(once(lambda main: main.seed(START - 100, at=1).draw(2))) == []
    assert found(twice(lambda main, run: main.seed(START, at=1).draw(2))) == []


def test_a_seed_that_differs_is_not_also_guessed_at():
    assert found(twice(lambda main, run: main.seed(START * 1000 + run, CLOCK).draw(2))) == [("unstable-seed", 1)]


def test_a_drawn_seed_may_happen_to_be_the_time():
    assert found(once(lambda main: [main.seed(seed, at=1).draw(2) for seed in (5, START, 6)])) == []
    assert found(once(lambda main: (main.seed(0, at=1).draw(2, gives=START), main.seed(START, at=3).draw(4)))) == []


def test_seeds_that_were_drawn_from_an_unstable_stream_are_not_counted_again():
    def program(main, run):
        main.seed(100 + run, at=1).draw(2, gives=(1 << 30) + run)
        main.seed((1 << 30) + run, at=3).draw(4)
        main.seed(7 + run, at=3).draw(4)  # too late to be recognised

    (finding,) = twice(program).findings
    assert (finding.origin.line, finding.consequences) == (1, 0)


def test_an_envs_reset_only_hands_its_seed_on():
    def line(*stack):
        return found(twice(lambda main, run: main.seed(run, at=[*stack, user(5, "reset"), 9]).draw(2)))[0][1]

    assert (line(library("gymnasium.core")), line(library("numpy"))) == (9, 5)


def test_a_stream_from_outside_is_a_note_until_two_runs_find_it_in_other_states():
    assert [f.severity for f in twice(lambda main, run: main.inherit("state").draw(2), block=True).findings] == ["note"]
    for program in (
        lambda main, run: main.inherit(f"state {run}").draw(2),
        lambda main, run: main.inherit(f"state {run}", state="pinned").draw(2),
        lambda main, run: run and main.inherit("state", source=Origin.SEED).draw(2),
    ):
        (finding,) = twice(program, block=True).findings
        assert (finding.code, finding.severity) == ("inherited-state", "warning")


def test_a_warning_replaces_only_the_note_at_its_own_line():
    def program(main, run):
        main.inherit(f"state {run}", key="a").draw(2)
        main.inherit("steady", key="b").draw(3)

    assert [(f.severity, f.origin.line) for f in twice(program, block=True).findings] == [("warning", 2), ("note", 3)]


def test_a_worker_that_changed_its_name_has_seen_its_own_streams():
    assert once(lambda main: main.inherit("state", source=Origin.SEED).draw(2)).findings == []
    assert len(once(lambda main: main.inherit("state", source=Origin.SEED).draw(2), block=True).findings) == 1
    assert len(once(lambda main: main.inherit("state").draw(2)).findings) == 1


def test_how_unseeded_generators_are_named():
    def subject(count, **fields):
        report = once(lambda main: [main.seed(None, at=1, **fields).draw(2) for _ in range(count)])
        return report.findings[0].message.partition(" seeded from")[0]

    assert (subject(1), subject(2)) == ("a generator was", "2 generators were")
    assert subject(2, name="the global stream") == "the global stream was"
    assert subject(1, type="SeedSequence") == "a SeedSequence was"


def test_one_line_may_lack_another_seed_in_each_run():
    report = twice(lambda main, run: main.seed(None, at=1, role=("env", "space")[run]).draw(2))
    assert [finding.label for finding in report.findings] == ["the env has no seed yet", "the space has no seed"]


def test_each_run_may_show_another_line():
    assert found(twice(lambda main, run: main.seed(None, at=1 + run).draw(5)))[:2] == [("unseeded", 1), ("unseeded", 2)]


def test_one_cause_in_two_folders():
    report = twice(lambda main, run: main.seed(None, user(1, file=f"/copy{run}/program.py")).draw(2))
    assert found(report) == [("unseeded", 1)]


def test_workers_that_two_functions_start_each_need_a_seed():
    def program(main):
        for function in ("train", "plot"):
            main.start(function, user(9, function)).never_seeded().draw(2)

    assert len(once(program).findings) == 2


@pytest.mark.parametrize(
    ("made", "draw", "labels"),
    [
        (1, [2, user(9, file="/project/other.py")], ["first draw"]),
        (1, [library("vendor"), 1], ["first draw", "called from"]),
        ([library("vendor"), 8], [library("vendor"), 8], ["first draw", "your code"]),
        ([library("vendor"), 8], [library("vendor"), 9], ["first draw", "called from", "your code"]),
    ],
)
def test_a_caller_is_shown_once_and_only_for_a_librarys_draw(made, draw, labels):
    (finding,) = once(lambda main: main.seed(None, made).draw(draw)).findings
    assert [detail.label for detail in finding.details] == labels


def test_a_draw_that_was_not_seen_has_no_line():
    (detail,) = once(lambda main: main.seed(None, at=1).draw([], method="(unseen)")).findings[0].details
    assert detail.location is None and detail.text.startswith("not seen")


def test_a_global_stream_that_was_only_copied_is_blamed_where_the_copy_draws():
    def program(main, bookkeeping):
        rng = main.never_seeded()
        if bookkeeping:
            rng.draw([library("uuid"), 1])
        main.start("worker").forked(rng).draw(2)

    assert (
        found(once(lambda main: program(main, False)))
        == found(once(lambda main: program(main, True)))
        == [("unseeded", 2)]
    )


def test_a_users_module_may_have_a_librarys_name():
    own = user(3)._replace(module="copy")
    assert found(once(lambda main: main.seed(None, [own, 9]).draw(2))) == [("unseeded", 3)]


def test_a_seeding_before_a_fork_is_not_too_late():
    def program(main):
        main.seed(0, at=1, name="the global stream", generator=1)
        main.never_seeded(generator=1, forked=True).draw(2)

    assert "by every fork" in once(program).findings[0].message


def test_how_an_unstable_seed_is_worded():
    def worded(at=1, **fields):
        (finding,) = twice(lambda main, run: main.seed(5 + run, at, **fields).draw(2)).findings
        return finding.message.partition(" between runs")[0], [detail.label for detail in finding.details]

    assert worded() == ("a generator is seeded with a value that differs", ["first draw"])
    assert worded(name="it")[0] == worded(label="it")[0] == "it is seeded with a value that differs"
    assert worded(CLOCK)[1] == ["first draw"]
    assert worded(user(3, reads=Reading("clock", 1)))[1] == ["taken in at", "first draw"]
    assert "given a state" in twice(lambda main, run: main.copy(str(run), at=1).draw(2)).findings[0].message


def test_text_and_huge_seeds_that_are_not_the_time():
    assert seeded([1, 2], text="'train'") == seeded([1 << 2000, 5]) == seeded([5, START * 1000]) == ""


def test_a_timestamp_is_a_cause_even_after_another():
    def program(main, run):
        main.seed(0, at=1).draw(2, digest=run)
        main.seed(START * 1000 + run, at=3).draw(4)

    assert found(twice(program)) == [("draw-input", 2), ("unstable-seed", 3)]


def test_a_copy_of_a_stream_that_differs_is_no_second_cause():
    def program(main, run):
        main.copy(main.seed(100 + run, at=1).save(), at=CLOCK._replace(line=3)).draw(4)

    assert found(twice(program)) == [("unstable-seed", 1)]


def test_an_unseeded_stream_that_the_program_made_in_one_run_only_shows_that_it_took_another_way():
    report = twice(lambda main, run: run and main.seed(None, at=1).draw(2))
    assert found(report) == [("unseeded", 1), ("draw-count", 2)]


@pytest.mark.parametrize("failed", [0, 1])
def test_a_run_that_failed_may_not_have_reached_an_unseeded_stream(failed):
    report = twice(lambda main, run: (run and main.never_seeded().draw(2), main.run.exits(failed * (1 - run))))
    assert any("not held still" in caveat for caveat in report.caveats) is not failed


def test_a_worker_that_draws_from_a_copy_is_dated_by_its_parents_seeding():
    def program(main, run):
        main.seed(0, at=1).draw(2, times=50).draw(3, digest=run)
        main.start("worker").forked(main.seed(None, at=4)).draw(5)

    assert ("draw-input", 3) in found(twice(program))


def test_an_unseeded_stream_from_outside_is_not_also_inherited_state():
    def program(main, run):
        main.inherit(f"state {run}", state="pinned", source=Origin.NEVER_SEEDED, name="the global stream").draw(2)

    assert found(twice(program, block=True)) == [("unseeded", 2)]


def test_a_stream_from_outside_is_known_by_its_key_and_its_state():
    def program(main, run):
        main.inherit("same", key="a", source=Origin.SEED, seed=hex(run)).draw(2)

    assert found(twice(program, block=True)) == []


def test_how_inherited_state_is_worded():
    def program(main, run):
        main.seed(0, at=1).draw(3)
        main.seed(None, at=4).draw(5)
        main.stream(1, "a", source=Origin.SEED, inherited=True, found=str(run), key="a").draw(2)

    _, warning = twice(program, block=True).findings
    assert "found it in different states" in warning.message and warning.details[0].location.line == 1
    (note,) = once(lambda main: (main.seed(0, at=1).draw(3), main.inherit("a").draw(2)), block=True).findings
    assert "its seeding was not seen" in note.message and note.details[0].text.startswith("unknown")


def test_a_repeat_is_reported_from_the_first_run_only():
    assert found(twice(lambda main, run: [main.seed(0, at=1).draw(2) for _ in range(1 + run)])) == [("draw-count", 2)]


def test_a_global_streams_seed_that_is_handed_on_as_a_number():
    assert found(once(lambda main: (main.never_seeded(1 << 30), main.seed(1 << 30, at=1).draw(2)))) == [("unseeded", 2)]


def test_a_stream_with_no_stack_has_no_place_to_be_known_by():
    run = Run()
    run.main.seed(1, None).draw(2)
    streams = run.trace().streams
    assert KnownCauses([UnstableSeed(streams, None)]).behind_seed(streams[0]) is None


def test_a_counter_that_moves_as_the_pid_does_is_only_an_echo():
    runs = [Run(pid=4000 + 9 * run) for run in (0, 1)]
    for number, run in enumerate(runs):
        run.main.seed(None, at=1).draw(2)
        run.main.seed(20 + 9 * number, at=3).draw(4)
    assert found(diff(*runs)) == [("unseeded", 1)]
