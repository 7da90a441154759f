"""When a check may say clean, and when its evidence must stand."""

import pytest
from builder import found, library, notes, twice
from scripted import check


def test_a_result_that_differs_is_not_clean_beside_a_note():
    report = check(lambda main, world: main.inherit("state").draw(2) and world.runs)
    assert (report.verdict, found(report), len(notes(report))) == ("inconclusive", [], 1)


@pytest.mark.parametrize("broken", [None, 0, 1])
def test_only_whole_runs_show_that_numbers_were_thrown_away(broken):
    def program(main, run):
        main.seed(None, at=1).draw([library("vendor", "__init__"), 1])
        main.seed(0, at=1)
        main.probe(0, at=2)
        main.end(failed=run == broken or None)

    assert found(twice(program)) == ([] if broken is None else [("unseeded", 1)])


def test_the_free_runs_stand_if_the_pins_hide_the_fault():
    report = check(lambda main, world: world.inherited(2) and 0)
    assert (found(report), len(report.runs)) == ([("inherited-state", 2)], 3)
