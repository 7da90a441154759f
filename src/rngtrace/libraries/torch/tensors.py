"""Read the values of any tensor, without the program noticing.

A tensor is first taken apart into dense ones: a sparse tensor into its indices and values, a subclass into what it
wraps. The memory of each is read only once its storage is known to hold all of it. `data_ptr()` alone proves nothing:
for a view of a tensor with no memory, it is NULL plus the offset.

Whatever can't be read raises, so callers must be ready for any `Exception`. Nothing here imports torch.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import prod
from typing import Any, NamedTuple

from xxhash import xxh3_64, xxh32

from rngtrace.isolation.stdlib import ctypes, os
from rngtrace.libraries.reading import pieces_to_sample

_PIECE_BYTES = 1 << 24  # the most that is copied at once
_VALUES_PER_BYTE = {"torch.quint4x2": 2, "torch.quint2x4": 4}
# Not every dtype has a kernel for copying, so values are copied as one of these, by their size.
_COPIED_AS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}
_DEVICES_WITH_STORAGE = ("cpu", "cuda", "mps", "xpu")
_MS_ASYNC = 1
_MOST_ROWS = 1 << 16


class UnreadableTensor(Exception):
    """It has no values, or they can't be had without changing the program."""


class TensorReading(NamedTuple):
    shape: str
    digest: xxh3_64
    first: list[Any]  # values, as Python's numbers; none if the dtype has no such form
    is_one_value: bool
    length: int  # of its first dimension


def is_a(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def is_tensor(value: object) -> bool:
    return is_a(value, "torch", "Tensor")


def state_of(module: Any) -> dict[str, Any]:
    """Return what `state_dict` would, but run none of its hooks: those of a sharded model wait for other ranks."""
    state: dict[str, Any] = {}
    with Unobserved():
        for name, part in sys.modules["torch"].nn.Module.named_modules(module):
            part._save_to_state_dict(state, f"{name}." if name else "", True)
    return state


def parameters_of(module: Any) -> list[tuple[str, Any]]:
    """Return a model's parameters with their names, whatever its class has made of `named_parameters`."""
    parts = sys.modules["torch"].nn.Module.named_modules(module)
    named = ((prefix, name, each) for prefix, part in parts for name, each in part._parameters.items())
    return [(f"{prefix}.{name}".lstrip("."), each) for prefix, name, each in named if each is not None]


def gradient_of(parameter: Any) -> Any:
    with Unobserved():
        return parameter.grad if parameter.is_leaf else None


def is_lazy(parameter: Any) -> bool:
    """Return whether it gets its shape only at its module's first call."""
    return is_a(parameter, "torch.nn.parameter", "UninitializedTensorMixin")


def dense(tensor: Any) -> Any:
    """Return its values as one plain tensor that is safe to read, or raise. It must be called inside `Unobserved`."""
    parts = list(_parts(tensor, may_sync=True))
    if len(parts) != 1 or parts[0].is_quantized or parts[0].shape != tensor.shape:
        raise UnreadableTensor
    return parts[0]


def is_in_a_graph(tensor: Any) -> bool:
    """Return whether it was computed from something that has a gradient."""
    with Unobserved():
        return not tensor.is_leaf


def holds_several_floats(tensor: Any) -> bool:
    with Unobserved():
        return bool(tensor.is_floating_point() and tensor.numel() > 1)


def is_shared(tensor: Any) -> bool:
    """Whether it lies in host memory that other processes can map."""
    torch = sys.modules["torch"]
    with Unobserved():
        return bool(torch._C._has_storage(tensor) and tensor.is_cpu and tensor.untyped_storage().is_shared())


def read(
    tensor: Any, *, may_sync: bool, shown: int = 0, with_shape: bool = False, sampled: bool = False
) -> TensorReading:
    """Digest a tensor's values in row-major order, and list the first `shown` of them.

    `may_sync` allows waiting for a device. `with_shape` starts the digest with the shape, as a probe's does. With
    `sampled`, only a few pieces of a large one are read.
    """
    with Unobserved():
        parts = list(_parts(tensor, may_sync))
        dense = [part for part in parts if not isinstance(part, bytes)]
        sizes = _sizes(tensor)
        shape = "(nested)" if sizes is None else str(sizes)
        digest = xxh3_64(shape.encode() if with_shape else b"")
        for part in parts:
            if isinstance(part, bytes):
                digest.update(part)
            elif sampled and part.is_contiguous() and not part.is_quantized:
                for piece in pieces_to_sample(part.numel()):
                    _feed(digest, part.view(-1)[piece])
            else:
                _feed(digest, part)
        first = _first_values(dense[0], shown) if shown and dense else []
        is_one_value = len(first) == 1 and sizes is not None and prod(sizes) == 1
        return TensorReading(shape, digest, first, is_one_value, sizes[0] if sizes else 0)


def row_digests(fields: list[Any], count: int | None, may_sync: bool) -> tuple[list[int], int]:
    """Return a digest for each row of a batch, and the size of its largest field.

    Fields that have another length than `count`, or than the largest, are left out.
    """
    with Unobserved():
        dense = []
        for field in fields:
            with suppress(UnreadableTensor, ValueError):
                (part,) = _parts(field, may_sync)
                dense += [part] if part.dim() and not part.is_quantized else []
        if count is None:
            count = max(dense, key=lambda part: part.numel()).shape[0] if dense else 0
        dense = [part for part in dense if part.shape[0] == count and part.numel()]
        digests = [xxh32() for _ in range(count if dense and count <= _MOST_ROWS else 0)]
        for part in dense if digests else ():
            host = _copyable(part, part.shape, part.stride()).resolve_conj().resolve_neg().contiguous().to("cpu")
            data, size = memoryview((ctypes.c_char * host.nbytes).from_address(host.data_ptr())), host.nbytes // count
            for row, digest in enumerate(digests):
                digest.update(data[row * size : (row + 1) * size])
        return [digest.intdigest() for digest in digests], max((part.numel() for part in dense), default=0)


@cache
def _plain_dispatch() -> tuple[Any, Any]:
    """Return the dispatch keys to include and to exclude, so that an op goes straight to its kernel."""
    core = sys.modules["torch"]._C
    keys, key = core.DispatchKeySet, core.DispatchKey
    # Those above `ADInplaceOrView` are autograd, autocast, the tracers and the transforms of `torch.func`.
    above = core._dispatch_keyset_full() - core._dispatch_keyset_full_after(key.ADInplaceOrView)
    return keys(key.BackendSelect), above | keys(key.Python)


class Unobserved:
    """Inside it, no mode, subclass, transform or tracer of the program's hears of what is done to a tensor."""

    def __enter__(self) -> None:
        core = sys.modules["torch"]._C
        self._guards = core.DisableTorchFunction(), core._ForceDispatchKeyGuard(*_plain_dispatch())
        self._jit_trace = core._get_tracing_state()
        if self._jit_trace:
            core._set_tracing_state(None)
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *exception: object) -> None:
        for guard in reversed(self._guards):
            guard.__exit__(None, None, None)
        if self._jit_trace:
            sys.modules["torch"]._C._set_tracing_state(self._jit_trace)


