"""Unseeded draws that were thrown away are a note. That takes evidence in the trace and equal results, both."""

import pytest
from builder import found, library, once, twice, user

from rngtrace.streams.discarded import EXCUSES

IN_CONSTRUCTOR = [library("vendor", "scatter"), library("vendor", "__init__"), 1]


def replaced(main):
    main.seed(None, at=1, owner=7).draw(IN_CONSTRUCTOR)
    main.seed(0, at=2, owner=7)


def drawn_again(main):
    main.never_seeded().draw(IN_CONSTRUCTOR).reseed(0, at=2).draw([library("vendor", "scatter"), 3])


def copies_reset(main):
    main.seed(None, at=1).draw(IN_CONSTRUCTOR)
    main.start("worker").seed(0, at=[library("vendor", "reset"), 2])


def placeholder(main):
    main.seed(None, at=1, role="action_space").draw([library("gymnasium.spaces"), library("vendor", "reset"), 1])


def unused_seed(main):
    main.never_seeded().draw([library("vendor", "fit"), 1], gives=1 << 30)


def checked(program, outputs="aa"):
    return twice(lambda main, run: (program(main), main.run.exits(output=outputs[run])))


@pytest.mark.parametrize("excuse", EXCUSES, ids=lambda excuse: excuse.name)
def test_evidence_acquits_only_with_equal_results(excuse):
    program = globals()[excuse.name.replace("-", "_")]
    report = checked(program)
    assert (report.verdict, report.caveats) == ("clean", []) and excuse.reason in str(report)
    assert [code for code, _ in found(checked(program, "ab"))] == ["unseeded"]
    assert [code for code, _ in found(once(program))] == ["unseeded"]
    assert [code for code, _ in found(twice(lambda main, run: (program(main), main.run.exits())))] == ["unseeded"]


@pytest.mark.parametrize("is_used", [False, True])
def test_a_seed_that_is_computed_from_a_draw(is_used):
    def program(main):
        default = main.never_seeded().draw(IN_CONSTRUCTOR).reseed(7, at=IN_CONSTRUCTOR)
        (default if is_used else default.reseed(0, at=2)).draw(3)

    assert checked(program).verdict == ("faulty" if is_used else "clean")


def model_before_the_seed(main):
    main.never_seeded().draw(IN_CONSTRUCTOR).reseed(0, at=2).draw(IN_CONSTRUCTOR)


def never_replaced(main):
    main.seed(0, at=2, owner=7)
    main.seed(None, at=1, owner=7).draw(IN_CONSTRUCTOR)


def used_before_it_was_replaced(main):
    main.seed(None, at=1, owner=7).draw(IN_CONSTRUCTOR).draw(5)
    main.seed(0, at=2, owner=7).draw(5)


def the_agent_samples_the_space(main):
    main.seed(None, at=1, role="action_space").draw([library("gymnasium.spaces"), user(1, "reset")])


def a_seed_that_is_used(main):
    unused_seed(main)
    main.seed(1 << 30, at=2).draw(3)


def an_index(main):
    main.never_seeded().draw([library("vendor"), 1], gives=5000)


def the_users_own_integer(main):
    main.never_seeded().draw(1, gives=1 << 30)


@pytest.mark.parametrize(
    "program",
    [
        model_before_the_seed,
        never_replaced,
        used_before_it_was_replaced,
        the_agent_samples_the_space,
        a_seed_that_is_used,
        an_index,
        the_users_own_integer,
    ],
)
def test_equal_results_alone_do_not_acquit(program):
    assert [code for code, _ in found(checked(program))] == ["unseeded"]


def test_numbers_that_moved_other_draws_were_not_thrown_away():
    def program(main, run):
        replaced(main)
        main.seed(1, at=5).draw(6, times=1 + run)
        main.run.exits(output="a")

    assert found(twice(program)) == [("unseeded", 1)]


def test_both_runs_must_show_the_evidence():
    def program(main, run):
        (used_before_it_was_replaced if run else replaced)(main)
        main.run.exits(output="a")

    assert ("unseeded", 1) in found(twice(program))
