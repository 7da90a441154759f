"""What the keeper does for one command, from taking the folder's lock to laying out the files that were kept."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from rngtrace.keeper import UNFINISHED_FOLDER, disk, processes, syscalls
from rngtrace.keeper.changes import Change, RealPaths
from rngtrace.keeper.guard import Guard, Refused
from rngtrace.keeper.lock import HEARTBEAT_FILE, FolderLock
from rngtrace.keeper.messages import UNGUARDED_FILE
from rngtrace.keeper.outputs import Outputs, written_in
from rngtrace.keeper.prompts import Answers
from rngtrace.keeper.recovery import recover
from rngtrace.keeper.terminal import Terminal
from rngtrace.keeper.undo import Undo
from rngtrace.keeper.unwatched import Unwatched

if sys.platform == "linux":
    from rngtrace.keeper.watcher import Watcher

_OUT_OF_REACH = "a process on another machine or in a container changed it"
_IN_EACH_RUN = "it changes with each run, by code whose writes rngtrace can't see here"
_SYNC_EVERY_S = 1.0


class Orders(NamedTuple):
    """What the keeper is started with."""

    owner: int  # the pid of rngtrace, or of the program that has called it
    job: int  # its process group
    working_folder: str
    storage: str  # a folder to make, inside the check's
    caches: list[str]
    kept: list[str]
    own_output: list[str]  # the inodes of the owner's standard output and error
    spare_lock_folder: str
    is_nested: bool  # the owner is itself being checked in this folder, and so has the lock already


class Service:
    """The methods from `begin` on are requests, each on a thread of its own; `abandon` is the exception."""

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        real = RealPaths(orders.working_folder, orders.caches, orders.kept)
        self._guard = Guard(orders.storage, real, orders.own_output, orders.owner)
        self._folder_lock = FolderLock(orders.working_folder, orders.spare_lock_folder)
        self._answers = Answers()
        self._watcher: Watcher | None = None
        self._unwatched: Unwatched | None = None
        self._runs_commands = True
        self._terminal: Terminal | None = None
        self._outputs: dict[str, Outputs] = {}  # by the folder that they will be in
        self._saved: set[str] = set()  # the paths whose originals have been handed to the user
        self._began = self._seconds = self._synced = 0.0
        self._obstacle: str | None = None  # what the run did that can't be watched
        self._lost: dict[str, str] | None = None  # known once the run's changes have been gathered
        self.is_closed = False

    def open(self, tell: Callable[[str], None], while_waiting: Callable[[], None]) -> None:
        orders = self._orders
        if not orders.is_nested and (killed := self._folder_lock.acquire(while_waiting)):
            for line in recover(killed, self._guard.real.cache_names):
                tell(line)
        try:
            os.mkdir(orders.storage, 0o700)
            os.close(os.open(os.path.join(orders.storage, HEARTBEAT_FILE), os.O_CREAT | os.O_WRONLY, 0o600))
            for folder in (orders.storage, os.path.dirname(orders.storage)):
                disk.sync(folder)
            if not orders.is_nested:
                self._folder_lock.point_at(orders.storage)
        except OSError:
            self.close()
            raise

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(os.path.join(self._orders.storage, HEARTBEAT_FILE))

    def tick(self) -> None:
        guard = self._guard
        with guard.lock, suppress(OSError):
            if guard.is_on:
                if self._unwatched:
                    self._unwatched.poll()
                guard.authors.catch_up()
                if time.monotonic() > self._synced + _SYNC_EVERY_S:
                    guard.journal.flush(sync=True)
                    self._synced = time.monotonic()

    def begin(self, runs_command: bool) -> dict[str, str]:
        """A run is about to start. Returns the files that stand in its way, each with the reason."""
        with self._guard.lock:
            if self._unwatched and (paths := self._unwatched.changed_by_each_run(min(self._seconds + 1, 5))):
                return dict.fromkeys(sorted(paths), _IN_EACH_RUN)
            self._runs_commands, self._guard.is_on, self._guard.refusal = runs_command, True, None
            self._terminal, self._began = Terminal(self._orders.job), time.time()
            self._guard.has_filled_kept_path, self._guard.cached_files = False, 0
            self._guard.emptyings.clear()
            self._answers.rewind()
        return {}

    def watch(self, pid: int | None, command: list[str] | None, bystanders: Collection[int] = ()) -> bool:
        """Returns whether this process's calls will be watched. If not, its changes must be announced.

        `command` is what it is going to run, unless that is a Python. `bystanders` are threads of it to pass over.
        """
        if pid and not (self._unwatched or self._watcher) and syscalls.may_be_watched():
            self._guard.follow_closings()
            watcher = Watcher(pid, bystanders, self._runs_commands, self._guard, self._answers)
            self._watcher = watcher if watcher.start() else None
        if not self._watcher:
            with self._guard.lock, suppress(Refused):
                folder = self._orders.working_folder
                self._unwatched = self._unwatched or Unwatched(folder, self._guard, self._orders.owner)
                if command:
                    self._unwatched.command_starts(command, folder, None)
        return self._watcher is not None

    def hello(self, pid: int) -> bool:
        """A traced Python has started. Returns whether it is watched."""
        with self._guard.lock:
            if self._unwatched:
                self._unwatched.python_started(pid)
        return bool(self._watcher and pid in self._watcher.threads)

    def announce(self, changes: list[list[Any]], is_held: bool) -> tuple[int, str] | None:
        """Returns the error to fail with, if they must not be made."""
        with self._guard.lock:
            try:
                if self._unwatched:
                    self._unwatched.announce([Change(*change) for change in changes], is_held)
                else:  # from a process that something else has started for the program
                    self._guard.before([Change(*change) for change in changes])
            except Refused as refusal:
                return self._refuse(refusal)
        return None

    def command(self, words: list[str], folder: str, starter: int) -> tuple[int, str] | None:
        """Like `announce`, for a command that is about to be started."""
        with self._guard.lock:
            try:
                if self._unwatched and self._guard.is_on:
                    self._unwatched.command_starts(words, folder, starter)
            except Refused as refusal:
                return self._refuse(refusal)
        return None

    def _refuse(self, refusal: Refused) -> tuple[int, str]:
        if self._runs_commands:
            processes.kill_runs_of(os.path.dirname(self._orders.storage))
        return refusal.number, str(refusal)

    def recall(self, way: str, most: int | None) -> str | None:
        typed = self._answers.recall(way, most)
        return None if typed is None else typed.hex()

    def typed(self, way: str, typed: str) -> None:
        self._answers.note(way, bytes.fromhex(typed))

    def not_written(self, paths: list[str]) -> list[str]:
        """Those of `paths` that the run is known not to have changed."""
        guard = self._guard
        with guard.lock:
            real = {path: os.path.realpath(path) for path in paths} if self._watcher else {}
            return [path for path in real if guard.is_guarded(real[path]) and real[path] not in guard.journal.paths]

    def forget_outputs(self) -> None:
        """The command starts again."""
        self._outputs.clear()

    def guarded(self, paths: list[str]) -> list[str]:
        """Those of these real paths that are to stay as they were, and that no other program is writing to."""
        paths = sorted(set(paths) - processes.open_elsewhere(self._orders.owner, "r"))
        statuses = {path: disk.status_of(path) for path in filter(self._guard.is_guarded, paths)}
        return [path for path, status in statuses.items() if not (status and self._guard.is_own_output(status))]

    def changed(self, paths: list[str]) -> list[str]:
        """Those of these real paths that the run has announced a change to."""
        with self._guard.lock:
            return [path for path in paths if path in self._guard.journal.paths]

    def states_of(self, paths: list[str]) -> dict[str, str | None]:
        return {path: disk.state_of(path) for path in paths}

    def leave(self, paths: list[str], reason: str) -> None:
        """Don't undo these."""
        with self._guard.lock:
            for path in self.changed(paths):
                self._guard.journal.put("shared", path, reason)

    def _stop_watching(self) -> str | None:
        """End what is left of a command. Returns what it did, if it can't be watched."""
        watcher = self._watcher
        if watcher is None:
            return None
        if self._runs_commands:
            watcher.end()
        elif watcher.obstacle:
            watcher.let_go()
        if self._runs_commands or watcher.obstacle:
            self._watcher = None
        return watcher.obstacle if watcher.has_seen_a_call else "runs on a kernel that does not report its calls"

    def _changed_out_of_reach(self) -> dict[str, str]:
        notes = os.path.join(self._orders.storage, UNGUARDED_FILE)
        with suppress(FileNotFoundError), open(notes, "rb") as file:
            paths = {os.path.realpath(os.fsdecode(path)) for path in file.read().split(b"\0") if path}
            os.unlink(notes)
            statuses = {path: disk.status_of(path) for path in sorted(filter(self._guard.is_guarded, paths))}
            return {
                path: _OUT_OF_REACH for path, status in statuses.items() if status and status.st_ctime > self._began
            }
        return {}

    def _note_other_authors(self) -> None:
        journal, authors = self._guard.journal, self._guard.authors
        with suppress(OSError):
            authors.catch_up()
        files = [path for path in journal.paths if (status := disk.status_of(path)) and stat.S_ISREG(status.st_mode)]
        in_use = processes.open_elsewhere(self._orders.owner, "r") if files else set()
        for path in journal.paths:
            if path not in journal.shared and (path in in_use or authors.someone_else_changed(path)):
                journal.put("shared", path)

    def _leave_temporary_files(self) -> None:
        """A function's process lives on, and its libraries count on the private files that `tempfile` has made for them."""
        journal, folder = self._guard.journal, os.path.realpath(tempfile.gettempdir())
        new = (path for path, key in journal.paths.items() if key is None and os.path.dirname(path) == folder)
        private = tuple(
            path + os.sep for path in new if (status := disk.status_of(path)) and not status.st_mode & 0o077
        )
        for path in [path for path in journal.paths if (path + os.sep).startswith(private)]:
            journal.drop("paths", path)
            journal.drop("shared", path)

    def _finish_run(self) -> None:
        """Stop watching the run. The lock must not be held."""
        self._obstacle = self._stop_watching() or self._obstacle
        with self._guard.lock:
            if self._guard.is_on:
                self._guard.is_on, self._seconds = False, time.time() - self._began

    def _gather_changes(self) -> dict[str, str]:
        """Complete the journal. Returns the paths that can't be put back, each with the reason."""
        if self._lost is None:
            self._lost = self._changed_out_of_reach() | (self._unwatched.finish_run() if self._unwatched else {})
            self._note_other_authors()
            if not self._runs_commands:
                self._leave_temporary_files()
        return self._lost

    def list_written(self) -> list[tuple[str, int, bool]]:
        """A run has ended, and will be undone. Returns what `Keeper.list_written` does."""
        self._finish_run()
        with self._guard.lock:
            self._gather_changes()
            return [(path, start, self._guard.emptyings[path] <= 1) for path, start in written_in(self._guard.journal)]

    def _undo(self, keep_in: str, must_keep: bool) -> dict[str, str]:
        """Returns the paths that are not as they were, each with the reason."""
        guard, orders = self._guard, self._orders
        lost, self._lost = self._gather_changes(), None
        outputs = None
        if must_keep or (self._unwatched and self._unwatched.has_guessed):
            first = next(iter(self._outputs.values()), None)
            outputs = self._outputs[keep_in] = Outputs(orders.storage, orders.working_folder, first)
        undo = Undo(guard.journal, outputs, guard.real.cache_names)
        undo.run()
        self._saved |= undo.hand_over_originals(orders.working_folder)
        guard.start_afresh()
        if self._unwatched:
            self._unwatched.start_afresh()
        return lost | undo.failures

    def end(self, undoes: bool, keep_in: str, must_keep: bool, was_cut_short: bool) -> dict[str, Any]:
        """A run has ended. Undo it, unless the next one goes on with its files. `keep_in` is a folder for its files."""
        self._finish_run()
        with self._guard.lock:
            obstacle, self._obstacle = self._obstacle, None
            if self._terminal:
                self._terminal.restore(also_screen=was_cut_short)
            lost = self._undo(keep_in, must_keep and not obstacle) if undoes or obstacle else {}
            refusal = self._guard.refusal
            return {
                "obstacle": obstacle,
                "refusal": refusal and [str(refusal), refusal.is_error],
                "lost": lost,
                "filled": self._guard.has_filled_kept_path,
                "cached": self._guard.cached_files,
                "kept": self._outputs[keep_in].stored if keep_in in self._outputs else {},
                "saved": sorted(lost.keys() & self._saved),
                "unclaimed": sorted(self._unwatched.unclaimed) if self._unwatched else [],
            }

    def _end_unfinished(self) -> dict[str, str]:
        folder = os.path.join(os.path.dirname(self._orders.storage), UNFINISHED_FOLDER)
        lost: dict[str, str] = self.end(True, folder, False, self._guard.is_on)["lost"]
        return lost

    def abandon(self) -> dict[str, str]:
        """The owner has died. End its run and undo it. Returns what `_undo` does."""
        if self._watcher:
            self._watcher.end()
            self._watcher = None
        processes.kill_runs_of(os.path.dirname(self._orders.storage))
        with self._guard.lock:
            lost = self._end_unfinished() if not self.is_closed else {}
            self.close()
        return lost

    def close(self) -> dict[str, tuple[int, int]]:
        """Finish. Returns, for each folder of kept files, how many it has and how many found no room."""
        orders = self._orders
        with self._guard.lock:
            if self.is_closed:
                return {}
            if self._guard.journal.paths:  # as after the first leg of a resume that was then interrupted
                self._end_unfinished()
            for folder, outputs in self._outputs.items():
                outputs.lay_out(folder)
            shutil.rmtree(orders.storage, ignore_errors=True)
            if not orders.is_nested:
                self._folder_lock.release()
            self.is_closed = True
            return {folder: (len(each.stored), len(each.missed)) for folder, each in self._outputs.items()}
