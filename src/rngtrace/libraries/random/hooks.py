"""The standard library's `random`."""

from __future__ import annotations

import _random
import sys
from array import array
from itertools import islice
from types import ModuleType
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.format.codec import plain
from rngtrace.format.events import Action, Origin, StreamEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import draw, observe
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, leave_stream
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import program_frames
from rngtrace.libraries.random.twister import was_just_seeded

_Core: Any = _random.Random
_seed, _getstate, _setstate = _Core.seed, _Core.getstate, _Core.setstate

_SELECTIONS = ("choice", "choices", "sample", "shuffle")
_INTEGERS = ("getrandbits", "randint", "randrange")
_OTHERS = ("random", "randbytes", "uniform", "triangular", "gauss")
_WARNING = ("randrange", "sample") if sys.version_info < (3, 12) else ()
_COPYING = ("__setstate__", "__deepcopy__", "__copy__")
_SHA512_BITS = 512


class _Random(streams.Library):
    name = "random"
    can_be_redrawn = True
    module: Any = None

    def global_name(self, generator: Any) -> str | None:
        return "the global stream of random" if generator is self.module._inst else None

    def anchor(self, generator: Any) -> object | None:
        return generator if type(generator).__weakrefoffset__ else None

    def is_traced(self, generator: Any) -> bool:
        # Above all SystemRandom, whose output is secret and whose state is unused.
        return isinstance(generator, _Core) and not isinstance(generator, self.module.SystemRandom)

    def seems_seeded(self, generator: Any) -> bool:
        return was_just_seeded(_getstate(generator))

    def seed(self, generator: Any, seed: int) -> None:
        _seed(generator, seed)

    def state_digest(self, generator: Any) -> str:
        return xxh3_64_hexdigest(array("I", _getstate(generator)))

    def snapshot(self, generator: Any) -> Any:
        return {"state": _getstate(generator), "gauss": getattr(generator, "gauss_next", None)}

    def restore(self, generator: Any, snapshot: Any) -> None:
        _setstate(generator, tuple(snapshot["state"]))
        if hasattr(generator, "gauss_next"):
            generator.gauss_next = snapshot["gauss"]


LIBRARY = _Random()


def _as_text(seed: int) -> str | None:
    """`Random.seed` turns a string into its bytes followed by their SHA-512; this undoes that."""
    head = seed >> _SHA512_BITS
    if head <= 0:
        return None
    text = head.to_bytes((head.bit_length() + 7) // 8, "big").decode(errors="replace")
    return plain(repr(text), 100) if text.isprintable() and "\ufffd" not in text else None


@guarded
def _begin(generator: Any, value: Any) -> tuple[streams.Seeding, Action] | None:
    if not LIBRARY.is_traced(generator) or not (value is None or isinstance(value, int | float)):
        return None
    leave_stream(LIBRARY, generator)
    if value is None and generator is LIBRARY.module._inst and _is_forking():
        seeding = streams.prepare_seeding(LIBRARY, None, never_seeded="random")
        seeding.event.forked = True
        return seeding, Action.RESEED
    text = None
    if isinstance(value, float):
        value, text = float.__hash__(value) & (2 * sys.maxsize + 1), float.__repr__(value)
    elif value is not None:
        value = int.__abs__(value)
        text = _as_text(value)
    seeding = streams.prepare_seeding(LIBRARY, value)
    seeding.event.text = None if seeding.replaced else text
    constructing = any(code.code.co_name == "__init__" and code.is_layered for _, code in _callers())
    return seeding, Action.NEW if constructing else Action.RESEED


def _callers() -> Any:
    return islice(program_frames(), 3)


def _is_forking() -> bool:
    """`random` reseeds its global stream once in each forked child, before the child does anything else."""
    stream = LIBRARY.streams.get(id(LIBRARY.module._inst))
    return bool((stream.process if stream else _installed_in) != recorder.process_id)


def _wrap_seed(original: Any) -> Any:
    def seed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        begun = _begin(self, args[0] if args else None) if len(args) < 2 and not kwargs else None
        try:
            result = original(self, begun[0].seed) if begun and begun[0].replaced else original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if begun:
            begun[0].commit(self, begun[1])
        return result

    return seed


@guarded
def _after_setstate(result: None, generator: Any, *state: Any) -> None:
    if LIBRARY.is_traced(generator):
        copying = any(code.code.co_name in _COPYING for _, code in _callers())
        streams.record_state_change(LIBRARY, generator, Action.COPY if copying else Action.RESTORE)


_installed_in = ""


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    global _installed_in
    LIBRARY.module, _installed_in = module, recorder.process_id
    # Seeding and state go through the C base class, so names that were bound earlier are seen too.
    patches.wrap(_Core, "seed", _wrap_seed)
    patches.wrap(_Core, "getstate", observe(after=lambda _, generator: streams.record_save(LIBRARY, generator)))
    patches.wrap(_Core, "setstate", observe(lambda self, *_: leave_stream(LIBRARY, self), _after_setstate))
    variates = [name for name in vars(module.Random) if name.endswith("variate")]
    for name in (*_SELECTIONS, *_INTEGERS, *_OTHERS, *variates):
        method = Method(LIBRARY, name, selects=name in _SELECTIONS, gives_seeds=name in _INTEGERS)
        patches.wrap(
            _Core if name in vars(_Core) else module.Random, name, draw(method, module.Random, warns=name in _WARNING)
        )
    patches.rebind(module._inst, [module], everywhere=True)
    if fresh and not recorder.files:  # a file that opens later gets the whole state
        streams.open_stream(LIBRARY, module._inst, StreamEvent(action=Action.NEW, source=Origin.NEVER_SEEDED), None)
    elif fresh:
        # As random as the state that it replaces, and short enough to record.
        seeding = streams.prepare_seeding(LIBRARY, None, never_seeded="random")
        _seed(module._inst, seeding.seed)
        seeding.commit(module._inst, Action.NEW)
    else:
        streams.watch(LIBRARY, module._inst)
