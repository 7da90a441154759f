import sys
from typing import Any

from rngtrace.libraries.reading import HowToRead, Unread


def read(value: Any, how: HowToRead) -> Any:
    jax = sys.modules["jax"]
    if not isinstance(value, jax.Array):
        return value
    # A copy to the host stays with the array, and a real run would then no longer donate its memory.
    if isinstance(value, jax.core.Tracer) or not how.may_wait:
        return Unread.NO_VALUES
    return sys.modules["numpy"].asarray(getattr(value, "_base_array", value))  # a typed key wraps its bits
