"""The program that the sample traces are of. It writes nearly every kind of event."""

import multiprocessing
import random

import gymnasium
import numpy as np

import rngtrace

if __name__ == "__main__":
    work = lambda: np.random.rand()  # noqa: E731
    np.random.seed(0)
    for _ in range(2):
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    child = np.random.default_rng(1).spawn(1)[0]
    with rngtrace.scope("epoch", 1):
        rngtrace.probe("noise", np.random.default_rng().normal())
    random.seed(int(child.integers(2**31)))
    state = random.getstate()
    random.setstate(state)
    total = sum(random.random() for _ in range(20_000)) + sum(random.choice([1, 2, 3]) for _ in range(100))
    random.setstate(state)
    random.random()
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=2)
