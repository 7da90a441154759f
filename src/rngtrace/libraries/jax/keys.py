"""JAX's keys as streams.

A key is a value, so it is known by its bits. Making one from a seed opens a stream. Each line that splits or folds its
descendants has one stream below that, however often it runs. Each use of a key for numbers is a stream of one draw
whose state is the key, so a key that is used again shows as two streams that start alike.
"""

from __future__ import annotations

import sys
from functools import cache
from itertools import count
from typing import Any

from rngtrace.format.events import Action, Origin, StreamEvent
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, record_draw
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import LiveStack, current_stack, library_call
from rngtrace.libraries.jax.profile import KEY

_MAX_KEYS = 8192
_MAX_ELEMENTS = 1 << 16


class Key:
    """What the library's streams take for a generator."""

    def __init__(self, parent: streams.LiveStream | None, lines: dict[LiveStack, streams.LiveStream]) -> None:
        self.parent, self.lines = parent, lines  # all keys from one seed share `lines`
        self.type, self.state = KEY, ""
        self.clones = 0  # that have not been used yet


class _Jax(streams.Library):
    name = "jax"

    def type_name(self, generator: Key) -> str:
        return generator.type

    def global_name(self, generator: Key) -> None:
        return None

    def state_digest(self, generator: Key) -> str:
        return generator.state


LIBRARY = _Jax()
_keys: dict[bytes, Key] = {}  # the latest
recorder.on_change.append(_keys.clear)
_clone_numbers = count(1)
_method = cache(lambda name: Method(LIBRARY, name))


def on_the_host(value: Any) -> Any:
    """A copy as a numpy array. None for a tracer, and for what is large, deleted, or on another host.

    It may wait for a device, so it is called outside the recorder's lock.
    """
    jax = sys.modules["jax"]
    while type(value).__name__ == "BatchTracer":  # under an eager vmap, it holds the whole batch
        value = value.val
    value = getattr(value, "_base_array", value)  # `key_data` would add to a function that is being traced
    if isinstance(value, jax.core.Tracer) or getattr(value, "size", 1) > _MAX_ELEMENTS:
        return None
    if isinstance(value, jax.Array) and (value.is_deleted() or not value.is_fully_addressable):
        return None
    is_numbers = isinstance(value, jax.Array | int | float) or type(value).__module__ == "numpy"
    return sys.modules["numpy"].array(jax.device_get(value)) if is_numbers else None


def _remember(bits: bytes, key: Key) -> None:
    _keys.pop(bits, None)
    _keys[bits] = key
    if len(_keys) > _MAX_KEYS:
        del _keys[next(iter(_keys))]


def _find(bits: bytes) -> Key:
    """One that came out of compiled code is taken to descend from the key that was handled last."""
    key = _keys.get(bits)
    if key is None:
        last = next(reversed(_keys.values()), None)
        key = Key(last.parent, last.lines) if last else Key(None, {})
    _remember(bits, key)
    return key


def _open_below(parent: streams.LiveStream | None, key: Key, stack: LiveStack) -> streams.LiveStream:
    event = StreamEvent(action=Action.SPAWN, source=Origin.STATE, state=key.state, call=library_call())
    event.parent = parent.address if parent else None
    return streams.open_stream(LIBRARY, key, event, stack)


@guarded
def record_made(seeding: streams.Seeding, bits: bytes) -> None:
    root = Key(None, {})
    seeding.commit(root, Action.NEW)
    _remember(bits, Key(LIBRARY.streams[id(root)], {}))


@guarded
def record_derived(bits: bytes, children: list[bytes]) -> None:
    key, stack = _find(bits), current_stack()
    if stack not in key.lines:
        line = Key(None, {})
        line.state = children[0].hex()
        key.lines[stack] = _open_below(key.parent, line, stack)
    is_a_clone, key.clones = key.clones > 0, max(key.clones - 1, 0)
    for child in children[: _MAX_KEYS // 2]:
        made = Key(key.lines[stack], key.lines)
        made.clones = is_a_clone + (_keys[child].clones if child in _keys else 0)
        _remember(child, made)


@guarded
def record_cloned(bits: bytes) -> None:
    """`jax.random.clone` says that the key is used once more on purpose."""
    _find(bits).clones += 1


@guarded
def record_use(bits: bytes, state: str, type: str, name: str, args: tuple[Any, ...] = ()) -> None:
    """`state` is all that the numbers depend on, which for a jitted function may be more than the key."""
    key = _find(bits)
    if key.clones:
        key.clones, state = key.clones - 1, f"{state} clone {next(_clone_numbers)}"
    key.type, key.state = type, state
    _open_below(key.parent, key, current_stack())
    record_draw(_method(name), key, args)
