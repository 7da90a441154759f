"""`duplicate-stream` and `repeated-seed`, and the excuses for a repeat."""

import pytest
from builder import found, library, notes, once, user

from rngtrace.format.events import Action, Origin
from rngtrace.streams.repeats import EXCUSES

BOOTSTRAP = library("multiprocessing.process", "_bootstrap")


def in_workers(main, at=1, draw=2, started=90, count=2, **header):
    for index in range(count):
        main.start(f"worker-{index}", started, **header).seed(0, at).draw(draw)


def in_a_loop(main, at=1, times=2, draw=None, **fields):
    for _ in range(times):
        main.seed(0, at, **fields).draw(2, **draw or {})


WORK, DRAW = [user(1, "work"), BOOTSTRAP], [user(2, "work"), BOOTSTRAP]
EXCUSED = {
    "trials": lambda main: in_workers(main, WORK, DRAW, started=[library("ray.tune.execution.controller"), 9]),
    "evaluation": lambda main: in_a_loop(main, draw={"evaluation": True}),
    "one-call": lambda main: in_a_loop(main, [library("vendor"), 1], call=7),
    "reimport": in_workers,
    "sklearn": lambda main: in_workers(main, [library("sklearn.tree"), *WORK], DRAW),
    "torch.utils.data.distributed": lambda main: in_workers(
        main, [library("torch.utils.data.distributed"), *WORK], DRAW
    ),
    "fits": lambda main: in_a_loop(main, [library("vendor"), library("vendor", "partial_fit"), 1]),
    "search": lambda main: in_a_loop(main, [user(1, "loss"), library("tuner", "_run_trial"), 9]),
    "collision": lambda main: [main.seed(seed % 19, at=1).draw(2) for seed in range(20)],
}


@pytest.mark.parametrize(
    "excuse", [excuse for excuse in EXCUSES if excuse.name != "settings"], ids=lambda excuse: excuse.name
)
def test_each_excuse_makes_a_note_that_gives_its_reason(excuse):
    report = once(EXCUSED[excuse.name])
    assert found(report) == [] and [note.rpartition("; ")[2] for note in notes(report)] == [excuse.reason]


def twice_in_one_trial(main):
    in_a_loop(main.start("trial", [library("ray.tune.execution.controller"), 9], how="actor"))


def pickled_to_one_worker(main):
    state, worker = main.seed(0, at=1).save(), main.start("worker")
    for _ in range(2):
        worker.copy(state, [library("numpy.random._pickle"), BOOTSTRAP], call=0).draw(DRAW)


def twice_in_one_rank(main):
    rank = main.start("rank-0", role="rank")
    for _ in range(2):
        rank.seed(0, WORK).draw([library("torch.nn.init"), *DRAW])


@pytest.mark.parametrize(
    "program",
    [
        twice_in_one_trial,
        pickled_to_one_worker,
        twice_in_one_rank,
        lambda main: in_workers(main, WORK, DRAW),
        lambda main: in_workers(main, WORK, [*DRAW, 90]),
        lambda main: in_workers(main, how="subprocess"),
        lambda main: in_workers(main, WORK, DRAW, role="rank"),
        lambda main: in_workers(main, WORK, [library("torch.nn.init"), *DRAW]),
        lambda main: in_workers(main, [user(1, "fit"), library("sklearn.pipeline"), BOOTSTRAP], DRAW),
        lambda main: in_a_loop(main, [library("sklearn.tree"), 1]),
        lambda main: [main.seed(0, [library("vendor"), 1], call=call).draw(2) for call in range(2)],
        lambda main: [main.seed(seed % 10, at=1).draw(2) for seed in range(20)],
        lambda main: [main.seed(seed % 9, at=1).draw(2) for seed in range(10)],
    ],
)
def test_no_excuse(program):
    assert [code for code, _ in found(once(program))] == ["duplicate-stream"]


def test_workers_that_evaluation_started_and_a_pools_own_clones():
    assert found(once(lambda main: in_workers(main, WORK, DRAW, started=user(9, "evaluate")))) == []
    assert found(once(lambda main: in_a_loop(main, [library("sklearn.tree"), BOOTSTRAP]))) == []


def test_what_is_no_repeat():
    def program(main):
        main.seed(0, at=1).draw(2), main.seed(0, at=3).draw(4)  # two jobs
        main.seed(5, at=5), main.seed(5, at=5)  # never drawn from
        state = main.seed(6, at=6).save()
        for _ in range(2):
            main.copy(state, at=7, action=Action.RESTORE).draw(8)
            main.inherit("state", source=Origin.SEED).draw(9)

    assert once(program).findings == []


def test_one_generator_or_one_env_is_a_repeated_seed():
    (finding,) = once(lambda main: in_a_loop(main, times=3, generator=1)).findings
    assert "reset to seed 0 3 times" in finding.message and finding.help.startswith("seed it once")
    (finding,) = once(lambda main: in_a_loop(main, owner=50, role="env")).findings
    assert finding.code == "repeated-seed" and "first reset only" in finding.help


def test_the_two_codes_are_listed_in_the_order_of_their_repeats():
    def program(main):
        for _ in range(2):
            main.seed(0, at=1, generator=1).draw(2)
            main.seed(1, at=3).draw(4)

    assert found(once(program)) == [("repeated-seed", 1), ("duplicate-stream", 3)]


@pytest.mark.parametrize(
    ("seeds", "callers", "causes"), [((0, 0), (9, 9), 1), ((0, 1), (9, 9), 2), ((0, 0), (9, 8), 2)]
)
def test_one_seed_that_one_call_gives_to_two_libraries_is_one_cause(seeds, callers, causes):
    def program(main):
        for _ in range(2):
            main.seed(seeds[0], [user(1, "seed_all"), callers[0]]).draw(5)
            main.seed(seeds[1], [user(2, "seed_all"), callers[1]], library="random").draw(6)

    report = once(program)
    assert len(report.findings) == causes and ("also at" in str(report)) is (causes == 1)