def _sizes(tensor: Any) -> tuple[int, ...] | None:
    """None for a nested tensor, which has no shape, or one with a number that is new each time."""
    return None if tensor.is_nested else tuple(sys.modules["torch"].Tensor.size(tensor))


def _parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    """Yield dense tensors that are safe to read, and bytes for what else sets the values, such as a scale."""
    torch = sys.modules["torch"]
    if torch._is_functional_tensor(tensor):  # what it wraps may lag behind a change made through a view
        raise UnreadableTensor
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        yield from _parts(torch._C._functorch.get_unwrapped(tensor), may_sync)
    elif torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        yield from _subclass_parts(tensor, may_sync)
    else:
        yield from _own_parts(tensor, may_sync)


def _all_parts(tensors: Any, may_sync: bool) -> Iterator[Any]:
    """Yield the parts of several tensors, with their shapes, so that a value which moves between them shows."""
    for tensor in tensors:
        yield str(_sizes(tensor)).encode()
        yield from _parts(tensor, may_sync)


def _own_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    torch = sys.modules["torch"]
    tensor = torch.Tensor.detach(tensor)  # a plain one: a subclass may override `shape`, `numel` and the like
    if tensor.is_meta or not (tensor.is_cpu or may_sync):
        raise UnreadableTensor
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        raise UnreadableTensor
    if tensor.is_nested:
        yield from _all_parts(tensor.unbind(), may_sync)
    elif tensor.is_mkldnn:
        yield tensor.to_dense()
    elif tensor.layout != torch.strided:
        yield from _sparse_parts(tensor, may_sync)
    elif tensor._is_zerotensor():
        yield torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
    elif tensor.device.type not in _DEVICES_WITH_STORAGE:
        yield tensor.to("cpu")
    elif tensor.is_quantized:
        yield from _quantized_parts(tensor, may_sync)
    else:
        _check_storage(tensor, _extent(tensor) * tensor.element_size())
        yield tensor


