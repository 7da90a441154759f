"""An epsilon-greedy bandit. It sets a seed, and still gives another result in each run."""

import numpy as np

SEED = 0
np.random.seed(SEED)
payouts = np.random.rand(5)
rng = np.random.default_rng()

totals, pulls = np.zeros(5), np.ones(5)
for _ in range(500):
    arm = rng.integers(5) if rng.random() < 0.1 else np.argmax(totals / pulls)
    totals[arm] += rng.normal(payouts[arm])
    pulls[arm] += 1
print(f"reward {totals.sum():.3f}")
