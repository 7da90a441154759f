"""Models, optimizers, tables and anything with a `state_dict` are read alike wherever they turn up."""

import pytest
from helpers import PYTHON, needs

import rngtrace

# `make(n)` builds an object whose state depends on `n` and on nothing else.
TORCH = "import torch\ntorch.manual_seed(0)\nmodel = torch.nn.BatchNorm1d(2)\n"
OBJECTS = {
    "buffers": TORCH + "def make(n):\n    model.running_mean.fill_(n)\n    return model",
    "a part named time": TORCH
    + "def make(n):\n    model.register_buffer('time_scale', torch.tensor(n))\n    return model",
    "optimizer": TORCH
    + "def make(n):\n    sgd = torch.optim.SGD(model.parameters(), 0.1)\n"
    + "    sgd.state[model.bias]['momentum_buffer'] = torch.tensor(n)\n    return sgd",
    "schedule": TORCH
    + "def make(n):\n    return torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters(), 0.1), 1, gamma=n)",
    "state_dict": """
class Agent:
    def __init__(self, n):
        self.n = n
    def state_dict(self):
        return {"n": self.n}
make = Agent""",
    "pandas": "import pandas\nmake = lambda n: pandas.DataFrame({'a': ['x', n]})",
    "scipy": "import scipy.sparse\nmake = lambda n: scipy.sparse.csr_matrix([[n, 0]])",
    "jax": "import jax.numpy as jnp\nmake = lambda n: jnp.full(3, n)",
}


def maker(name):
    pytest.importorskip(name if name in ("pandas", "scipy", "jax") else "torch")
    namespace = {}
    exec(OBJECTS[name], namespace)
    return namespace["make"]


@pytest.mark.parametrize("name", OBJECTS)
@pytest.mark.parametrize(
    "give", [lambda value: value, lambda value: rngtrace.probe("value", value)], ids=["returned", "probed"]
)
def test_as_a_result(project, name, give):
    make = maker(name)
    reports = [rngtrace.compare(lambda: give(make(1.0)), lambda n=n: give(make(n))) for n in (1.0, 2.0)]
    assert [report.result.differs for report in reports] == [False, True]


@pytest.mark.parametrize("name", OBJECTS)
def test_as_a_variable(name):
    from rngtrace.inside.record.sources.variables import digest_of

    make = maker(name)
    assert digest_of(make(1.0)) == digest_of(make(1.0)) != digest_of(make(2.0))


@needs("torch")
def test_the_part_that_differs_is_named(project):
    make = maker("buffers")
    report = rngtrace.compare(*(lambda n=n: rngtrace.probe("model", make(n)) for n in (1.0, 2.0)))
    assert report.result.first_difference == "`model/running_mean` at step 1"


def test_a_returned_object_is_asked_for_its_state_once_in_each_call(project):
    asked = []

    class Agent:
        def state_dict(self):
            asked.append(self)
            return {"n": 1}

    assert len(rngtrace.check(Agent).runs) == len(asked) == 2


SAVER = """
import random, rngtrace
class Saver:
    def state_dict(self):
        print("asked", random.random())
        raise KeyError
random.seed(0)
rngtrace.probe("saver", Saver())
print(random.random())
"""


def test_a_real_run_calls_no_state_dict(project):
    project.assert_unchanged(SAVER)


def test_a_state_dict_that_raises_is_named_as_not_compared(project):
    project.write(SAVER)
    report = project.report("check", "--", PYTHON, "program.py")
    assert "asked" in report["stderr"] and any("saver" in line for line in report["caveats"] + report["reasons"])
