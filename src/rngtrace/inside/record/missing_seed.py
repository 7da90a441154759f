"""Follow a seed of None outwards, to the call that left it out.

`default_rng(seed)` is rarely the line to fix. Blame passes to the caller for as long as a function was itself left
without a seed and would have used one. An object that makes its generator lazily was left without one when it was
built, long before. That call is seen only in a run that is told which classes to watch.
"""

from __future__ import annotations

from functools import lru_cache
from sys import gettrace, settrace
from threading import settrace as settrace_in_new_threads
from types import CodeType, FrameType
from typing import Any, NamedTuple

from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import Code, LiveStack, current_stack, program_frames, read_locals
from rngtrace.isolation.stdlib import dis, inspect
from rngtrace.libraries.known import HANDS_SEED_ON

_SEED_WORDS = {"seed", "seeds", "seeder", "rng", "prng", "generator", "entropy", "randomstate"}
_SEED_NAMES = {"random_state", "np_random", "rs", "rnd", "gen"}
_STARRED_CALL = dis.opmap["CALL_FUNCTION_EX"]


class Lack(NamedTuple):
    """Where a seed was left out. The fields are those of a `stream` event."""

    blame: int = 0
    parameter: str | None = None
    offered: str | None = None
    lazy: str | None = None
    stack: LiveStack | None = None  # if not the current one


def _names_a_seed(name: str) -> bool:
    return name.lstrip("_") in _SEED_NAMES or not _SEED_WORDS.isdisjoint(name.lower().split("_"))


@lru_cache(maxsize=2048)
def _seed_parameters(code: CodeType) -> list[str]:
    """One that the function never reads is of no use."""
    names = list(filter(_names_a_seed, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]))
    if not names or "locals" in code.co_names:
        return names
    loads = (each.argval for each in dis.get_instructions(code) if "LOAD_FAST" in each.opname)
    read = {name for load in loads for name in (load if isinstance(load, tuple) else [load])}
    return [name for name in names if name in read or name in code.co_cellvars]


@lru_cache(maxsize=2048)
def _seed_attributes(code: CodeType) -> list[str]:
    is_a_method = code.co_varnames[:1] == ("self",) and code.co_name != "__init__"
    return list(filter(_names_a_seed, code.co_names)) if is_a_method else []


def _left_as_none(frame: FrameType) -> str | None:
    """The parameter to give, if the function has seed parameters and all are None."""
    names = _seed_parameters(frame.f_code)
    values = read_locals(frame, names) if names else {}
    if not names or any(values.get(name, 0) is not None for name in names):
        return None
    return next((name for name in names if "seed" in name), names[0])


def _hands_keywords_on(frame: FrameType, code: Code) -> bool:
    """A library's decorator or factory that is calling with its `**kwargs` would hand a seed on too."""
    takes_any = not code.user and frame.f_code.co_flags & inspect.CO_VARKEYWORDS
    return bool(takes_any) and frame.f_code.co_code[frame.f_lasti] == _STARRED_CALL


def _offered(frames: list[tuple[FrameType, Code]]) -> str | None:
    """The seed parameter that the user's call into a library left out."""
    inside = next((frames[:depth] for depth, (_, code) in enumerate(frames) if code.user), [])
    for frame, code in reversed(inside):
        if (name := _left_as_none(frame)) or not _hands_keywords_on(frame, code):
            return name
    return None


def _lazy_owner(frame: FrameType) -> Any:
    """The object whose method this is, if that reads a seed or a generator of its own which is None."""
    names = _seed_attributes(frame.f_code)
    owner = read_locals(frame, ["self"]).get("self") if names else None
    if owner is None or all(inspect.getattr_static(owner, name, 0) is not None for name in names):
        return None
    codes = (getattr(vars(cls).get("__init__"), "__code__", None) for cls in type(owner).__mro__)
    return owner if any(code and _seed_parameters(code) for code in codes) else None


_built: dict[int, Lack] = {}  # by the id of each watched object that was built with no seed


def follow_none() -> Lack:
    frames, parameter = list(program_frames()), None
    for depth, (frame, code) in enumerate(frames):
        if code.is_layered:
            continue
        if name := _left_as_none(frame):
            parameter = name
        elif _hands_keywords_on(frame, code):
            pass
        elif code.package in HANDS_SEED_ON and not code.user:
            parameter = None
        else:
            owner = _lazy_owner(frame)
            lack = Lack(depth, parameter, _offered(frames[depth:]), None if owner is None else type(owner).__name__)
            return _built.get(id(owner), lack)._replace(lazy=lack.lazy)
    return Lack(max(len(frames) - 1, 0), parameter)


@guarded
def _note_construction(frame: FrameType) -> None:
    names = list(frame.f_code.co_varnames[:1]) if _seed_parameters(frame.f_code) else []
    for owner in read_locals(frame, names).values():
        if type(owner).__name__ in recorder.context.owners:
            _built.pop(id(owner), None)
            if _left_as_none(frame):
                lack = follow_none()
                _built[id(owner)] = lack._replace(stack=lack.stack or current_stack())


def _on_call(frame: FrameType, event: str, argument: object) -> None:
    if frame.f_code.co_name == "__init__" and not recorder.lock.is_held():
        _note_construction(frame)


def watch_constructors(wanted: bool) -> None:
    """It slows every call, so only an experiment asks for it. A debugger or coverage keeps its place."""
    _built.clear()
    if gettrace() is (None if wanted else _on_call):
        for switch in (settrace, settrace_in_new_threads):
            switch(_on_call if wanted else None)
