"""Follow a program and all that it starts with ptrace, and tell the guard of each change before it is made.

A command is given a filter first, so it stops only at calls that change files. A process that calls a function for a
check lives on afterwards, and a filter can't be taken off again; so that one stops at every call while it is watched.

Seccomp's own notifications would need no ptrace, but any signal can make a call that waits for them fail with EINTR.
"""

from __future__ import annotations

import os
import signal
import stat
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from rngtrace.keeper import syscalls, tracee
from rngtrace.keeper.guard import Guard, Refused
from rngtrace.keeper.prompts import TERMINAL, Answers
from rngtrace.keeper.tracee import Request, SyscallStop, ptrace

_ALL_THREADS = 0x40000000 | 0x20000000  # for waitpid: of any kind, and only those that this thread watches
_MARK_SYSCALLS, _FOLLOW_CHILDREN, _REPORT_EXEC, _REPORT_FILTER, _KILL_WITH_US = 0x1, 0xE, 0x10, 0x80, 0x100000
_EXEC_EVENT, _FILTER_EVENT, _STOP_EVENT = 4, 7, 128
_SYSCALL_SIGNAL = signal.SIGTRAP | 0x80
_STOPPING_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_KILLED = -4096  # in place of the result of a call that never returned, and may or may not have been made
_STARTS_TO_TRACE = (0, 16, Request.SEIZE)


