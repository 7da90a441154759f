import sys
from typing import Any

from rngtrace.libraries.reading import Leaf, Request, Unread


def _lost_its_memory(array: Any) -> bool:
    """Return whether it lies in a mapping that was closed, as that of a `SharedMemory` is at its end."""
    while isinstance(array, sys.modules["numpy"].ndarray):
        array = array.base
    mmap = sys.modules.get("mmap")
    return bool(mmap and isinstance(array, mmap.mmap) and array.closed)


def read(value: Any, request: Request) -> Any:
    numpy = sys.modules["numpy"]
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    if value.dtype.hasobject:
        return (value.ravel()[: request.at_most] if request.at_most else value).tolist()
    if _lost_its_memory(value):
        return Unread.NO_VALUES
    data = str(value.shape).encode() + value.tobytes()
    if request.shown and value.size == 1:
        return Leaf(data, repr(value.item()))
    return Leaf(data, f"array{value.shape}", value.flat[: request.shown].tolist() if request.shown else ())