def test_streams_seeded_from_a_repeat_only_echo_it():
    def program(main):
        for _ in range(2):
            main.seed(0, at=1).draw(2, gives=1 << 30)
            main.seed(1 << 30, at=3).draw(4)

    assert found(once(program)) == [("duplicate-stream", 1)]


@pytest.mark.parametrize(
    ("name", "role", "help"),
    [
        (None, None, "give each its own stream"),
        ("global", None, "call np.random.seed(seed) at the start"),
        (None, "dataloader", "reseed it"),
    ],
)
def test_a_fork_is_blamed_where_the_copies_draw(name, role, help):
    def program(main):
        rng = main.seed(0, at=1, name=name)
        for index in range(2):
            main.start(f"worker-{index}", role=role).forked(rng).draw(DRAW)

    (finding,) = once(program).findings
    assert (finding.origin.line, finding.label) == (2, "every copy gives the same numbers here")
    assert finding.message.endswith("made by fork") and finding.help.startswith(help)


def test_copies_that_only_a_library_draws_from_are_blamed_where_the_original_was_made():
    def program(main):
        rng = main.seed(0, at=1)
        for index in range(2):
            main.start(f"worker-{index}").forked(rng).draw([library("vendor", line=30), BOOTSTRAP, 9])

    assert found(once(program)) == [("duplicate-stream", 1)]


def test_copies_in_the_users_code_and_generators_with_a_constant_seed():
    def copies(main):
        state = main.seed(0, at=1).save()
        return [main.copy(state, at=3).draw(4) for _ in range(2)]

    (finding,) = once(copies).findings
    assert (finding.origin.line, finding.label) == (3, "each copy is made here") and "by copying" in finding.message
    assert "by pickling" in once(pickled_to_one_worker).findings[0].message
    (finding,) = once(lambda main: in_a_loop(main, source=Origin.CONSTANT, library="torch")).findings
    assert "a new torch.Generator()" in finding.message and "manual_seed" in finding.help


def test_a_seed_given_inside_a_worker_is_blamed_there_and_not_at_the_draw():
    report = once(lambda main: in_workers(main, [library("vendor", line=30), BOOTSTRAP], DRAW))
    assert found(report) == [("duplicate-stream", 30)]


def test_copies_that_a_library_makes_and_uses_within_one_call():
    def program(main, saved):
        state = main.seed(0, at=1).save() if saved else "from a file"
        return [main.copy(state, [library("vendor"), 3], call=7).draw(4) for _ in range(2)]

    assert found(once(lambda main: program(main, True))) == found(once(lambda main: program(main, False))) == []


def test_copies_of_a_state_whose_original_was_not_seen():
    (finding,) = once(
        lambda main: [main.copy("state", library("vendor")).draw(library("vendor", line=7)) for _ in range(2)]
    ).findings
    assert finding.origin.line == 7 and [detail.label for detail in finding.details] == ["if meant"]


def test_a_copy_shows_its_original():
    assert once(pickled_to_one_worker).findings[0].details[0].label == "copied from"


def test_a_spawned_worker_that_draws_in_a_thread_is_not_importing():
    assert found(once(lambda main: in_workers(main, user(1, "work"), user(2, "work")))) == [("duplicate-stream", 1)]


def test_streams_that_only_a_library_draws_from_or_whose_state_is_unknown():
    assert once(lambda main: [main.seed(0, at=1).draw([library("uuid"), 2]) for _ in range(2)]).findings == []
    assert once(lambda main: [main.seed(seed, at=1).draw(2, state=None) for seed in range(2)]).findings == []


def test_streams_that_are_never_drawn_from_do_not_make_a_repeat_a_collision():
    def program(main):
        in_a_loop(main)
        return [main.seed(seed, at=1) for seed in range(1, 30)]

    assert found(once(program)) == [("duplicate-stream", 1)]


def test_a_repeat_may_have_parents_that_are_no_repeat():
    def program(main):
        for seed in range(2):
            main.seed(seed, at=1).draw(2, gives=1 << 30)
            main.seed(1 << 30, at=3).draw(4)

    assert found(once(program)) == [("duplicate-stream", 3)]


def test_copies_at_two_lines_are_two_causes():
    def program(main):
        for line in (1, 2):
            for _ in range(2):
                main.copy(f"state {line}", at=line, generator=line).draw(5)

    report = once(program)
    assert len(report.findings) == 2 and "reset to the same state" in report.findings[0].message


def test_calls_that_only_share_a_line():
    def in_one_process(main):
        for _ in range(2):
            main.seed(0, at=1).draw(2)
            main.forget_stacks()

    def in_two(main):
        for name in "ab":
            main.start(name).seed(0, WORK).draw(DRAW)
            main.forget_stacks()

    assert once(in_one_process).findings == once(in_two).findings == []


def test_a_search_or_an_estimator_does_not_excuse_copies():
    def program(main, at):
        state = main.seed(0, at=1).save()
        return [main.copy(state, at).draw(4) for _ in range(2)]

    for at in ([library("vendor", "fit"), 3], user(3, "objective")):
        assert len(found(once(lambda main, at=at: program(main, at)))) == 1
    assert len(found(once(lambda main: in_a_loop(main, [user(1, "fit"), library("vendor", "fit")])))) == 1


def test_entropy_that_two_threads_seem_to_share_is_no_repeat():
    def program(main):
        for _ in range(2):
            main.seed(5, at=1, source="entropy").draw(2)

    assert found(once(program)) == [("unseeded", 1)]
