import sys
from typing import Any

from rngtrace.format.sketches import of_array
from rngtrace.libraries.reading import HowToRead, Leaf, Unread, pieces_to_sample


def _lost_its_memory(array: Any) -> bool:
    """Return whether it lies in a mapping that was closed, as that of a `SharedMemory` is at its end."""
    while isinstance(array, sys.modules["numpy"].ndarray):
        array = array.base
    mmap = sys.modules.get("mmap")
    return bool(mmap and isinstance(array, mmap.mmap) and array.closed)


def _bytes_of(array: Any) -> bytes:
    """Return its values without padding, which holds leftovers: that between fields, and that of x86's long double."""
    numpy, dtype = sys.modules["numpy"], array.dtype
    if dtype.names and dtype.itemsize > sum(dtype[name].itemsize for name in dtype.names):
        return b"".join(_bytes_of(array[name]) for name in dtype.names)
    if dtype.char in "gG" and numpy.finfo(dtype).nmant == 63:
        size = numpy.dtype("g").itemsize
        return bytes(numpy.frombuffer(array.tobytes(), "u1").reshape(-1, size)[:, :10].tobytes())
    return bytes(array.tobytes())


def read(value: Any, how: HowToRead) -> Any:
    numpy = sys.modules["numpy"]
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    if value.dtype.hasobject and how.sampled:
        return Leaf(b"objects", f"array{value.shape}")
    if value.dtype.hasobject:
        return (value.ravel()[: how.at_most] if how.at_most else value).tolist()
    if _lost_its_memory(value):
        return Unread.NO_VALUES
    pieces = [value.flat[piece] for piece in pieces_to_sample(value.size)] if how.sampled and value.ndim else [value]
    data = str(value.shape).encode() + b"".join(map(_bytes_of, pieces))
    sketch = of_array(numpy, value) if how.sketches else None
    if how.shown and value.size == 1:
        return Leaf(data, repr(value.item()), sketch=sketch)
    first = value.flat[: how.shown].tolist() if how.shown else ()
    return Leaf(data, f"array{value.shape}", first, length=len(value) if value.ndim else 0, sketch=sketch)
