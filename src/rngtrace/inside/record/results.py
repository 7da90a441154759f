"""Record scopes, probed values, and what optimizers and envs produce."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from rngtrace.format.codec import plain
from rngtrace.format.events import ProbedValue, ProbeEvent, ScopeEvent, UnseenEvent, WatchEvent
from rngtrace.inside.record.interruptions import Passing, is_from_signal_handler
from rngtrace.inside.record.recorder import guarded, open_scopes, recorder, scope_path, thread_name
from rngtrace.inside.record.stacks import current_stack, program_frames, this_thread
from rngtrace.isolation.stdlib import re
from rngtrace.libraries.known import BOOKKEEPING_WITHIN
from rngtrace.libraries.torch import graphs, tensors

_MAX_LEAVES = 2000
_MAX_DEPTH = 8
_SKIPPED = object()
# Entries of a metrics dict, such as RLlib's, that differ in every run by their nature.
_VOLATILE = re.compile(
    r"(^|_)(time|timers?|timestamp|date|duration|elapsed|throughput|fps|pid|hostname|ip|perf|latency)(_|$)"
    r"|_ms$|_per_sec|^trial_id$|^config$"
)


class _Numbers(bytes):
    """A list of plain numbers, as it is written."""


@graphs.run_while_compiling
def can_record_here(what: str) -> bool:
    """False inside a compiled graph that a call of the tracer's would break. The trace then says what it lacks."""
    if not graphs.is_in_unbreakable_graph():
        return True
    guarded(recorder.state_fact)(UnseenEvent(name=f"{what} inside a compiled graph"))
    return False


def label_of(name: object, value: object) -> str:
    try:
        if not can_record_here("scopes"):
            return "?"
        return plain(str(name) if value is None else f"{name} {value}", 200)
    except Exception:
        return "?"


def enter_scope(scope: object) -> None:
    if can_record_here("scopes"):
        open_scopes.set((*open_scopes.get(), scope))
        _record_scope()


def exit_scope(scope: object) -> None:
    # Generators leave their scopes in any order.
    if can_record_here("scopes") and scope in open_scopes.get():
        open_scopes.set(tuple(other for other in open_scopes.get() if other is not scope))
        _record_scope()


@guarded
def _record_scope() -> None:
    recorder.emit(ScopeEvent(path=scope_path(), thread=thread_name()))


def read_tensor(tensor: Any, shown: int = 0, with_shape: bool = False) -> tensors.TensorReading | None:
    """None if it can't be read. Only `check` may wait for a device: plain tracing never syncs."""
    with Passing(Exception):
        return tensors.read(tensor, may_sync=recorder.context.results, shown=shown, with_shape=with_shape)
    return None


def _tensor_text(reading: tensors.TensorReading) -> str:
    return repr(reading.first[0]) if reading.is_one_value else f"tensor{reading.shape}"


def _lost_its_memory(array: Any) -> bool:
    """Whether a numpy array lies in a mapping that was closed, as that of a `SharedMemory` is at its end."""
    owner = array
    while isinstance(owner, sys.modules["numpy"].ndarray):
        owner = owner.base
    mmap = sys.modules.get("mmap")
    return bool(mmap and isinstance(owner, mmap.mmap) and owner.closed)


