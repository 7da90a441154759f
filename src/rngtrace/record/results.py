"""Record scopes, probed values, and what optimizers and envs produce."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from xxhash import xxh3_64, xxh3_64_intdigest

from rngtrace.format.codec import plain
from rngtrace.format.events import ProbedValue, ProbeEvent, ScopeEvent, WatchEvent
from rngtrace.libraries.known import BOOKKEEPING_WITHIN
from rngtrace.record.interruptions import is_from_signal_handler
from rngtrace.record.recorder import guarded, recorder, scope_path, thread_name, thread_state
from rngtrace.record.stacks import current_stack, program_frames

_MAX_LEAVES = 2000
_MAX_DEPTH = 8
_SKIPPED = object()
_SAMPLED_BYTES = 1 << 16
# Entries of a metrics dict, such as RLlib's, that differ in every run by their nature.
_VOLATILE = re.compile(
    r"(^|_)(time|timers?|timestamp|date|duration|elapsed|throughput|fps|pid|hostname|ip|perf|latency)(_|$)"
    r"|_ms$|_per_sec|^trial_id$|^config$"
)


def label_of(name: object, value: object) -> str:
    try:
        return plain(str(name) if value is None else f"{name} {value}", 200)
    except Exception:
        return "?"


def enter_scope(scope: object) -> None:
    thread_state.scopes.append(scope)
    _record_scope()


def exit_scope(scope: object) -> None:
    if scope in thread_state.scopes:  # coroutines leave their scopes in any order
        thread_state.scopes.remove(scope)
        _record_scope()


@guarded
def _record_scope() -> None:
    recorder.emit(ScopeEvent(path=scope_path(), thread=thread_name()))


def _tensor_bytes(tensor: Any, whole: bool) -> bytes | None:
    """None for data that is not on the host: reading it would force a sync."""
    torch = sys.modules["torch"]
    try:
        with torch._C.DisableTorchFunction():
            if tensor.device.type != "cpu" or tensor.layout != torch.strided:
                return None
            if not tensor.is_contiguous():
                tensor = tensor.detach().contiguous()
            size = tensor.numel() * tensor.element_size()
            address = tensor.data_ptr()
    except RuntimeError:  # a functorch wrapper or a fake tensor has no memory
        return None
    if not address:
        return None
    if whole or size <= 2 * _SAMPLED_BYTES:
        return ctypes.string_at(address, size)
    return ctypes.string_at(address, _SAMPLED_BYTES) + ctypes.string_at(address + size - _SAMPLED_BYTES, _SAMPLED_BYTES)


def _read(value: Any, whole: bool) -> tuple[bytes, str] | None:
    """A value's exact bytes and a short text for it; None if it can't be compared."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.hasobject:
            return None
        text = repr(value.item()) if whole and value.size == 1 else f"array{value.shape}"
        return str(value.shape).encode() + value.tobytes(), text
    if torch and isinstance(value, torch.Tensor):
        data = _tensor_bytes(value, whole)
        if data is None:
            return None
        shape = tuple(value.shape)
        return str(shape).encode() + data, repr(value.item()) if whole and value.numel() == 1 else f"tensor{shape}"
    if isinstance(value, int) and value.bit_length() > 256:
        return hex(value).encode(), "a large integer"
    if value is None or isinstance(value, bool | int | float | complex):
        return repr(value).encode(), repr(value)
    if isinstance(value, str | bytes):  # text may be private, so only its digest is kept
        return value.encode(errors="replace") if isinstance(value, str) else value, type(value).__name__
    return None


def _leaves(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(f"{name}/{key}", _SKIPPED if _VOLATILE.search(str(key)) else value[key], depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list | tuple):
        if all(type(item) in (int, float, bool) for item in value):
            yield name, repr(value).encode()
        else:
            for index, item in enumerate(value):
                yield from _leaves(f"{name}/{index}", item, depth + 1)
    else:
        yield name, value


def record_probe(name: object, value: object) -> None:
    """Reading may run the program's code, so it happens outside the lock, and a failure costs only this probe."""
    if not recorder.on:
        return
    name = label_of(name, None)
    values: dict[str, ProbedValue] = {}
    unread = []
    try:
        for number, (leaf, item) in enumerate(islice(_leaves(name, value), _MAX_LEAVES + 1)):
            if number == _MAX_LEAVES:
                unread.append(f"{name} past its first {_MAX_LEAVES} entries")
            elif read := _read(item, whole=True):
                values[plain(leaf)] = ProbedValue(hex(xxh3_64_intdigest(read[0])), plain(read[1], 80))
            else:
                unread.append(plain(leaf))
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        unread.append(name)
    _write_probe(name, values, unread)


@guarded
def _write_probe(name: str, values: dict[str, ProbedValue], unread: list[str]) -> None:
    probe = ProbeEvent(
        name=name,
        values=values,
        unread=unread[:10] or None,
        stack=recorder.stack_id(current_stack()),
        thread=thread_name(),
        scope=scope_path() or None,
    )
    recorder.emit(probe)


_watches: dict[tuple[str, int], int] = {}
recorder.on_change.append(_watches.clear)


@guarded
def digest_of(value: object) -> int:
    digest = xxh3_64()
    for _, item in islice(_leaves("", value), _MAX_LEAVES):
        if read := _read(item, whole=False):
            digest.update(read[0])
    return digest.intdigest()


@guarded
def record_result(name: str, value: object) -> None:
    """Log a digest of something that the program computed, in its place among the draws."""
    if any(code.module in BOOKKEEPING_WITHIN for _, code in program_frames()):  # an env checker resets with no seed
        return
    key = (name, thread_state.number)
    if key not in _watches:
        _watches[key] = next(recorder.ids)
        stack = recorder.stack_id(current_stack())
        recorder.emit(WatchEvent(id=_watches[key], name=plain(name), stack=stack, thread=thread_name()))
    recorder.log_draw(_watches[key], digest_of(value) or 0)
