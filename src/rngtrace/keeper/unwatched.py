"""Guard a run whose system calls can't be watched, as on macOS or under a debugger.

Its traced Pythons announce their changes, but not when they are done with a file, so that is found by polling. They
also say when they start another program. What a survey finds changed while such a command ran is the run's doing. Any
other change may be anybody's, so it is named and left alone.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field

from rngtrace.keeper import disk, processes
from rngtrace.keeper.changes import Act, Change
from rngtrace.keeper.guard import Guard
from rngtrace.keeper.journal import version_of
from rngtrace.keeper.survey import Survey, redirected_to

NOT_SAVED = "a command changed it before it could be saved"
_CLOCK_SLACK_S = 0.02  # a file's time is taken from a coarser clock
_STARTING_S, _SETTLING_S = 0.04, 0.3
_LONGEST_COMMAND_S = 10.0  # during a longer one, people may well edit their files


@dataclass
class _Command:
    starter: int | None  # None for the one that rngtrace started, which is at work whenever no traced Python is
    began: float = field(default_factory=time.time)
    ended: float | None = None
    earlier_children: set[int] = field(default_factory=set)

    def was_running_at(self, moment: float, or_before: bool) -> bool:
        ended = self.ended or time.time()
        is_brief = ended - self.began <= _LONGEST_COMMAND_S
        return is_brief and self.began - _CLOCK_SLACK_S <= moment and (or_before or moment <= ended)


def _version(path: str) -> str | None:
    status = disk.status_of(path)
    return status and version_of(status)


class Unwatched:
    """All of its methods are called under the guard's lock."""

    def __init__(self, working_folder: str, guard: Guard, owner: int) -> None:
        self._working_folder, self._guard, self._owner = working_folder, guard, owner
        self._survey = Survey(working_folder, guard)
        self._pythons: set[int] = set()
        self._commands: list[_Command] = []
        self._announced: dict[str, tuple[float, str | None]] = {}  # by path: when, and its version then
        self._held: set[str] = set()  # native code may go on writing these with no further word
        self._lost: dict[str, str] = {}
        self.unclaimed: set[str] = set()  # what changed during the last run, and nobody owned up to
        self._recurring: set[str] = set()
        self._of_others: set[str] = set()
        self._to_refresh: list[str] = []
        self._polled = 0.0
        self.has_guessed = False  # that a change was this run's; so what undoing takes away must not be deleted

    def python_started(self, pid: int) -> None:
        self._pythons.add(pid)
        for command in self._commands:
            if command.starter is None and command.ended is None:
                command.ended = time.time()

    def command_starts(self, words: list[str], folder: str, starter: int | None) -> None:
        for path in redirected_to(words, folder):
            self.announce([Change(Act.WRITE, path, follows=True)], is_held=True)
        self._survey.make_spares(words, folder)
        self._commands.append(_Command(starter, earlier_children=processes.descendants(starter) if starter else set()))

    def announce(self, changes: list[Change], is_held: bool) -> None:
        for change in changes if self._commands else ():
            # A command may have been there first, and the journal must not take what it left for the original.
            for path in filter(None, change.resolved()[1:3]):
                for each in (os.path.dirname(str(path)), str(path)):
                    if each not in self._guard.journal.paths and self._survey.has_changed(each):
                        self._claim(each)
                self._reclaim(str(path))
        for path in self._guard.before(changes):
            if is_held:
                self._held.add(path)
            self._announced[path] = time.time(), _version(path)

    def _changed_during_a_command(self, path: str) -> bool:
        place = path
        while (status := disk.status_of(place)) is None:  # a deletion shows in the time of a folder above it
            place = os.path.dirname(place)
        is_latest_of_several = place != path or stat.S_ISDIR(status.st_mode)
        return any(command.was_running_at(status.st_ctime, is_latest_of_several) for command in self._commands)

    def _claim(self, path: str) -> bool:
        """Take an unannounced change for the run's, if one of its commands was running then."""
        if not self._changed_during_a_command(path):
            return False
        self.has_guessed = True
        if not self._survey.adopt(path):
            self._lost[path] = NOT_SAVED
        return True

    def _reclaim(self, path: str) -> None:
        """Like `_claim`, for a file that the run has written and a command has then changed, as `gzip` would."""
        journal, authors = self._guard.journal, self._guard.authors
        if path in journal.paths and authors.someone_else_changed(path) and self._changed_during_a_command(path):
            self.has_guessed = True
            authors.unsettle([path])

    def _forget_stamps(self) -> None:
        """A command may have deleted files, and new ones then get their inodes."""
        journal = self._guard.journal
        settled = (disk.status_of(path) for path in journal.occupants)
        for inode in journal.stamps.keys() - set(map(disk.inode_of, filter(None, settled))):
            journal.drop("stamps", inode)

    def _follow_commands(self, now: float) -> None:
        for command in self._commands:
            if command.starter and not command.ended and _STARTING_S < now - command.began <= _LONGEST_COMMAND_S:
                if not processes.descendants(command.starter) - command.earlier_children - self._pythons:
                    command.ended = time.time()
        outermost = [command for command in self._commands if command.starter is None]
        if outermost and outermost[-1].ended and not any(map(processes.is_alive, self._pythons)):
            self._commands.append(_Command(None, self._polled))

    def poll(self) -> None:
        now = time.time()
        self._follow_commands(now)
        self._polled = now
        if due := [path for path, (when, _) in self._announced.items() if now - when > _SETTLING_S]:
            still_open = processes.open_files({*self._pythons, self._owner, *processes.descendants(self._owner)})
            for path in due:
                version = self._announced.pop(path)[1]
                if path in still_open and path not in self._held:
                    self._announced[path] = now, version
                elif path not in self._held and version != _version(path):
                    self._guard.authors.settle(path)

    def finish_run(self) -> dict[str, str]:
        """Put the run's unannounced changes into the journal. Returns those that can't be undone, with the reason."""
        journal = self._guard.journal
        self._follow_commands(time.time())
        for path in list(journal.paths) if self._commands else ():
            self._reclaim(path)
        self._forget_stamps()
        new_folders = {path for path, key in journal.paths.items() if key is None and disk.is_real_folder(path)}
        outermost = [path for path in new_folders if os.path.dirname(path) not in new_folders]
        inside = {path for folder in outermost for path in disk.paths_below(folder) if self._guard.is_guarded(path)}
        changed = (inside | set(self._survey.changes())) - journal.paths.keys()
        with_others = processes.open_elsewhere(self._owner, "w") if changed else set()
        unclaimed = set()
        for path in changed - with_others - self._of_others:
            status = disk.status_of(path)
            # A folder that appears in a new one may be another job's, as in `runs/`.
            is_a_file = status and not stat.S_ISDIR(status.st_mode)
            if is_a_file and os.path.dirname(path) in new_folders and path not in self._survey.known:
                self.has_guessed = True
                journal.adopt(path, None, None)
            elif not (status and self._guard.is_own_output(status)) and not self._claim(path):
                unclaimed.add(path)
        with suppress(OSError):
            journal.flush()
        self._recurring, self.unclaimed = unclaimed & self.unclaimed, unclaimed
        self._to_refresh = [*changed, *journal.paths]
        lost, self._lost = self._lost, {}
        return lost

    def start_afresh(self) -> None:
        """The run has been undone."""
        self._survey.refresh(self._to_refresh)
        self._commands.clear()
        self._announced.clear()
        self._held.clear()
        self.has_guessed = False

    def changed_by_each_run(self, patience: float) -> set[str]:
        """The unclaimed files that changed in both of the last two runs, and don't while none is under way."""
        deadline = time.monotonic() + patience
        while self._recurring and time.monotonic() < deadline:
            if any(map(self._survey.has_changed, self._recurring)):  # some other job is at work here
                self._of_others |= self._recurring
                self._recurring = set()
            time.sleep(0.05)
        return self._recurring
