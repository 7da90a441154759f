"""A Monte Carlo estimate of pi on four workers that all throw the same darts. --fixed gives each its own."""

import multiprocessing
import sys

import numpy as np


def hit_rate(rng):
    darts = rng.random((100_000, 2))
    return np.mean((darts**2).sum(axis=1) < 1)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    generators = rng.spawn(4) if "--fixed" in sys.argv else [rng] * 4
    with multiprocessing.Pool(4) as pool:
        rates = pool.map(hit_rate, generators, chunksize=1)
    print(f"pi is {4 * np.mean(rates):.4f}, give or take {2 * np.std(rates):.4f}")
