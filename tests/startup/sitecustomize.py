"""Every Python that the tests start runs this. A third of a short torch script's time goes to collecting garbage."""

import atexit
import gc
import sys

gc.set_threshold(200_000)
atexit.register(lambda: {"torch", "jax", "numba", "sklearn"}.isdisjoint(sys.modules) or gc.freeze())
