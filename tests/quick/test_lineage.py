"""Which stream came from which."""

from itertools import pairwise

import pytest
from builder import ProcessBuilder, Run, audit, library

from rngtrace.format.events import Action, StreamAddress, ValuesEvent

LARGE = 1 << 30


def parents(run):
    """The line of each stream, and of its parent."""

    def line(stream):
        return stream and stream.stack[-1].line

    return {line(stream): line(stream.parent) for stream in run.trace().streams}


@pytest.mark.parametrize(
    ("drawn", "seed", "draws_between", "linked"),
    [
        (LARGE, LARGE, 50, True),
        (70_000, 70_000, 50, True),
        (2000, 2000, 0, True),
        (2000, 2000, 50, False),  # may be a literal
        (2000, 2001, 0, False),
        (LARGE, LARGE + 3, 50, True),
        (LARGE, LARGE + 5000, 0, False),
        (70_000, 70_003, 0, False),
    ],
)
def test_a_drawn_value_that_became_a_seed(drawn, seed, draws_between, linked):
    run = Run()
    run.main.seed(0, at=1).draw(2, gives=drawn).draw(3, times=draws_between)
    run.main.seed(seed, at=4)
    assert parents(run)[4] == (1 if linked else None)


def test_a_worker_takes_what_its_parent_had_drawn_when_it_started():
    run = Run()
    rng = run.main.seed(0, at=1).draw(2, gives=LARGE).draw(2, gives=2000)
    worker = run.main.start("worker")
    for index in range(1, 20):
        rng.draw(2, gives=LARGE + 10_000 * index)
    worker.seed(LARGE + 1, at=3), worker.seed(2000, at=4)
    assert parents(run) == {1: None, 3: 1, 4: None}


def test_entropy_that_is_handed_on_as_a_number():
    run = Run()
    entropy = int(run.main.seed(None, at=1).event.seed, 16) + 70_000
    run.main.seed(entropy, at=2, source="entropy"), run.main.seed(entropy, at=3, library="torch")
    run.main.seed(LARGE, at=4), run.main.seed(LARGE, at=5)
    assert parents(run) == {1: None, 2: None, 3: 2, 4: None, 5: None}


@pytest.mark.parametrize(
    ("role", "function", "parent"),
    [("dataloader", "_worker_loop", 1), ("dataloader", "init", None), (None, "_worker_loop", None)],
)
def test_a_scrambled_seed_goes_with_its_workers_other_seeds(role, function, parent):
    run = Run()
    run.main.seed(0, at=1).draw(2, gives=LARGE)
    worker = run.main.start("worker", role=role)
    worker.seed(LARGE + 1, at=library("torch", "_worker_loop", 3)), worker.seed(5, at=library("torch", function, 4))
    assert parents(run)[4] == parent


def test_sequences_spawns_and_saved_states():
    run = Run()
    run.main.seed(7, at=1, type="SeedSequence")
    run.main.seed(7, at=2, library="random")
    run.main.seed(7, at=3, type="SeedSequence", action=Action.SPAWN, path=[0])
    run.main.seed(7, at=4, derived=True, path=[0])
    state = run.main.seed(7, at=5, derived=True, path=[0]).save()
    run.main.copy(state, at=6)
    assert parents(run) == {1: None, 2: None, 3: 1, 4: 3, 5: 3, 6: 5}


def test_a_state_saved_in_the_own_process_comes_before_a_later_one_elsewhere():
    run = Run()
    first, second = run.main.start("first"), run.main.start("second")
    state = first.seed(0, at=1).save()
    second.seed(0, at=2).save()
    first.copy(state, at=3)
    assert parents(run)[3] == 1


def test_a_copy_keeps_its_originals_name_but_a_seeded_child_does_not():
    run = Run()
    rng = run.main.seed(0, at=1, label="env.np_random").draw(2, gives=LARGE)
    run.main.copy(rng.save(), at=3), run.main.seed(LARGE, at=4)
    assert [stream.label for stream in run.trace().streams] == ["env.np_random", "env.np_random", None]


