"""Sketch tensors where they lie, as `format/sketches.py` defines it. Only the sketches are fetched from a device.

Products of matrices would be quicker, but the program's TF32 and autocast settings would round them. All but `of_any`
must be called inside `tensors.Unobserved`. Nothing here imports torch.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from rngtrace.format.sketches import ROW, SUMS, Sketch, coarsest, row_signs_at, signs, type_named
from rngtrace.libraries.torch import tensors

SAMPLE = 4096  # the most values that are taken from a weight after a step
_ROWS_AT_ONCE = {"cpu": 4}  # so that they stay in its cache
_ROWS_ON_A_DEVICE = 128


class Unfetched(NamedTuple):
    """A sketch whose numbers are still tensors."""

    size: int
    type: str
    squares: Any
    sums: Any

    def plus(self, other: Unfetched) -> Unfetched:
        squares, sums = self.squares + other.squares.to(self.sums.device), self.sums + other.sums.to(self.sums.device)
        return Unfetched(self.size + other.size, coarsest((self.type, other.type)), squares, sums)


@cache
def _signs_on(device: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.frombuffer(signs(), dtype=torch.int8).to(device, torch.float32)


def _wide(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.float64 if tensor.dtype is torch.float64 else torch.float32


def is_a_shard(tensor: Any) -> bool:
    is_spread = tensors.is_a(tensor, "torch.distributed.tensor", "DTensor")
    return is_spread and not all(placement.is_replicate() for placement in tensor.placements)


def _among_zeros(tensor: Any) -> Any:
    """Return this rank's shard of a DTensor in its place in the whole. Of several ranks that have it, one counts."""
    torch, local, mesh = sys.modules["torch"], tensors.dense(tensor._local_tensor), tensor.device_mesh
    whole = torch.zeros(tuple(tensor.shape), dtype=local.dtype, device=local.device)
    part = whole
    for axis, (placement, at) in enumerate(zip(tensor.placements, mesh.get_coordinate(), strict=True)):
        if placement.is_replicate() and at:
            return whole
        if type(placement).__name__ == "Shard":
            share = -(-part.shape[placement.dim] // mesh.size(axis))
            part = part[(slice(None),) * placement.dim + (slice(at * share, (at + 1) * share),)]
        elif not (placement.is_replicate() or placement.is_partial()):
            raise tensors.UnreadableTensor
    part.copy_(local)
    return whole


def values_of(tensor: Any) -> Any:
    """Return a plain tensor of real numbers with the same values, or None if there is none."""
    torch = sys.modules["torch"]
    with suppress(tensors.UnreadableTensor, RuntimeError, ValueError):
        if is_a_shard(tensor):
            return _among_zeros(tensor)
        if tensors.is_a(tensor, "torch.distributed.tensor", "DTensor"):
            tensor = tensor._local_tensor
        values = tensors.dense(tensor.to_dense() if tensor.is_sparse else tensor)
        return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return None


def _sums(flat: Any) -> Any:
    table, wide, total = _signs_on(flat.device), _wide(flat), None
    at_once = _ROWS_AT_ONCE.get(flat.device.type, _ROWS_ON_A_DEVICE) * ROW
    whole_rows = flat.numel() // ROW * ROW
    for start in [*range(0, whole_rows, at_once), *range(whole_rows, flat.numel(), ROW)]:
        piece = flat[start : min(start + at_once, whole_rows) if start < whole_rows else None].to(wide)
        if extra := -piece.numel() % SUMS:
            piece = sys.modules["torch"].constant_pad_nd(piece, (0, extra))
        length, at = min(piece.numel(), ROW), row_signs_at(start // ROW)
        rows = (piece.view(-1, length) * table[:length]).view(-1, length // SUMS, SUMS).sum(1)
        sums = (rows * table[at : at + rows.numel()].view(-1, SUMS)).sum(0)
        total = sums if total is None else total + sums
    return total


def _squares(values: Any) -> Any:
    """A norm in one piece is summed too roughly on the CPU, so it is taken row by row."""
    torch, flat = sys.modules["torch"], values.reshape(-1)
    flat = flat if flat.is_floating_point() and flat.element_size() > 1 else flat.float()
    cut = flat.numel() // 256 * 256 if flat.numel() > SAMPLE else 0
    rest = flat[cut:].to(_wide(flat)).square().sum()
    if not cut:
        return rest
    return rest + torch.linalg.vector_norm(flat[:cut].view(-1, 256), dim=1, dtype=_wide(flat)).square().sum()


def of_all(values: Any) -> Unfetched:
    flat = values.reshape(-1)
    return Unfetched(flat.numel(), type_named(str(values.dtype)), _squares(flat), _sums(flat))


def of_rows(values: Any) -> Unfetched:
    """Add the rows up first, so that it makes no difference how a batch is divided among calls or ranks."""
    if values.dim() == 0:
        return of_all(values)
    summed = (values if values.element_size() > 1 else values.float()).sum(0, dtype=_wide(values))
    return Unfetched(values.numel(), type_named(str(values.dtype)), _squares(values), _sums(summed.reshape(-1)))


def sample_of(values: Any) -> Any:
    """Return evenly spaced values, in memory of their own."""
    flat = values.reshape(-1)
    return flat[:: -(-flat.numel() // SAMPLE) | 1].to(_wide(flat), copy=True)


def of_samples(samples: Sequence[Any], types: Sequence[str]) -> list[Sketch]:
    """Sketch them all in a few ops on the host, since a model may have thousands."""
    torch, found = sys.modules["torch"], list[Any]()
    for start in range(0, len(samples), 256):
        some = samples[start : start + 256]
        fetched = _on_the_host(some).double()
        lengths = torch.tensor([each.numel() for each in some], device="cpu")
        width = -(-int(lengths.max()) // SUMS) * SUMS
        is_filled = torch.arange(width, device="cpu") < lengths[:, None]
        rows = torch.zeros(len(some), width, dtype=torch.float64, device="cpu").masked_scatter_(is_filled, fetched)
        table = _signs_on(rows.device)
        sums = (rows * table[:width]).view(len(some), -1, SUMS).sum(1) * table[ROW : ROW + SUMS]
        found += zip(lengths.tolist(), rows.square().sum(1).sqrt().tolist(), sums.tolist(), strict=True)
    return [Sketch(size, kind, norm, sums) for kind, (size, norm, sums) in zip(types, found, strict=True)]


def _on_the_host(flats: Sequence[Any]) -> Any:
    """Join them, and wait for their device only once."""
    is_together = len({each.device for each in flats}) == 1
    return sys.modules["torch"].cat([each if is_together else each.cpu() for each in flats]).cpu()


def fetch(unfetched: Sequence[Unfetched]) -> list[Sketch]:
    flats = [part for each in unfetched for part in (each.squares.view(1), each.sums)]
    rows = _on_the_host(flats).view(-1, 1 + SUMS).tolist() if flats else []
    return [Sketch(each.size, each.type, row[0] ** 0.5, row[1:]) for each, row in zip(unfetched, rows, strict=True)]


def of_any(tensor: Any) -> Sketch | None:
    with tensors.Unobserved():
        values = values_of(tensor)
        return fetch([of_all(values)])[0] if values is not None and values.numel() else None


def jitter(tensor: Any, share: float) -> None:
    """Move each value up or down by a share of itself, in the same way in every rank."""
    with suppress(tensors.UnreadableTensor):
        values = tensors.dense(getattr(tensor, "_local_tensor", tensor))
        if values.is_floating_point():
            pattern = _signs_on(values.device).flip(0).repeat(-(-values.numel() // (2 * ROW)))[: values.numel()]
            values.add_(values * (share * pattern.view(values.shape)))
