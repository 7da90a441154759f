"""Crashes about one run in ten: now and then a batch holds no positive example."""

import numpy as np

labels = np.array([1] * 25 + [0] * 75)
rng = np.random.default_rng()

batch = rng.choice(labels, size=8).tolist()
print("batch:", batch)
print("class weight:", batch.count(0) / batch.count(1))
