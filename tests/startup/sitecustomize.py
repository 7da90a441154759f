"""Every Python that the tests start runs this. A third of a short torch script's time goes to collecting garbage."""

import atexit
import gc
import sys

gc.set_threshold(200_000)
gc.freeze()  # the tracer's modules, which the interpreter would go through several times as it ends
atexit.register(lambda: {"torch", "jax", "numba", "sklearn", "gymnasium"}.isdisjoint(sys.modules) or gc.freeze())
