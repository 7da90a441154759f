"""numba. Compiled code has two Mersenne Twisters in each thread, which it seeds and draws from with no Python call.

So a call of a compiled function counts as one draw if a state has moved across it. A seeding shows in the state's
`is_initialized` field: numba only tests it for zero and sets it to 1 when it seeds, so it is kept at 2 in between.
"""

from __future__ import annotations

import sys
import threading
from functools import cache
from types import ModuleType
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.format.events import UNSEEN, Action, Origin, StreamEvent, UnseenEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, record_draw
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import current_stack, library_call
from rngtrace.isolation.stdlib import ctypes, os

# numba's `rnd_state_t` in 32-bit words: an index, 624 words of state, a cached normal, and the flag.
_WORDS, _HAS_GAUSS, _FLAG = 624, 625, 628
_SEEDED, _SEEN = 1, 2
_ADDRESS_OF = {"np.random": "rnd_get_np_state_ptr", "random": "rnd_get_py_state_ptr"}


class _Twister:
    """Its memory goes with its thread, so only that thread reads it. Others get the digest that it last took."""

    def __init__(self, name: str) -> None:
        self.name, self.process, self.generation, self.digest = name, "", -1, ""
        self.address = self.initialise()
        self.words = memoryview((ctypes.c_char * (4 * (_FLAG + 1))).from_address(self.address)).cast("B").cast("I")
        self.head = (0, 0, 0)

    def initialise(self) -> int:
        """From OS entropy, if it has no state yet."""
        return int(getattr(LIBRARY.helpers, _ADDRESS_OF[self.name])())

    def has_moved(self) -> bool:
        words = self.words
        return words[_FLAG] != _SEEN or (words[0], words[1], words[_HAS_GAUSS]) != self.head

    def take_note(self) -> None:
        words = self.words
        words[_FLAG], self.head = _SEEN, (words[0], words[1], words[_HAS_GAUSS])
        self.digest = xxh3_64_hexdigest(words[:_FLAG])

    @property
    def is_untouched_entropy(self) -> bool:
        return (self.words[0], self.words[1]) == (_WORDS, 1 << 31) and self.given_seed is None

    @property
    def given_seed(self) -> int | None:
        """It can be read off until the first draw."""
        index, seed, following = self.words[:3]
        return seed if index == _WORDS and following == (1812433253 * (seed ^ seed >> 30) + 1) & 0xFFFFFFFF else None


class _Numba(streams.Library):
    name = "numba"
    helpers: Any = None
    fresh = False

    def type_name(self, generator: _Twister) -> str:
        return generator.name

    def global_name(self, generator: _Twister) -> str:
        return f"numba's own {generator.name}"

    def global_key(self, generator: _Twister) -> str:
        return generator.name

    def state_digest(self, generator: _Twister) -> str:
        return generator.digest

    def snapshot(self, generator: _Twister) -> Any:
        return generator.words[:_FLAG].tolist()

    def restore(self, generator: _Twister, snapshot: Any) -> None:
        if generator in _this_thread.twisters:
            for index, word in enumerate(snapshot[:_FLAG]):
                generator.words[index] = word
            generator.take_note()

    def seems_seeded(self, generator: _Twister) -> bool:
        return not generator.is_untouched_entropy

    def seed(self, generator: _Twister, seed: int) -> None:
        self.helpers.rnd_seed(generator.address, seed if seed < 1 << 32 else seed.to_bytes(self.entropy_bytes, "big"))
        generator.take_note()


LIBRARY = _Numba()


class _ThisThread(threading.local):
    twisters: tuple[_Twister, ...] = ()


_this_thread = _ThisThread()


@cache
def _method(name: str) -> Method:
    method = Method(LIBRARY, name)
    method.digest = lambda args, kwargs, result: args[0]
    return method


