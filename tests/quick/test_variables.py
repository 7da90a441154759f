"""What the source says of a variable, and of a value that ranks take shares of."""

from textwrap import dedent

import pytest

from rngtrace.usercode import variables
from rngtrace.usercode.shares import is_shared_out

LOOP = dedent("""\
    best, total, steps, speed = 9.0, 0.0, 0, None
    for epoch in range(3):
        hits = 0
        for x, y in loader:
            x = x.to(device)
            loss = model(x) / steps
            steps += 1
            total += loss
            hits += loss < 1
            if loss < best:
                best = loss
                model.remember()
            if steps > 5:
                pace = 1 / steps
                speed = pace if speed is None else 0.9 * speed + pace
            print(f"{total} {speed}", hits)
        state = {"steps": steps}
        torch.save(state, "last")
    def training_step(self, batch):
        inputs = batch[0]
""")


@pytest.mark.parametrize(("name", "is_fresh"), [("x", True), ("loss", True), ("epoch", True), ("pace", True)] + [
    (name, False) for name in ("best", "total", "steps", "hits", "speed", "loader")
])  # fmt: skip
def test_what_each_round_sets_anew(name, is_fresh):
    assert variables.is_set_in_each_round(LOOP, 0, name, is_an_object=False) is is_fresh


def test_a_function_that_is_called_for_each_step_carries_only_its_objects():
    assert variables.is_set_in_each_round(LOOP, 19, "inputs", is_an_object=False)
    assert not variables.is_set_in_each_round(LOOP, 19, "self", is_an_object=True)


def test_what_is_only_reported_or_is_the_checkpoint():
    names = "best", "total", "steps", "hits", "speed", "pace", "state", "absent"
    assert [name for name in names if variables.is_only_reported(LOOP, name)] == [
        "total",
        "hits",
        "speed",
        "pace",
        "state",
    ]
    assert [name for name in names if variables.is_the_checkpoint(LOOP, name)] == ["state"]


@pytest.mark.parametrize(
    ("name", "line"), [("agent", 6), ("agent.replay", 4), ("agent.replay.rows[0]", 4), ("agent.x", 6)]
)
def test_where_a_thing_is_made(name, line):
    source = "class A:\n def f(self):\n  self.replay = None\n  self.replay = Replay()\ndef main():\n agent = A()"
    assert variables.where_it_is_made(source, "a.py", 5, name).line == line


@pytest.mark.parametrize(
    ("source", "is_shared"),
    [
        ("x = randn(8)\ny = x[rank::2]", True),
        ("x = randn(8)[dist.get_rank()]", True),
        ("x = randn(8)\nstart = 4 * int(os.environ['RANK'])\ny = (x + 1).chunk(2)\nz = y[start:]", True),
        ("x = randn(8)\ndist.broadcast(x, 0)", True),
        ("x = data[rank::2] + randn(8)", False),
        ("x = randn(8)\nmodel = DDP(model, [rank])\ny = x[model.columns]", False),
        ("def f(): x = randn(8)\ndef g(x): return x[rank]", False),
    ],
)
def test_whether_ranks_take_shares_of_a_draw(source, is_shared):
    assert is_shared_out(source, 1, "randn") is is_shared
