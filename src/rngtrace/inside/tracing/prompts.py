"""Hand what is typed at a prompt to the keeper, and take it from there if an earlier run was given it already."""

from __future__ import annotations

import io
import sys
from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.isolation.stdlib import os
from rngtrace.keeper import messages
from rngtrace.keeper.prompts import TERMINAL


def _recall(address: str, way: str, most: int | None = None) -> bytes | None:
    with Passing(OSError):
        typed = messages.ask(address, "recall", way, most)
        return None if typed is None else bytes.fromhex(typed)
    return None


def _note(address: str, way: str, typed: bytes) -> None:
    with Passing(OSError):
        messages.ask(address, "typed", way, typed.hex())


def wrap_question(module: ModuleType, name: str, address: str, patches: Patches) -> None:
    """For `input` and `getpass`, which return a line."""

    def make(original: Any) -> Any:
        def ask(*args: Any, **kwargs: Any) -> Any:
            if (typed := _recall(address, name)) is not None:
                return typed.decode(errors="surrogatepass")
            try:
                line = original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if isinstance(line, str):
                _note(address, name, line.encode(errors="surrogatepass"))
            return line

        return ask

    patches.wrap(module, name, make)


def has_terminal() -> bool:
    with Passing(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY))
        return True
    return os.isatty(0)


def hook_standard_input(address: str, patches: Patches) -> None:
    """If it is a terminal. All of `sys.stdin`'s ways to read end in two methods of its raw file."""
    raw: Any = getattr(getattr(sys.stdin, "buffer", None), "raw", None)
    if not (isinstance(raw, io.RawIOBase) and os.isatty(0)):
        return
    read_into = raw.readinto

    def readinto(buffer: Any) -> Any:
        if (typed := _recall(address, TERMINAL, len(buffer))) is not None:
            buffer[: len(typed)] = typed
            return len(typed)
        if (count := read_into(buffer)) is not None:
            _note(address, TERMINAL, bytes(buffer[:count]))
        return count

    hooks = {
        "readinto": readinto,
        "readall": lambda: io.RawIOBase.readall(raw),
        "read": lambda size=-1: io.RawIOBase.read(raw, size),
    }
    vars(raw).update(hooks)
    patches.on_undo(lambda: [vars(raw).pop(name, None) for name in hooks])
