"""Start and stop tracing: patch on the first entry, undo on the last exit, and follow forks."""

from __future__ import annotations

import atexit
import sys
from _thread import RLock
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.format.notes import Note
from rngtrace.inside.hooks.installer import GaugeInstaller, Installer
from rngtrace.inside.record import labels, moments, results, sketches, surroundings
from rngtrace.inside.record.context import ABOUT_TO_EXEC, Context
from rngtrace.inside.record.draws import record_unseen_draws
from rngtrace.inside.record.missing_seed import watch_constructors
from rngtrace.inside.record.notes import note_addresses
from rngtrace.inside.record.pins import PinLookup
from rngtrace.inside.record.recorder import guarded, recorder, thread_state
from rngtrace.inside.record.stacks import this_thread
from rngtrace.inside.record.streams import LIBRARIES, borrowed, give_states_back
from rngtrace.inside.record.writer import TraceFile
from rngtrace.inside.tracing.launches import announce_running_children, context_for_children, handing_on, record_launch
from rngtrace.inside.tracing.output import mark_writers, store_output
from rngtrace.isolation.own_imports import own_imports
from rngtrace.isolation.stdlib import os
from rngtrace.libraries.known import role_named


class OpenBlock(NamedTuple):
    """An open `trace()` block, and what to go back to."""

    file: TraceFile | None
    outer: Context
    outer_pins: PinLookup
    outer_launches: Counter[str]


