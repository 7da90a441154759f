"""CuPy needs a GPU, so a package with the shape of its `random` module stands in for it."""

import pytest
from helpers import NO_SEARCH, PYTHON, faults

STAND_IN = """
    import os, random, types
    cuda = types.SimpleNamespace(Device=lambda: types.SimpleNamespace(id=0))
    _random_states = {}

    class RandomState:
        def __init__(self, seed=None):
            self.seed(seed)

        def seed(self, seed=None):
            self._rk_seed = int.from_bytes(os.urandom(8), "big") if seed is None else seed

        def random_sample(self):
            self._rk_seed += 1
            return self._rk_seed * 2654435761 % 1000003

        def rand(self):
            return self.random_sample()

    def get_random_state():
        if 0 not in _random_states:
            _random_states[0] = RandomState(None)
        return _random_states[0]
"""
FUNCTIONS = """
    from cupy.random._generator import RandomState, get_random_state
    def seed(seed=None):
        get_random_state().seed(seed)
    def rand():
        return get_random_state().rand()
"""


@pytest.fixture
def cupy(project, monkeypatch):
    project.write("from cupy import random", "site-packages/cupy/__init__.py")
    project.write(FUNCTIONS, "site-packages/cupy/random/__init__.py")
    project.write(STAND_IN, "site-packages/cupy/random/_generator.py")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))


def test_numpys_seed_does_not_reach_it(project, cupy):
    report = project.expect("""
        import cupy, numpy
        numpy.random.seed(0)
        print(cupy.random.rand())  # <- unseeded
        print(cupy.random.RandomState().rand())  # <- unseeded
    """)
    assert any("cupy.random.seed(seed)" in finding["help"] for finding in report["findings"])


def test_seeded_it_is_clean_and_each_draw_counts_once(project, cupy):
    source = "import cupy\ncupy.random.seed(0)\nprint(cupy.random.rand(), cupy.random.RandomState(1).rand())"
    assert project.expect(source, *NO_SEARCH)["draws"] == 2
    project.assert_unchanged(source)


def test_a_line_that_draws_on_another_device_is_the_cause(project, cupy):
    project.write("""
        import sys, cupy, numpy
        library = cupy if sys.argv[1] == "cuda" else numpy
        generator = library.random.RandomState(1)
        print(generator.rand())
    """)
    for flags in ((), ("--close",)):
        report = project.report("compare", *flags, *(f"{PYTHON} program.py {device}" for device in ("cpu", "cuda")))
        assert faults(report) == [("stream-shifted", 4)]
        assert "draws on cpu in A and on cuda in B" in report["findings"][0]["message"]
