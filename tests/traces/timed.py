"""The program that the sample of format 2 is of. It reads a clock, a set and the pid."""

import os
import random
import time

rng, total, end = random.Random(0), 0.0, time.monotonic() + 0.005
while time.monotonic() < end:
    total += rng.random()
print(total, list(set("abcdefgh")), os.getpid())