class Session:
    def __init__(self) -> None:
        self.installer = Installer("hooks", lambda profile: profile.hooks)
        self._source_installer = Installer("sources", lambda profile: profile.source_hooks)
        self._gauge_installer = GaugeInstaller()
        self._has_all_sources = False
        self._holders = 0  # open blocks, plus one if the whole process is traced
        self._blocks_lock = RLock()  # threads may open and close blocks at once
        self._whole_process = False
        self._variable_before: str | None = None
        self._forking: dict[int, Context | None] = {}  # for each thread that is forking, what its child will join

    def hold(self, fresh: bool = False) -> None:
        """Switch the hooks on. `fresh` says that no program code has run yet, so nothing has been seeded."""
        self._holders += 1
        if self._holders == 1:
            recorder.on = not recorder.failed
            labels.active = results
            self.installer.install(fresh)
        self._hook_sources(fresh)

    def _hook_sources(self, fresh: bool = False) -> None:
        """Only for as long as they are asked for, even if the other hooks stay on."""
        context = recorder.context
        wanted = recorder.on and recorder.files and (context.hooks_all_sources or context.notes)
        if not wanted or context.hooks_all_sources != self._has_all_sources:
            self._unhook_sources()
        if wanted and not self._source_installer.is_on:
            self._has_all_sources = context.hooks_all_sources
            self._source_installer.install(fresh)
            if context.notes:
                self._gauge_installer.install(fresh)
                note_addresses()

    def _unhook_sources(self) -> None:
        self._gauge_installer.undo()
        self._source_installer.undo()

    def release(self) -> None:
        self._holders -= 1
        if self._holders:
            return
        recorder.on = recorder.failed = recorder.ran_out_of_stack = False
        labels.active = None
        self._unhook_sources()
        self.installer.undo()
        recorder.facts.clear()
        for library in LIBRARIES:
            library.forget_all()

    def _advertise(self) -> None:
        """Let children that are started unseen, by a shell or from C, join the run too."""
        value = context_for_children().dumps() if recorder.files else self._variable_before
        if value is None:
            os.environ.pop(CONTEXT_VARIABLE, None)
        elif recorder.files and recorder.context.uninvited:
            os.environ.pop(CONTEXT_VARIABLE, None)
            os.putenv(CONTEXT_VARIABLE, value)
        else:
            os.environ[CONTEXT_VARIABLE] = value

    def _switch(self, keep: list[TraceFile], folders: list[str], context: Context, **how: bool) -> None:
        if folders and not recorder.files:
            self._variable_before = os.environ.get(CONTEXT_VARIABLE)
        try:
            if recorder.failed:
                for file in recorder.files:
                    if file not in keep:
                        file.close()
                recorder.files = keep
            else:
                self.take_stock()
                recorder.set_files(keep, folders, context, **how)
                recorder.on_draw = None
                if context.debug and folders:
                    from rngtrace.inside.record.follow import Follower

                    recorder.on_draw = Follower(recorder.pins.expected_draws)
                self.installer.catch_up()
                self._hook_sources()
                watch_constructors(bool(recorder.files and context.owners))
        except Exception as error:
            recorder.fail(error)
        self._advertise()

    @guarded
    def take_stock(self) -> None:
        record_unseen_draws()
        moments.note_counts(Note.COUNTS)
        sketches.write_last_results()
        surroundings.record_variables()
        self.installer.take_stock()

    def join(self, context: Context, fresh: bool = False) -> None:
        """Trace this whole process from now on, under the name and into the runs that `context` gives."""
        if self._whole_process and context == recorder.context:
            return
        self._switch([], context.runs, context)
        if not self._whole_process:
            self._whole_process = True
            atexit.register(self.finish)
            surroundings.force_variables(context.forced)
            if context.patched:
                with own_imports():
                    from rngtrace.inside.tracing.patched_code import run_copies

                run_copies(context.patched)
            self.hold(fresh)
            if context.sketches and not context.notes:
                store_output()
            if context.pipes:
                mark_writers(context.pipes)
            if context.keeper:
                with own_imports():
                    from rngtrace.inside.tracing.cooperation import join_keeper

                join_keeper(*context.keeper)

    def finish(self, failed: bool = False) -> None:
        """The process is about to exit."""
        if recorder.on and recorder.pid == os.getpid():
            uncaught = hasattr(sys, "last_value") and not hasattr(sys, "ps1") and "_pytest" not in sys.modules
            self._switch([], [], recorder.context, failed=failed or uncaught)
            recorder.on = False

    def open_block(self, folder: str, context: Context) -> OpenBlock:
        with self._blocks_lock:
            before, pins, launches = list(recorder.files), recorder.pins, recorder.launches
            outer = recorder.context if before else Context()
            if before:  # the runs around this one must lose nothing
                context = context.covering(outer)
            give_states_back()
            self._switch(before, [folder], replace(context, name="main"), block=True)
            file = recorder.files[-1] if len(recorder.files) > len(before) else None
            if before and not context.pins:
                recorder.pins = pins
            self.hold()
            announce_running_children()
            return OpenBlock(file, outer, pins, launches)

    def close_block(self, block: OpenBlock, failed: bool) -> None:
        with self._blocks_lock:
            # In a forked child the block's file is the parent's; the child's own is the one in the same run.
            folder = block.file and block.file.folder
            if borrowed:  # a draw that was not seen shows only in the state
                self.take_stock()
                give_states_back()
            self._switch([file for file in recorder.files if file.folder != folder], [], block.outer, failed=failed)
            recorder.pins, recorder.launches = block.outer_pins, block.outer_launches
            self.release()

    def before_fork(self) -> None:
        if recorder.on and not role_named(recorder.context.role).only_forks:
            self._forking[this_thread.number] = thread_state.launch or record_launch("fork", "fork")

    def after_fork_in_parent(self) -> None:
        self._forking.pop(this_thread.number, None)

    def after_fork_in_child(self) -> None:
        if recorder.pid == os.getpid():
            return
        context = self._forking.pop(this_thread.number, None)
        thread_state.launch, self._blocks_lock = None, RLock()
        handing_on.after_fork()
        try:
            recorder.become_child()
        except Exception as error:
            recorder.fail(error)
        if not recorder.on:
            return
        if context is not None and context.role == ABOUT_TO_EXEC:
            recorder.on = False
        elif context is not None:  # a fork server's child learns its name later, from its start-up data
            try:
                recorder.set_files([], context.runs, context)
            except Exception as error:
                recorder.fail(error)
            self.installer.catch_up()
            self._advertise()


session = Session()
recorder.on_fork = session.after_fork_in_child
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=session.before_fork,
        after_in_parent=session.after_fork_in_parent,
        after_in_child=session.after_fork_in_child,
    )
