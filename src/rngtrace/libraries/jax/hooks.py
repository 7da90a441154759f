"""JAX. The hooks only read keys that have values, and add nothing to a function that is being traced."""

from __future__ import annotations

import operator
import sys
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from rngtrace.format.events import Level, SettingEvent, UnseenEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record import streams
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_state, unlocked
from rngtrace.isolation.stdlib import os
from rngtrace.libraries.jax import jitted, keys
from rngtrace.libraries.jax.profile import DETERMINISTIC, DETERMINISTIC_FLAG, KEY

_MAKERS, _DERIVERS = ("key", "PRNGKey"), ("split", "fold_in")
_NO_DRAWS = ("key_data",)
_COMPILED = "what JAX does with keys inside compiled code"


def _is_eager() -> bool:
    return bool(sys.modules["jax._src.core"].trace_state_clean())


@unlocked
def _whole_number(seed: Any) -> int | None:
    if not _is_eager() or thread_state.sampling:
        return None
    if type(seed) is int:
        return seed
    value = keys.on_the_host(seed)
    return int(value) if value is not None and value.dtype.kind in "iu" and not value.ndim else None


@unlocked
def _record_made(seeding: streams.Seeding, key: Any) -> None:
    if (value := keys.on_the_host(key)) is not None:
        keys.record_made(seeding, value.tobytes())


def _wrap_maker(original: Any) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        seed = _whole_number(args[0] if args else kwargs.get("seed"))
        seeding = None if seed is None else guarded(streams.prepare_seeding)(keys.LIBRARY, seed)
        if seeding and seeding.replaced:
            args, kwargs = (seeding.seed, *args[1:]), {name: kwargs[name] for name in kwargs if name != "seed"}
        try:
            key = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if seeding:
            _record_made(seeding, key)
        return key

    return traced


@unlocked
def _record_taken(name: str, key: Any, others: tuple[Any, ...], result: Any) -> None:
    value = None if _is_staged(result) else keys.on_the_host(key)
    if value is None:
        guarded(recorder.state_fact)(UnseenEvent(name=_COMPILED, library="jax"))
    elif name == "clone":
        keys.record_cloned(value.tobytes())
    elif name not in _DERIVERS:
        shapes = tuple(other for other in others if type(other) in (int, tuple))
        keys.record_use(value.tobytes(), value.tobytes()[:64].hex(), KEY, name, shapes)
    elif (children := keys.on_the_host(result)) is not None and children.size:
        rows = children.reshape(-1, children.shape[-1])
        keys.record_derived(value.tobytes(), [row.tobytes() for row in rows[:4096]])


def _is_staged(result: Any) -> bool:
    """Then even a key that has a value is not used now, but at each call of the compiled code."""
    while type(result).__name__ == "BatchTracer":
        result = result.val
    return type(result).__name__ == "DynamicJaxprTracer"


def _wrap_taker(name: str, original: Any) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        outermost, thread_state.sampling = not thread_state.sampling, True
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            thread_state.sampling = not outermost
        if outermost and recorder.context.level is not Level.SEEDS:
            _record_taken(name, args[0] if args else kwargs.get("key"), args[1:], result)
        return result

    return traced


def _leave_our_frames_out() -> None:
    """Of the locations in compiled code, on which its cache may depend, and of the tracebacks that JAX builds."""
    folder = os.path.join(sys.modules["rngtrace"].__path__[0], "")
    for name in ("jax._src.source_info_util", "jax._src.traceback_util"):
        if folder not in sys.modules[name]._exclude_paths:
            sys.modules[name].register_exclusion(folder)


@guarded
def _record_settings(*_: Any) -> None:
    """Called after a compilation, since JAX has let go of its devices by the time that the program has ended."""
    if not {"cuda", "rocm"}.isdisjoint(getattr(sys.modules["jax._src.xla_bridge"], "_backends", ())):
        flags = os.environ.get("XLA_FLAGS", "").split()
        is_on = DETERMINISTIC_FLAG in flags or DETERMINISTIC_FLAG.removesuffix("=true") in flags
        recorder.state_fact(SettingEvent(name=DETERMINISTIC, value=is_on))


def install(jax: ModuleType, patches: Patches, fresh: bool) -> None:
    _is_eager()  # raises if that has moved
    _leave_our_frames_out()
    functions = {name: value for name, value in vars(jax.random).items() if type(value) is FunctionType}
    wrappers: dict[Any, Any] = {functions[name]: _wrap_maker for name in _MAKERS}
    for name, function in functions.items():
        if function.__code__.co_varnames[:1] == ("key",) and name not in _NO_DRAWS:
            wrappers[function] = partial(_wrap_taker, name)
    patches.wrap_everywhere(wrappers)
    compiler = sys.modules["jax._src.pjit"]
    if hasattr(compiler, "_run_python_pjit"):  # without it, the verdict says that compiled code was not seen
        patches.wrap(compiler, "_run_python_pjit", observe(jitted.before_first_run, _record_settings))
        patches.wrap_calls(type(jax.jit(operator.neg)), jitted.wrap_call)