def read_value(value: Any, described: bool) -> tuple[bytes, str] | None:
    """Bytes that stand for the whole value, and a short text for it; None if it can't be compared."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.hasobject or _lost_its_memory(value):
            return None
        text = repr(value.item()) if described and value.size == 1 else f"array{value.shape}"
        return str(value.shape).encode() + value.tobytes(), text
    if tensors.is_tensor(value):
        reading = read_tensor(value, shown=1 if described else 0)
        return (reading.shape.encode() + reading.digest.digest(), _tensor_text(reading)) if reading else None
    if isinstance(value, int) and value.bit_length() > 256:
        return hex(value).encode(), "a large integer"
    if value is None or isinstance(value, bool | int | float | complex):
        return repr(value).encode(), repr(value)
    if isinstance(value, _Numbers):
        return value, value[:80].decode()
    if isinstance(value, str | bytes):  # text may be private, so only its digest is kept
        return value.encode(errors="replace") if isinstance(value, str) else value, type(value).__name__
    return None


def _opened(value: Any) -> Any:
    """What a model, a table or a record holds."""
    if tensors.is_tensor(value):  # even to ask for its dtype shows in a function mode
        return value
    if tensors.is_module(value):
        return tensors.state_of(value)
    if type(value).__module__.startswith(("pandas.", "polars.")) and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if getattr(getattr(value, "dtype", None), "hasobject", False):
        return value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else value


def _leaves(name: str, value: Any, depth: int = 0, opening: bool = False) -> Iterator[tuple[str, Any]]:
    """Probes don't open objects: their leaves are compared with those of stored traces, which lack them."""
    value = _opened(value) if opening else value
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(
                f"{name}/{key}", _SKIPPED if _VOLATILE.search(str(key)) else value[key], depth + 1, opening
            )
    elif depth < _MAX_DEPTH and isinstance(value, list | tuple):
        if all(type(item) in (int, float, bool) for item in value):
            yield name, _Numbers(repr(value).encode())
        else:
            for index, item in enumerate(value):
                yield from _leaves(f"{name}/{index}", item, depth + 1, opening)
    else:
        yield name, value


def _probed(value: Any) -> ProbedValue | None:
    if tensors.is_tensor(value):  # stored traces have a digest of the shape and the bytes themselves
        reading = read_tensor(value, shown=1, with_shape=True)
        return ProbedValue(hex(reading.digest.intdigest()), plain(_tensor_text(reading), 80)) if reading else None
    read = read_value(value, described=True)
    return ProbedValue(hex(xxh3_64_intdigest(read[0])), plain(read[1], 80)) if read else None


def record_probe(name: object, value: object) -> None:
    if can_record_here("probes"):
        _record_probe(name, value)


@graphs.run_outside_graphs
def _record_probe(name: object, value: object) -> None:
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
            elif probed := _probed(item):
                values[plain(leaf)] = probed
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


class _Watch(NamedTuple):
    id: int
    digest: xxh3_64  # of all its values so far


_watches: dict[tuple[str, int], _Watch] = {}
recorder.on_change.append(_watches.clear)


def _feed(digest: xxh3_64, value: object) -> bool:
    """Returns whether all of it could be read."""
    whole = True
    for _, item in _leaves("", value, opening=True):
        if read := read_value(item, described=False):
            digest.update(read[0])
        whole = whole and (read is not None or item is _SKIPPED)
    return whole


@guarded
def describe_returned(value: object) -> ProbedValue:
    digest = xxh3_64()
    if not _feed(digest, value):
        recorder.emit(UnseenEvent(name="objects in the returned value"))
    shown = [
        read[1] for _, item in islice(_leaves("", value, opening=True), 8) if (read := read_value(item, described=True))
    ]
    return ProbedValue(digest.hexdigest(), ", ".join(shown))


@guarded
def record_result(name: str, value: object) -> None:
    """Log a digest of something that the program computed, in its place among the draws.

    The log has room for 16 bits, which is enough to find the step. Each digest covers all earlier values too, so a
    difference that one misses shows in the next, and the whole last digest is written when the process ends.
    """
    if any(code.module in BOOKKEEPING_WITHIN for _, code in program_frames()):  # an env checker resets with no seed
        return
    key = (name, this_thread.number)
    if key not in _watches:
        _watches[key] = _Watch(next(recorder.ids), xxh3_64())
        stack = recorder.stack_id(current_stack())
        recorder.emit(
            WatchEvent(
                id=_watches[key].id,
                name=plain(name),
                stack=stack,
                thread=thread_name(),
                chained=not recorder.context.states,
            )
        )
    watch = _watches[key]
    if recorder.context.states:  # a resumed run lacks the earlier values
        watch.digest.reset()
    if not _feed(watch.digest, value):
        recorder.state_fact(UnseenEvent(name=f"some of {name}"))
    recorder.totals[str(watch.id)] = watch.digest.hexdigest()
    recorder.log_draw(watch.id, watch.digest.intdigest())
