"""The lines at which an ignore comment counts."""

import pytest
from builder import found, once, twice, user

from rngtrace.format.events import Action


@pytest.mark.parametrize(("action", "ignored"), [(Action.NEW, True), (Action.RESEED, False)])
def test_the_line_that_made_the_generator(project, action, ignored):
    file = str(project.write("rng = make(seed)  # rngtrace: ignore\nbuild()\nrng.random()"))
    made, caller, draw = (user(line, file=file) for line in (1, 2, 3))
    assert found(once(lambda main: main.seed(None, [made, caller], blame=1, action=action).draw(draw))) == []
    assert (found(twice(lambda main, run: run and main.seed(0, made, action=action).draw(draw))) == []) is ignored
    assert found(twice(lambda main, run: main.seed(0, made).draw(draw, times=1 + run))) == [("draw-count", 3)]