def test_parents_that_would_close_a_circle():
    run = Run()
    first, second = run.main.seed(0, at=1), run.main.seed(0, at=2)
    first.event.parent = StreamAddress(run.main.id, second.event.id)
    second.event.parent = StreamAddress(run.main.id, first.event.id)
    third = run.main.seed(0, at=3)
    third.event.parent = StreamAddress(run.main.id, third.event.id)
    assert parents(run) == {1: 2, 2: None, 3: None}


def test_a_parent_that_is_dated_after_its_child():
    run = Run()
    streams = [run.main.seed(0, at=line) for line in (1, 2)] + [run.main.seed(None, at=3)]
    for child, parent in pairwise(streams):
        child.event.parent = StreamAddress(run.main.id, parent.event.id)
    assert [stream.unseeded for stream in run.trace().streams] == [True] * 3


@pytest.mark.parametrize(
    ("between", "line", "action", "actions"),
    [
        (lambda rng: None, 1, Action.RESEED, ["new"]),
        (lambda rng: None, 2, Action.COPY, ["copy"]),
        (lambda rng: None, 2, Action.RESEED, ["new", "reseed"]),
        (lambda rng: rng.draw(5), 1, Action.RESEED, ["new", "reseed"]),
        (lambda rng: rng.save(), 1, Action.RESEED, ["new", "reseed"]),
    ],
)
def test_entropy_that_a_constructor_overwrites_is_no_stream(between, line, action, actions):
    run = Run()
    between(rng := run.main.seed(None, at=1))
    rng.reseed(0, at=line, action=action)
    assert [stream.action for stream in run.trace().streams] == actions


def test_only_a_new_generators_entropy_is_dropped():
    run = Run()
    run.main.seed(0, at=1).reseed(None, at=1).reseed(1, at=1)
    assert len(run.trace().streams) == 3


@pytest.mark.parametrize(
    ("module", "types"), [("gymnasium.utils.seeding", ["PCG64"]), ("vendor", ["SeedSequence", "PCG64"])]
)
def test_a_throwaway_sequence_and_its_generator_are_one_stream(module, types):
    run = Run()
    run.main.seed(7, at=library(module, line=1), type="SeedSequence", source="entropy")
    run.main.seed(7, at=library(module, line=2), derived=True)
    streams = run.trace().streams
    assert [stream.type for stream in streams] == types and streams[-1].unseeded


def test_a_process_takes_its_own_values_from_after_its_start():
    run = Run()
    worker = run.main.start("worker")
    worker.seed(0, at=1).draw(2, gives=2000)
    worker.seed(2000, at=3)
    assert parents(run)[3] == 1


def test_an_ancestor_keeps_its_own_first_draw():
    run = Run()
    rng = run.main.seed(0, at=1).draw(2)
    run.main.copy(rng.save(), at=3).draw(4)
    assert [stream.first_use.stack[0].line for stream in run.trace().streams] == [2, 4]


def test_a_child_whose_launch_was_not_seen_takes_its_parents_latest_values():
    run = Run()
    worker = ProcessBuilder(run, "worker", parent=run.main.id)
    run.main.seed(0, at=1).draw(2, gives=LARGE)
    worker.seed(LARGE + 1, at=3)
    assert parents(run)[3] == 1


@pytest.mark.parametrize(
    ("at", "taken", "used"), [(1, False, True), (1, True, False), ([library("uuid"), 1], False, False)]
)
def test_words_of_a_sequence_that_seed_nothing_traced_went_to_c(at, taken, used):
    run = Run()
    sequence = run.main.seed(None, at, type="SeedSequence")
    run.main.emit(ValuesEvent(stream=sequence.event.id, values=[hex(LARGE)]))
    if taken:
        run.main.seed(LARGE, at=2)
    assert bool(run.trace().streams[0].first_use) is used
    assert ("handed on to seed" in str(audit(run))) is used
