"""A generator that an object makes lazily is blamed on the call that built the object."""

import pytest
from builder import found, library
from scripted import Scripted, check

LAZILY = library("vendor", "sample", 30)


def noise(main, world, built_at, number=0, function="__init__", **fields):
    """A stream of a `Noise` object, which a run that watches that class makes in the constructor."""
    is_watched = world.hold.tracer.get("owners") == ["Noise"]
    at, fields = (
        [library("vendor", function), built_at] if is_watched else [LAZILY, 1],
        {"key": f"lazy#{number}", **fields},
    )
    main.seed(None, at, lazy="Noise", blame=1, **fields).draw(2)


def two_objects(main, world):
    for number, line in enumerate((7, 8)):
        noise(main, world, line, number)
        world.print(0)
    world.print("the end")


def test_each_object_is_a_finding_at_its_own_line():
    runner = Scripted(two_objects, seconds=2)
    assert (found(check(runner)), runner.stopped_early) == ([("unseeded", 7), ("unseeded", 8)], [4])
    assert runner.plans[-1].stop[1:] == (8, 50, False)
    assert found(check(two_objects, max_runs=3)) == [("unseeded", 1)]


def test_one_object_beside_other_causes():
    def program(main, world):
        noise(main, world, 7)
        main.seed(None, at=3).draw(4), main.seed(None, at=3, key="3#2").draw(4)
        main.inherit("state").draw(5)

    report = check(program)
    assert (found(report), len(report.findings)) == ([("unseeded", 7), ("unseeded", 3)], 3)


@pytest.mark.parametrize("twin", [{"function": "sample"}, {"key": None}])
def test_a_twin_that_is_not_from_the_constructor_shows_nothing(twin):
    (finding,) = check(lambda main, world: noise(main, world, 7, **twin)).findings
    assert finding.origin.line == 1 and "where this Noise is built" in finding.help


@pytest.mark.parametrize(("role", "line"), [("pool", 7), (None, 1)])
def test_only_a_pools_task_may_turn_up_in_another_worker(role, line):
    report = check(lambda main, world: noise(main.start(f"worker-{world.runs // 4}", role=role), world, 7))
    assert found(report) == [("unseeded", line)]


def test_an_owner_that_a_profile_knows_needs_no_run():
    assert len(check(lambda main, world: noise(main, world, 7, role="env")).runs) == 3


def test_other_causes_are_left_as_they_were():
    def program(main, world):
        noise(main, world, 7)
        main.never_seeded().draw(3)
        thrown = main.seed(None, at=4).draw([library("vendor", "__init__"), 4])
        thrown.reseed(0, at=5)

    report = check(program)
    assert found(report) == [("unseeded", 7), ("unseeded", 3)] and "thrown away" in report.findings[2].message


def test_objects_from_one_line_are_one_finding_though_two_lines_make_their_generators():
    def program(main, world):
        for number in (0, 1):
            at = [library("vendor", "__init__"), 7] if "owners" in world.hold.tracer else [LAZILY, 1 + number]
            main.seed(None, at, lazy="Noise", blame=1, key=f"lazy#{number}").draw(3)

    (finding,) = check(program).findings
    assert finding.origin.line == 7 and finding.message.startswith("2 generators")


def test_a_twin_with_no_stack_shows_nothing():
    def program(main, world):
        main.seed(
            None, None if "owners" in world.hold.tracer else [LAZILY, 1], lazy="Noise", blame=1, key="lazy#1"
        ).draw(2)

    assert found(check(program)) == [("unseeded", 1)]
