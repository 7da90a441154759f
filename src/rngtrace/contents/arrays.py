"""Files of named arrays."""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator
from typing import IO, Any

from rngtrace.contents import pickles
from rngtrace.contents.entries import (
    Entry,
    array_text,
    as_text,
    flattened,
    named,
    numbers_in,
    sketch_after_a_digest,
)

_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def read_npy(file: IO[bytes], name: str) -> Iterator[Entry]:
    numpy = importlib.import_module("numpy")
    try:
        yield "", array_text(numpy.load(file, allow_pickle=False))
    except ValueError:  # an array of objects, whose pickle follows the header
        yield from pickles.read_pickles(file, name)


def _digest(data: bytes, stored_as: str) -> str:
    if not (dtype := _FLOATS.get(stored_as)):
        return as_text(data)
    return as_text(data) + sketch_after_a_digest(lambda numpy: numbers_in(numpy, data, dtype), dtype)


def read_safetensors(file: IO[bytes], name: str) -> Iterator[Entry]:
    """Read the header here, since the library gives a tensor only to a framework that has its type."""
    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    data = file.tell()
    yield from (named("key", *pair) for pair in flattened("metadata", header.pop("__metadata__", {})))
    for key, tensor in sorted(header.items()):
        start, end = tensor["data_offsets"]
        file.seek(data + start)
        yield named(
            "tensor", key, f"{tensor['dtype']}{tensor['shape']} {_digest(file.read(end - start), tensor['dtype'])}"
        )


def read_hdf5(file: IO[bytes], name: str) -> list[Entry]:
    h5py, numpy = map(importlib.import_module, ("h5py", "numpy"))
    entries: list[Entry] = []

    def visit(path: str, item: Any) -> None:
        for key, value in sorted(item.attrs.items()):
            entries.append(named("attribute", f"{path}/{key}".lstrip("/"), array_text(numpy.asarray(value))))
        if isinstance(item, h5py.Dataset):
            entries.append(named("dataset", path, array_text(numpy.asarray(item[()]))))

    with h5py.File(file, "r") as root:
        visit("", root)
        root.visititems(visit)
    return entries
