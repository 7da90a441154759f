import sys
from typing import Any

from rngtrace.libraries.reading import Request, Unread


def read(value: Any, request: Request) -> Any:
    jax = sys.modules["jax"]
    if not isinstance(value, jax.Array):
        return value
    # A copy to the host stays with the array, and a real run would then no longer donate its memory.
    if isinstance(value, jax.core.Tracer) or not request.may_wait:
        return Unread.NO_VALUES
    return sys.modules["numpy"].asarray(value)
