"""Call sites and call chains, and whose code they are."""

from __future__ import annotations

import sys
import threading
from _thread import get_ident
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import count
from sys import _getframe, getrefcount, gettrace
from types import CodeType, FrameType
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.frames import Frame, Location, Reading, signature
from rngtrace.inside.record.guards import fills_a_queue
from rngtrace.inside.record.hints import read_hints
from rngtrace.inside.record.installed import is_installed
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.system import absolute
from rngtrace.isolation.stdlib import inspect, os
from rngtrace.libraries.bookkeeping import reason_for_draw
from rngtrace.libraries.known import GENERATED, GENERATED_FILES, LAYERED
from rngtrace.usercode.evaluation import is_evaluation

MAX_DEPTH = 200
_MAX_STACKS = _MAX_CODES = 5000
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_SYSTEM = (
    os.path.dirname(os.__file__) + os.sep,
    *(os.path.join(sys.prefix, scripts, "") for scripts in ("bin", "Scripts")),
)
_THREAD_COUNTS = {"workers", "n_jobs", "n_workers", "num_workers", "max_workers", "threads", "n_threads", "num_threads"}
_TYPED_IN = ("<stdin>", "<console>", "<input>", "<python-input", "<ipython-input", "<doctest", "<dynamic-code>")

NOTEBOOK_CELLS: dict[str, str] = {}  # for the file name that a kernel gave a cell, the one to show
THREAD_STARTS: dict[int, LiveStack] = {}  # by the id of each `Thread`

# Code objects of the wrappers: a draw whose caller is one of them is part of a draw already counted.
WRAPPERS: dict[int, CodeType] = {}  # by id, since hashing one is slow
RELAY_NAME = "<rngtrace relay>"  # of the wrappers that are made as the program runs


def is_wrapper(code: CodeType) -> bool:
    return id(code) in WRAPPERS or code.co_name == RELAY_NAME


def _is_made_by_a_library(module: str, file: str, namespace: dict[str, Any]) -> bool:
    if file == "<string>" and module == "__main__" and "multiprocessing." in " ".join(sys.orig_argv):
        return True
    # Such as a dataclass's `__init__`: made from a string, inside a module that has a file.
    return module.startswith(GENERATED) or (file.startswith(("<string>", "<attrs ")) and "__file__" in namespace)


def _is_a_temporary_module(file: str, module: object) -> bool:
    """Return whether `tempfile` has named the file after its module, as for code that is filled into a template."""
    folder, name = os.path.split(file)
    return folder == getattr(sys.modules.get("tempfile"), "tempdir", None) and name[: -len("_12345678.py")] == module


def _is_generated(file: str, namespace: dict[str, Any]) -> bool:
    """Made from a string as the program runs, and not typed in at a prompt or given to `python -c`."""
    if file == "<string>":
        return namespace.get("__name__") not in ("__main__", "__mp_main__")
    if _is_a_temporary_module(file, namespace.get("__name__")):
        return True
    return (file.startswith("<") and not file.startswith(_TYPED_IN)) or any(part in file for part in GENERATED_FILES)


class Code:
    """What is known about one function. Holding the code object keeps its id from being reused."""

    def __init__(self, frame: FrameType) -> None:
        self.code = code = frame.f_code
        module = frame.f_globals.get("__name__")
        self.module = module if isinstance(module, str) else ""
        self.package, file = self.module.partition(".")[0], code.co_filename
        self.wrapper = is_wrapper(code)
        self.ours = self.wrapper or file.startswith(_PACKAGE)
        installed = not (self.ours or file.startswith("<")) and is_installed(file)
        self.system = not installed and (file.startswith(_SYSTEM) or file.startswith("<frozen "))
        own = not (self.ours or installed or self.system or _is_made_by_a_library(self.module, file, frame.f_globals))
        self.generated = own and _is_generated(file, frame.f_globals)
        self.user = own and not self.generated
        self.is_layered = self.system and self.module in LAYERED
        self.evaluation = not self.system and is_evaluation(getattr(code, "co_qualname", code.co_name))
        self.file = file if file.startswith("<") else NOTEBOOK_CELLS.get(file) or absolute(file)
        self.text_file = file if file in NOTEBOOK_CELLS else self.file  # under which `linecache` has it
        self.relays: dict[int, CodeType] = {}  # by instruction; kept here, they go when this does

    @cached_property
    def hints(self) -> dict[int, Reading]:
        return read_hints(self.code) if self.user else {}

    @cached_property
    def _columns(self) -> list[int | None]:
        positions = getattr(self.code, "co_positions", None)  # since Python 3.11
        return [position[2] for position in positions()] if positions else []

    def column_at(self, offset: int) -> int | None:
        """Return where on its line an instruction's expression begins."""
        index = max(offset, 0) // 2
        return self._columns[index] if index < len(self._columns) else None

    @cached_property
    def thread_count(self) -> str | None:
        """The parameter by which a library's function is told how many threads to start."""
        names = self.code.co_varnames[: self.code.co_argcount + self.code.co_kwonlyargcount]
        return None if self.user or self.system else next((name for name in names if name in _THREAD_COUNTS), None)


CODES: dict[int, Code] = {}


def code_of(frame: FrameType) -> Code:
    known = CODES.get(id(frame.f_code))
    if known is None:
        if len(CODES) >= _MAX_CODES:  # a program that makes code as it runs
            CODES.clear()
            speedups.forget()
        known = CODES[id(frame.f_code)] = Code(frame)
    return known