class Watcher:
    """It has a thread of its own, since the kernel takes ptrace requests only from the thread that began them."""

    def __init__(
        self, pid: int, bystanders: Collection[int], is_filtered: bool, guard: Guard, answers: Answers
    ) -> None:
        self._pid, self._is_filtered, self._guard, self._answers = pid, is_filtered, guard, answers
        self._bystanders = bystanders
        self.threads: set[int] = set()
        self.has_seen_a_call = False
        self.obstacle: str | None = None  # what the program did that it can't do while it is watched
        self._is_ending = self._is_letting_go = False
        self._at_exit: dict[int, Callable[[int], None]] = {}  # by thread; it is given the call's result
        self._has_begun = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> bool:
        """Returns whether the system allows it."""
        self._thread.start()
        self._has_begun.wait()
        return bool(self.threads)

    def kill_all(self) -> None:
        self._is_ending = True
        for thread in list(self.threads):
            with suppress(OSError):
                os.kill(thread, signal.SIGKILL)

    def end(self) -> None:
        """Kill what is left of the program, and wait until it can write nothing more."""
        self.kill_all()
        self._thread.join(30)

    def let_go(self) -> None:
        """Stop watching a process that has no filter. The kernel frees it when our thread ends, at its next call."""
        self._is_letting_go = True

    def _seize(self) -> None:
        """Take hold of the process's threads, and make sure on the first that this kernel can describe a call."""
        options = _MARK_SYSCALLS | _FOLLOW_CHILDREN | _REPORT_EXEC
        if self._is_filtered:
            options |= _REPORT_FILTER | _KILL_WITH_US
        ptrace(Request.SEIZE, self._pid, 0, options)
        ptrace(Request.INTERRUPT, self._pid)
        status = os.waitpid(self._pid, _ALL_THREADS)[1]
        try:
            tracee.syscall_of(self._pid)
            tracee.read_memory(self._pid, 0, 1)
        except OSError:
            ptrace(Request.DETACH, self._pid)
            raise
        tried = {self._pid, *self._bystanders}
        while others := set(map(int, os.listdir(f"/proc/{self._pid}/task"))) - tried:
            tried |= others
            for thread in others:
                with suppress(OSError):  # it has ended, or was started by one that is held already
                    ptrace(Request.SEIZE, thread, 0, options)
                    ptrace(Request.INTERRUPT, thread)
        self._on_event(self._pid, status)

    def _run(self) -> None:
        try:
            self._seize()
        except OSError:
            return
        finally:
            self._has_begun.set()
        with suppress(ChildProcessError):  # none is left
            while not self._is_letting_go:
                thread, status = os.waitpid(-1, _ALL_THREADS)
                try:
                    self._on_event(thread, status)
                except ProcessLookupError:  # it was killed while it was stopped
                    pass

    def _on_event(self, thread: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            self.threads.discard(thread)
            if at_exit := self._at_exit.pop(thread, None):
                at_exit(_KILLED)
            return
        self.threads.add(thread)
        event, number, passed_on = status >> 16, os.WSTOPSIG(status), 0
        if self._is_ending:
            return os.kill(thread, signal.SIGKILL)
        if number == _SYSCALL_SIGNAL or event == _FILTER_EVENT:
            self._on_syscall(thread, tracee.syscall_of(thread))
        elif event == _STOP_EVENT and number in _STOPPING_SIGNALS:  # as by Ctrl-Z; it stays stopped until SIGCONT
            return ptrace(Request.LISTEN, thread)
        elif event == _EXEC_EVENT:
            self._on_exec(thread)
        elif not event:
            passed_on = number
        wants_next_stop = thread in self._at_exit or not self._is_filtered
        ptrace(Request.TO_NEXT_SYSCALL if wants_next_stop else Request.CONTINUE, thread, 0, passed_on)

    def _give_up(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle
        if self._is_filtered:
            self.kill_all()

    def _on_exec(self, thread: int) -> None:
        # A thread that starts another program takes over its process's number, and the others vanish unreported.
        self.threads = {each for each in self.threads if os.path.exists(f"/proc/{each}")}
        with suppress(OSError):
            program = os.stat(f"/proc/{thread}/exe")
            as_other_user = program.st_mode & stat.S_ISUID and program.st_uid != os.geteuid()
            if as_other_user or (program.st_mode & stat.S_ISGID and os.geteuid() and program.st_gid != os.getegid()):
                self._give_up(f"starts {os.readlink(f'/proc/{thread}/exe')}, which runs with other rights")

    def _on_syscall(self, thread: int, stop: SyscallStop) -> None:
        self.has_seen_a_call = True
        if stop.result is not None:
            if at_exit := self._at_exit.pop(thread, None):
                at_exit(stop.result)
        elif stop.name is None or not self._guard.is_on or thread in self._bystanders:
            pass
        elif stop.name in syscalls.UNWATCHABLE:
            if stop.name != "ptrace" or stop.arguments[0] in _STARTS_TO_TRACE:
                self._give_up(f"calls {stop.name}")
        else:
            try:
                if stop.name in syscalls.CHANGING:
                    self._on_change(thread, stop)
                elif stop.name == "read" and self._is_filtered:
                    self._on_input(thread, *stop.arguments[1:3])
            except PermissionError:
                self._give_up("hides its memory from other processes")
            except FileNotFoundError:  # it has been killed
                pass

    def _on_change(self, thread: int, stop: SyscallStop) -> None:
        changes, opens = tracee.changes_of(thread, stop)
        try:
            authors, paths = self._guard.before_call(changes)
        except Refused as refusal:
            tracee.answer_in_place(thread, -refusal.number)
            if self._is_filtered:
                self.kill_all()
            return

        def after(result: int) -> None:
            may_have_opened = opens and (result >= 0 or result == _KILLED)
            self._guard.after_call(authors, paths, f"/proc/{thread}/fd/{result}" if may_have_opened else None)

        if paths:
            self._at_exit[thread] = after

    def _on_input(self, thread: int, address: int, size: int) -> None:
        """Give a read of the terminal what was typed in the first run, or else note what is typed now."""
        if not (size and os.path.samestat(os.stat(f"/proc/{thread}/fd/0"), os.fstat(0))):
            return

        def note(result: int) -> None:
            if result >= 0:
                with suppress(OSError):
                    self._answers.note(TERMINAL, tracee.read_memory(thread, address, result))

        if (typed := self._answers.recall(TERMINAL, size)) is None:
            self._at_exit[thread] = note
        else:
            tracee.write_memory(thread, address, typed)
            tracee.answer_in_place(thread, len(typed))
