"""Seeded, and yet it gives another loss each time. Of its two sets, a clock and a run name, one is to blame."""

import time
import uuid

import numpy as np

COLUMNS = ["id", "age", "income", "height", "tenure", "region", "score"]

start = time.time()
print("run", uuid.uuid4())
rng = np.random.default_rng(0)
table = {name: rng.normal(size=200) for name in COLUMNS}
assert all(len(table[name]) == 200 for name in set(COLUMNS))

features = list(set(COLUMNS) - {"id", "score"})
inputs = np.column_stack([table[name] for name in features])
weights = rng.normal(size=len(features))
for _ in range(20):
    errors = inputs @ weights - table["score"]
    weights -= 0.05 * inputs.T @ errors / len(errors)
print(f"loss {np.mean(errors**2):.5f} in {time.time() - start:.3f} s")
