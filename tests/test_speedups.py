"""The C shortcut and its Python twin must write the same trace."""

import pytest

from rngtrace.inside.record.speedups import speedups

pytestmark = pytest.mark.skipif(speedups.Hook is None, reason="the C shortcut was not built")

BUSY = """
    import random, threading
    import numpy as np
    class Augmented:
        def __len__(self):
            return 9
        def __getitem__(self, index):
            return random.random()
    def work(seed):
        rng, old = np.random.default_rng(seed), np.random.RandomState(seed)
        for step in range(6000):
            rng.random(), rng.normal(0, 1, size=2), rng.integers(step + 1), old.choice(5, p=[0.2] * 5), old.rand()
            np.random.Generator(rng.bit_generator if step % 3 else old._bit_generator).random() if step < 300 else 0
    random.seed(0)
    for step in range(6000):
        random.random(), random.gauss(0, step % 2), random.choice(Augmented()), random.sample("abcdef", k=2)
        if step % 1000 == 0:
            random.seed(step + 1)
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(random.random())
"""


def test_both_write_the_same_draws(project):
    compiled = project.record(BUSY, "compiled")
    pure = project.record(None, "pure", env={"RNGTRACE_PURE_PYTHON": "1"})
    report = project.report("diff", "compiled", "pure")
    assert (report["verdict"], report["findings"], compiled.stdout) == ("clean", [], pure.stdout)
    assert report["draws"] == project.report("audit", "pure")["draws"] == 6000 * 15 + 601
