"""The program that the sample of short lines is of."""

import numpy as np

total = 0.0
for seed in range(110):
    total += np.random.default_rng(seed).random()
    total += np.random.default_rng().random()
print(total)
