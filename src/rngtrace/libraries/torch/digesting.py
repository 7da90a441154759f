"""Digest tensors on their device, so that one number is fetched for each four million values and not all of them.

The bits are read as integers, multiplied by fixed odd numbers of 64 bits and added up. Integers wrap round, so the
order in which a device adds them makes no difference. Nothing here imports torch.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from rngtrace.libraries.torch import tensors

_COLUMNS, _ROWS = 1 << 13, 1 << 9
_INTEGERS = {1: "uint8", 2: "int16"}  # by the size of a value; any other is read as one or several int32


@cache
def _factors_on(device: Any) -> tuple[Any, Any]:
    """Return one for each column, and one for each row."""
    torch = sys.modules["torch"]
    factors = array("Q", [xxh3_64_intdigest(b"factor %d" % number) | 1 for number in range(_COLUMNS + _ROWS)])
    columns, rows = torch.frombuffer(factors, dtype=torch.int64).to(device, copy=True).split(_COLUMNS)
    return columns, rows


def _sums(values: Any) -> list[Any]:
    torch = sys.modules["torch"]
    bits = values.resolve_conj().resolve_neg().contiguous().view(-1)
    bits = bits.view(getattr(torch, _INTEGERS.get(values.element_size(), "int32")))
    (columns, rows), cut = _factors_on(values.device), bits.numel() // _COLUMNS * _COLUMNS
    pieces = bits[:cut].view(-1, _COLUMNS).split(_ROWS) if cut else ()
    sums = [((piece * columns).sum(1) * rows[: len(piece)]).sum() for piece in pieces]
    return [*sums, (bits[cut:] * columns[: bits.numel() - cut]).sum()] if cut < bits.numel() else sums


def _device_values(tensor: Any) -> Any:
    """Return its plain values if they lie on a device. The host's own memory is read faster as it is."""
    if not tensors.is_tensor(tensor) or tensor.is_cpu:
        return None
    try:
        values = tensors.dense(getattr(tensor, "_local_tensor", tensor))
    except (tensors.UnreadableTensor, RuntimeError):
        return None
    return values if values.numel() and not values.is_cpu else None


def digests_of(plain: Sequence[Any]) -> list[bytes]:
    """Return a digest for each of some dense tensors. Each device is waited for once."""
    sums = [_sums(each) for each in plain]
    fetched = {}
    for device in {each.device for each in plain}:
        on_it = [part for parts, each in zip(sums, plain, strict=True) if each.device == device for part in parts]
        fetched[device] = iter(sys.modules["torch"].stack(on_it).tolist())
    return [
        xxh3_64_digest(repr((tuple(each.shape), [next(fetched[each.device]) for _ in parts])).encode())
        for parts, each in zip(sums, plain, strict=True)
    ]


def digests_on_devices(values: Sequence[Any]) -> dict[int, bytes]:
    """Return the digests of those that lie on a device, by their positions."""
    with tensors.Unobserved():
        found = {at: plain for at, plain in enumerate(map(_device_values, values)) if plain is not None}
        return dict(zip(found, digests_of(list(found.values())), strict=True))
