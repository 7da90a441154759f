"""TensorBoard's event files. Each record also holds the time at which it was written, which is left out."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterator
from typing import IO, Any

from rngtrace.contents.entries import Entry, as_text

_DEFINITIONS = {"tensorboard": "tensorboard.compat.proto.event_pb2", "tensorboardX": "tensorboardX.proto.event_pb2"}
_FLOAT32 = 1


def _records(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the whole ones. Each has its length and a checksum before it, and another checksum after."""
    while len(head := file.read(12)) == 12:
        size = int.from_bytes(head[:8], "little")
        if len(record := file.read(size + 4)) == size + 4:
            yield record[:size]


def _text(value: Any) -> str:
    if value.WhichOneof("value") == "simple_value":
        return f"{value.simple_value:.9g}"
    tensor = value.tensor
    if tensor.string_val:
        return repr([each.decode(errors="backslashreplace") for each in tensor.string_val])
    if tensor.dtype == _FLOAT32 and not tensor.tensor_shape.dim:
        return f"{(tensor.float_val or memoryview(tensor.tensor_content).cast('f') or [0])[0]:.9g}"
    plugin = value.metadata.plugin_data.plugin_name
    # Hyperparameters are a message within the message, with a start time and keys in any order.
    return plugin if plugin == "hparams" else as_text(value.SerializeToString(deterministic=True))


def read_events(file: IO[bytes], name: str) -> Iterator[Entry]:
    module = next(module for package, module in _DEFINITIONS.items() if importlib.util.find_spec(package))
    for event in map(importlib.import_module(module).Event.FromString, _records(file)):
        for value in event.summary.value:
            yield f"tag `{value.tag}` at step {event.step:,}", f"step {event.step}, {value.tag}: {_text(value)}"