def program_frames(stop_at_a_check: bool = False) -> Iterator[tuple[FrameType, Code]]:
    """The calling frames, innermost first, without the tracer's own. It can stop where a check has called a function."""
    frame = _getframe().f_back  # a generator that holds its own frame is a reference cycle
    for _ in range(MAX_DEPTH):
        if frame is None:
            return
        code = code_of(frame)
        if not code.ours:
            yield frame, code
        elif stop_at_a_check and code.module.startswith("rngtrace.running."):
            return
        frame = frame.f_back


def registered_thread() -> threading.Thread | None:
    """Not `current_thread()`, which registers a thread that Python did not start."""
    return threading._active.get(get_ident())  # type: ignore[attr-defined, no-any-return]


def _thread_start() -> LiveStack | None:
    """The call chain that started this thread."""
    return THREAD_STARTS.get(id(registered_thread())) if THREAD_STARTS else None


class LiveStack:
    """A call chain. `id` is its number in the files of `generation`."""

    def __init__(self, frames: list[tuple[FrameType, Code]]) -> None:
        self.id = self.generation = 0
        self.started = _thread_start()
        self.codes = [code for _, code in frames]
        self.frames = [_describe(frame, code) for frame, code in frames]
        self.from_user = bool(self.codes) and self.codes[0].user
        self.evaluation = any(code.evaluation for code in self.codes)
        self.bookkeeping = reason_for_draw(self.frames)

    @cached_property
    def caller(self) -> Location | None:
        for code, frame in zip(self.codes, self.frames, strict=True):
            if not code.is_layered:
                return frame.location
        return None

    @cached_property
    def user_frame(self) -> Frame | None:
        return next((frame for frame in self.frames if frame.user), None)

    @cached_property
    def signature(self) -> str:
        return signature(self.frames)


def _describe(frame: FrameType, code: Code) -> Frame:
    line, names = frame.f_lineno or 0, code.code.co_names
    return Frame(
        plain(code.file),
        line,
        plain(code.code.co_name),
        plain(code.module),
        code.user,
        column=code.column_at(frame.f_lasti) if code.user else None,
        generated=code.generated,
        threads=code.thread_count,
        reads=code.hints.get(line),
        feeds=code.user and ("put" in names or "put_nowait" in names) and fills_a_queue(code.code.co_filename, line),
    )


class _Thread(threading.local):
    numbers = count(1)

    def __init__(self) -> None:
        self.number = next(self.numbers)  # unlike the thread's id, never reused


this_thread = _Thread()


def _chain_key(first: FrameType | None = None) -> Hashable:
    key, frame = [this_thread.number], first or _getframe().f_back
    while frame is not None and len(key) < 2 * MAX_DEPTH:
        key += (id(frame.f_code), frame.f_lasti)
        frame = frame.f_back
    return tuple(key)


# Stands for the thread and all its frames, or those from a given one outwards, for as long as their code is alive.
# A `LiveStack` keeps that alive.
chain_key: Callable[..., Hashable] = speedups.chain_key or _chain_key
_STACKS: dict[tuple[int, ...], LiveStack] = {}
_BY_CHAIN: dict[Hashable, LiveStack] = {}


def current_stack() -> LiveStack:
    stack = _BY_CHAIN.get(chain := chain_key())
    if stack is None:
        if len(_BY_CHAIN) >= _MAX_STACKS:
            _BY_CHAIN.clear()
        stack = _BY_CHAIN[chain] = _stack_of_the_program()
    return stack


def _stack_of_the_program() -> LiveStack:
    frames = list(program_frames())
    key = tuple([number for frame, code in frames for number in (id(code), frame.f_lasti)])
    # In a library's thread, only the line that started it tells one of the user's calls from another.
    if (started := _thread_start()) and not any(code.user for _, code in frames):
        key += (id(started),)
    stack = _STACKS.get(key)
    if stack is None:
        if len(_STACKS) >= _MAX_STACKS:
            _STACKS.clear()
        stack = _STACKS[key] = LiveStack(frames)
    return stack


def read_locals(frame: FrameType, names: list[str]) -> dict[str, Any]:
    snapshot, code = frame.f_locals, frame.f_code
    values = {name: snapshot[name] for name in names if name in snapshot}
    # Before 3.13 the frame keeps this copy of all its variables, so `del` would no longer free them.
    # It is left alone if a debugger may write it back, or if the program holds it from `locals()`.
    unshared = type(snapshot) is dict and getrefcount(snapshot) <= 3 and gettrace() is None
    if unshared and code.co_flags & inspect.CO_OPTIMIZED:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return values


class _CallMark:
    """An inert value for a frame's `f_trace`: the one place on a frame that can hold a mark."""

    _numbers = count(1)

    def __init__(self) -> None:
        self.number = next(self._numbers)

    def __call__(self, *event: object) -> None:
        return None


def library_call() -> int | None:
    """A number for the call from the user's code into a library that is under way; None in the user's own code."""
    entry = None
    for frame, code in program_frames():
        if code.user:
            break
        entry = None if code.is_layered and entry is None else frame
    else:
        return 0
    if entry is None:
        return None
    if entry.f_trace is None and gettrace() is None:
        entry.f_trace = _CallMark()
    # A debugger or coverage owns the slot; the frame's address is then the best there is.
    return entry.f_trace.number if isinstance(entry.f_trace, _CallMark) else id(entry)