def _meet(twister: _Twister) -> None:
    """For the first time in this process. A fork has thrown the state away."""
    forked, twister.process = bool(twister.process), recorder.process_id
    twister.initialise()
    twister.take_note()
    LIBRARY.streams.pop(id(twister), None)
    if (LIBRARY.fresh or forked) and twister.is_untouched_entropy:
        seeding = streams.prepare_seeding(LIBRARY, None, never_seeded=twister.name)
        seeding.event.forked = forked
        LIBRARY.seed(twister, seeding.seed)  # type: ignore[arg-type]
        seeding.commit(twister, Action.NEW)


def _record_move(twister: _Twister, name: str, parallel: bool = False) -> None:
    seed, before = twister.given_seed, twister.digest
    was_seeded = twister.words[_FLAG] == _SEEDED
    twister.take_note()
    if was_seeded and seed is not None:
        seeding = streams.prepare_seeding(LIBRARY, seed)
        LIBRARY.seed(twister, seeding.seed)  # type: ignore[arg-type]
        seeding.commit(twister, Action.RESEED)
        return
    # Which turns of a parallel loop this thread took may be left to chance.
    after = "" if parallel else twister.digest
    if was_seeded:  # and drawn from in the same call, so the state that it has reached must stand for the seed
        event = StreamEvent(action=Action.RESEED, source=Origin.SEED, state=after, call=library_call())
        streams.open_stream(LIBRARY, twister, event, current_stack())
    twister.digest = after if was_seeded else before
    try:
        record_draw(_method(name), twister, (int(after or "0", 16),))
    finally:
        twister.take_note()


@guarded
def _catch_up() -> None:
    """With what has happened since the last call: a new thread, a fork, a new block, or a draw by a ufunc."""
    if sys.modules["os"].urandom != os.urandom:  # numba would call the program's mock, and abort if that fails
        return
    _this_thread.twisters = _this_thread.twisters or tuple(map(_Twister, _ADDRESS_OF))
    for twister in _this_thread.twisters:
        if twister.process != recorder.process_id:
            _meet(twister)
        elif twister.has_moved():
            _record_move(twister, UNSEEN)
        twister.generation = recorder.generation
        streams.stream_of(LIBRARY, twister)  # a block must have the state before the call moves it


@guarded
def _after_call(dispatcher: Any) -> None:
    for twister in filter(_Twister.has_moved, _this_thread.twisters):
        if twister.process == recorder.process_id:
            _record_move(twister, dispatcher.py_func.__name__, bool(dispatcher.targetoptions.get("parallel")))


def _wrap_call(original: Any) -> Any:
    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        twisters = _this_thread.twisters
        try:
            if not twisters or twisters[0].generation != recorder.generation or _either_moved(*twisters):
                _catch_up()
                twisters = _this_thread.twisters
            try:
                return original(self, *args, **kwargs)
            finally:
                if twisters and _either_moved(*twisters):
                    _after_call(self)
        except BaseException as error:
            hide_frame(error)
            raise

    return __call__


def _either_moved(first: _Twister, second: _Twister) -> bool:
    return first.has_moved() or second.has_moved()


def _take_stock() -> None:
    if _this_thread.twisters and _this_thread.twisters[0].process == recorder.process_id:
        _catch_up()
    if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", False):
        recorder.state_fact(UnseenEvent(name="the generators of numba's parallel threads", library="numba"))


def _test_layout() -> None:
    """Raises if this numba keeps its state otherwise. It only reads."""
    twister = _Twister("np.random")
    index, words = LIBRARY.helpers.rnd_get_state(twister.address)
    if twister.words[: _WORDS + 1].tolist() != [index, *words] or twister.words[_FLAG] not in (_SEEDED, _SEEN):
        raise RuntimeError("its generator's state is laid out in an unknown way")


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    global _this_thread
    LIBRARY.helpers, LIBRARY.fresh, _this_thread = sys.modules["numba._helperlib"], fresh, _ThisThread()
    _test_layout()
    patches.wrap_calls(module.Dispatcher, _wrap_call)
    patches.settings = _take_stock
    if fresh:  # a ufunc may draw before any function is called
        _catch_up()
