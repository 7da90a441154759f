import random
from types import SimpleNamespace

import rngtrace

rng = random.Random()
rngtrace.probe("state", {"step": 1, "model": SimpleNamespace(weight=rng.random())})
