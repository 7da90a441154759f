"""Do this process's part for the keeper of the check that runs it: pass prompts on, and announce changes if need be."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Collection
from types import ModuleType

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import ImportWatcher
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.tracing import prompts
from rngtrace.inside.tracing.writes import announcer, wrap_writer
from rngtrace.isolation.stdlib import os
from rngtrace.keeper import messages
from rngtrace.libraries.known import WRITERS


def cooperate(
    address: str, storage: str, is_watched: bool, calls_function: bool = False, bystanders: Collection[int] = ()
) -> Patches:
    """Returns the patches, whose `undo` ends it. The changes of the threads in `bystanders` are not announced."""
    patches = Patches()
    writers = () if is_watched else WRITERS

    def on_import(name: str, module: ModuleType) -> None:
        with Passing(AttributeError, KeyError):  # a module of the user's by that name, or another version
            if name == "getpass" and (calls_function or prompts.has_terminal()):
                prompts.wrap_question(module, name, address, patches)
        for writer in (writer for writer in writers if writer.module == name):
            holder, _, function = writer.function.rpartition(".")
            with Passing(AttributeError, KeyError):
                wrap_writer(getattr(module, holder) if holder else module, function, writer, patches)

    names = frozenset(("getpass", *(writer.module for writer in writers)))
    watcher = ImportWatcher(names, lambda module: on_import(module.__name__, module))
    sys.meta_path.insert(0, watcher)
    patches.on_undo(lambda: watcher in sys.meta_path and sys.meta_path.remove(watcher))  # type: ignore[func-returns-value]
    for name in names & sys.modules.keys():
        on_import(name, sys.modules[name])
    if calls_function:  # a notebook has an `input` of its own
        prompts.wrap_question(builtins, "input", address, patches)
    if calls_function or not is_watched:
        prompts.hook_standard_input(address, patches)
    if not is_watched:
        announcer.start(address, storage, bystanders)
        patches.on_undo(announcer.stop)
    return patches


def join_keeper(address: str, storage: str) -> None:
    """For a process that the program has started, or that is the program."""
    is_watched = False
    with Passing(OSError):
        is_watched = messages.ask(address, "hello", os.getpid())
    cooperate(address, storage, is_watched)