def _sparse_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    torch = sys.modules["torch"]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return _all_parts((tensor.values(), tensor.crow_indices(), tensor.col_indices()), may_sync)
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return _all_parts((tensor.values(), tensor.ccol_indices(), tensor.row_indices()), may_sync)
    as_stored = list(_all_parts((tensor._values(), tensor._indices()), may_sync))  # checks them for `coalesce`
    try:
        merged = tensor.coalesce()  # a copy, in which the order of the entries no longer counts
    except RuntimeError:  # a dtype that can't be added
        return iter(as_stored)
    return _all_parts((merged._values(), merged._indices()), may_sync)


def _quantized_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    torch = sys.modules["torch"]
    if per_byte := _VALUES_PER_BYTE.get(str(tensor.dtype)):
        if tensor.storage_offset() or not tensor.is_contiguous():  # strides can't point into a byte
            raise UnreadableTensor
        size = -(-tensor.numel() // per_byte)
        _check_storage(tensor, size)
        yield _view(tensor, torch.uint8, (size,), (1,))
    else:
        _check_storage(tensor, _extent(tensor) * tensor.element_size())
        yield tensor
    if tensor.qscheme() == torch.per_tensor_affine:
        yield repr((tensor.q_scale(), tensor.q_zero_point())).encode()
    else:
        yield repr(tensor.q_per_channel_axis()).encode()
        yield from _all_parts((tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()), may_sync)


def _subclass_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    """For a subclass that has a `__torch_dispatch__`. Of a DTensor, this yields the shard that this rank holds."""
    torch = sys.modules["torch"]
    if is_a(tensor, "torch._subclasses.fake_tensor", "FakeTensor"):
        raise UnreadableTensor
    if is_a(tensor, "torch.distributed._functional_collectives", "AsyncCollectiveTensor"):
        # Another thread may still be writing it, and to wait for that is to wait for the other ranks.
        if not tensor.completed and torch._C._distributed_c10d._get_work_registry_size():
            raise UnreadableTensor
        yield from _parts(tensor.elem, may_sync)
    elif is_a(tensor, "torch.nested._internal.nested_tensor", "NestedTensor"):
        yield from _jagged_parts(tensor, may_sync)
    elif is_a(tensor, "torch.masked", "MaskedTensor") and tensor._masked_data.layout == torch.strided:
        (data,), (mask,) = _parts(tensor._masked_data, may_sync), _parts(tensor._masked_mask, may_sync)
        yield from (data.masked_select(mask), mask)  # what is masked out may be anything
    else:
        yield from _wrapper_parts(tensor, may_sync)


def _jagged_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    if tensor._lengths is None:
        return _all_parts((tensor._values, tensor._offsets), may_sync)
    # With lengths, there are gaps between the rows, which may hold anything.
    (values,), (starts,), (lengths,) = (
        _parts(inner, may_sync) for inner in (tensor._values, tensor._offsets, tensor._lengths)
    )
    spans = zip(starts.tolist(), lengths.tolist(), strict=False)
    return _all_parts((values.narrow(tensor._ragged_idx - 1, start, length) for start, length in spans), may_sync)


def _wrapper_parts(tensor: Any, may_sync: bool) -> Iterator[Any]:
    """Yield the tensors and numbers that a subclass holds, and its own values if it has memory for them."""
    if hasattr(type(tensor), "__tensor_flatten__"):
        names, context = tensor.__tensor_flatten__()
        held = [*(getattr(tensor, name) for name in names), *_items(context)]
    else:
        held = [item for attribute in _attributes(tensor) for item in _items(attribute)]
    inner = [item for item in held if is_tensor(item)]
    if not inner or _has_memory(tensor):
        yield from _own_parts(tensor, may_sync)
    if inner:
        yield from _all_parts(inner, may_sync)
        yield repr([item for item in held if type(item) in (int, float)]).encode()


def _attributes(tensor: Any) -> list[Any]:
    slots = [member for cls in type(tensor).__mro__ if "__slots__" in vars(cls) for member in vars(cls).values()]
    names = [member.__name__ for member in slots if type(member).__name__ == "member_descriptor"]
    return [*vars(tensor).values(), *(getattr(tensor, name, None) for name in names)]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def _extent(tensor: Any) -> int:
    """Return how many elements its storage must have."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int(tensor.storage_offset() + last + 1)


def _has_memory(tensor: Any) -> bool:
    try:
        storage = sys.modules["torch"].Tensor.untyped_storage(tensor)
        return bool(storage.device.type != "meta" and storage.data_ptr())
    except RuntimeError:
        return False


@cache
def _msync() -> Any:
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return prototype(("msync", ctypes.CDLL(None)))


def _is_mapped(address: int, size: int) -> bool:
    """`msync` does nothing when asked not to wait, but it fails for memory that the process does not have."""
    if os.name != "posix":
        return True
    into_page = address % os.sysconf("SC_PAGE_SIZE")
    return bool(_msync()(address - into_page, size + into_page, _MS_ASYNC) == 0)


def _check_storage(tensor: Any, size: int) -> None:
    """Raise unless its storage has `size` bytes. FSDP frees storages, and leaves the tensors on them as they were."""
    if not tensor.numel():
        return
    storage = tensor.untyped_storage()
    if storage.nbytes() < size or not _has_memory(tensor):
        raise UnreadableTensor
    # Memory that is only lent to torch can be taken back, as by closing a `SharedMemory`.
    if tensor.is_cpu and not storage.resizable() and not _is_mapped(storage.data_ptr(), size):
        raise UnreadableTensor


def _view(tensor: Any, dtype: Any, sizes: Any, strides: Any) -> Any:
    """Return a plain tensor on the same memory, with no names, no quantizer and no gradient."""
    torch = sys.modules["torch"]
    view = torch.empty(0, dtype=dtype, device=tensor.device)
    view.set_(tensor.untyped_storage(), tensor.storage_offset(), sizes, strides)
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def _without_repeats(tensor: Any) -> tuple[list[int], list[int]]:
    """Return sizes and strides that reach the same memory, without the repeats that `expand` or `unfold` make."""
    sizes: list[int] = []
    strides: list[int] = []
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if stride == 0 or size == 1:
            continue
        if strides and stride % strides[0] == 0 and stride <= sizes[0] * strides[0]:
            sizes[0] += (size - 1) * stride // strides[0]
        else:
            sizes.insert(0, size)
            strides.insert(0, stride)
    return sizes, strides


def _pieces(view: Any, limit: int) -> Iterator[Any]:
    """Yield its values in row-major order, as contiguous host tensors of at most `limit` elements."""
    if view.numel() <= limit:
        yield view.resolve_conj().resolve_neg().contiguous().to("cpu")
    elif rows := limit // (view.numel() // view.shape[0]):
        for start in range(0, view.shape[0], rows):
            yield from _pieces(view[start : start + rows], limit)
    else:
        for index in range(view.shape[0]):
            yield from _pieces(view[index], limit)


def _copyable(tensor: Any, sizes: Any, strides: Any) -> Any:
    if tensor.is_conj() or tensor.is_neg():
        return _view(tensor, tensor.dtype, sizes, strides)
    return _view(tensor, getattr(sys.modules["torch"], _COPIED_AS[tensor.element_size()]), sizes, strides)


def _lies_in_order(tensor: Any) -> bool:
    """Whether host memory has its values as they are, one after another."""
    return bool(tensor.is_cpu and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()))


def _feed(digest: xxh3_64, tensor: Any) -> None:
    """Add the values of a dense tensor whose storage has been checked."""
    if not tensor.numel():
        return
    if _lies_in_order(tensor):
        digest.update((ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr()))
        return
    limit = _PIECE_BYTES // tensor.element_size()
    sizes, strides = tensor.shape, tensor.stride()
    if tensor.numel() > max(16 * limit, prod(_without_repeats(tensor)[0])):  # it could take hours to spell out
        digest.update(repr(strides).encode())
        sizes, strides = _without_repeats(tensor)
    for piece in _pieces(_copyable(tensor, sizes, strides), limit):
        _feed(digest, piece)


def _first_values(tensor: Any, count: int) -> list[Any]:
    if tensor.is_quantized or not tensor.numel():
        return []
    values: list[Any] = []
    try:
        if tensor.numel() == 1:  # a loss, probed at every step
            return [tensor.item()]
        for piece in _pieces(_copyable(tensor, tensor.shape, tensor.stride()), count):
            values += piece.view(-1).view(tensor.dtype).tolist()
            if len(values) >= count:
                break
    except RuntimeError:  # bits, and other dtypes that Python has no number for
        return []
    return values[:count]
