"""The lines at which an ignore comment counts."""

import pytest
from builder import found, once, twice, user
from scripted import check

from rngtrace.format.events import Action


@pytest.mark.parametrize(("action", "ignored"), [(Action.NEW, True), (Action.RESEED, False)])
def test_the_line_that_made_the_generator(project, action, ignored):
    file = str(project.write("rng = make(seed)  # rngtrace: ignore\nbuild()\nrng.random()"))
    made, caller, draw = (user(line, file=file) for line in (1, 2, 3))
    assert found(once(lambda main: main.seed(None, [made, caller], blame=1, action=action).draw(draw))) == []
    assert (found(twice(lambda main, run: run and main.seed(0, made, action=action).draw(draw))) == []) is ignored
    assert found(twice(lambda main, run: main.seed(0, made).draw(draw, times=1 + run))) == [("draw-count", 3)]


@pytest.mark.parametrize(("line", "ignored"), [(1, 1), (2, 0)])
def test_the_line_of_the_source_and_not_the_one_that_shows_it(project, line, ignored):
    lines = ["order = list(names)", "probe('order', order)"]
    lines[line - 1] += "  # rngtrace: ignore"
    source, shown = (user(number, file=str(project.write("\n".join(lines)))) for number in (1, 2))
    assert len(check(lambda main, world: main.probe(world.read("set-order", source), at=shown)).ignored) == ignored
