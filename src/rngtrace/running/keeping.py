"""Start the keeper for one command, tell it when each run begins and ends, and gather what the report must say."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rngtrace import folders
from rngtrace.errors import RngtraceError
from rngtrace.format import CONTEXT_VARIABLE, RUN_VARIABLE, SEED_VARIABLE
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.tracing.commands import is_python
from rngtrace.keeper import ORIGINALS_FOLDER, disk, messages, syscalls
from rngtrace.keeper.changes import Act, Change
from rngtrace.libraries.known import CACHES
from rngtrace.report.findings import KeptFiles
from rngtrace.words import listing

GUARDED_VARIABLE = "RNGTRACE_GUARDED_FOLDER"  # tells a check inside the program that the folder's lock is taken for it
_TRACING_VARIABLES = ("RNGTRACE", CONTEXT_VARIABLE, RUN_VARIABLE, SEED_VARIABLE)
_KEEP_HINT = "if the program may write there for real, name it with --keep or in [tool.rngtrace] keep"


class Halted(Exception):
    """The files are not as they were, so no further run may start."""


class StartAgain(Exception):
    """The runs so far do not count, and have been undone."""


def _caches() -> Iterator[str]:
    """Yield the profiles' caches, less those that name a variable which is not set."""
    variables = {**os.environ, "TMPDIR": tempfile.gettempdir()}
    for cache in CACHES:
        if not (match := re.match(r"\$(\w+)", cache)):
            yield os.path.expanduser(cache)
        elif folder := variables.get(match[1]):
            yield os.path.abspath(os.path.expanduser(folder)) + cache[match.end() :]


def _own_output() -> Iterator[str]:
    for descriptor in (1, 2):
        with suppress(OSError):
            yield disk.inode_of(os.fstat(descriptor))


def _environment() -> dict[str, str]:
    """Return the keeper's variables. It is not traced, and runs outside the working folder."""
    variables = {name: value for name, value in os.environ.items() if name not in _TRACING_VARIABLES}
    if paths := variables.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return variables


def _names(paths: Iterable[str]) -> str:
    return listing(map(folders.from_here, paths), 5)


class Keeper:
    """Our end of the keeper's process, which lives for as long as this is entered."""

    def __init__(self, folder: str, kept: Iterable[str], tell: Callable[[str], None]) -> None:
        """`folder` is the check's. The paths in `kept` are written for real."""
        self._folder, self._tell = folder, tell
        self._kept = [os.path.abspath(os.path.expanduser(path)) for path in kept]
        self.working_folder = os.path.realpath(folders.working_folder())
        self.storage = os.path.join(os.path.realpath(folder), f"saved-{os.urandom(4).hex()}")
        self.address = ""
        self.reasons: list[str] = []  # why no further run may start
        self.written: list[KeptFiles] = []
        self._unclaimed: set[str] = set()
        self._may_watch = syscalls.may_be_watched()
        self._owner = os.getpid()
        self.filled: list[bool] = []  # for each run, whether it made a file at a kept path
        self.cached: list[int] = []  # and how many it made in caches

    def __enter__(self) -> Keeper:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        orders = {
            "owner": self._owner,
            "job": os.getpgrp() if os.name == "posix" else 0,
            "working_folder": self.working_folder,
            "storage": self.storage,
            "caches": [*_caches(), *(file.folder for file in recorder.files)],  # and the traces around this check
            "kept": self._kept,
            "own_output": list(_own_output()),
            "spare_lock_folder": os.path.join(cache, "rngtrace", "locks"),
            "is_nested": os.environ.get(GUARDED_VARIABLE) == self.working_folder,
        }
        command = [sys.executable, "-m", "rngtrace.keeper", json.dumps(orders)]
        self._process = subprocess.Popen(
            command, stdout=subprocess.PIPE, cwd=os.path.abspath(os.sep), env=_environment()
        )
        assert self._process.stdout
        try:
            with self._process.stdout as news:
                for kind, text in (json.loads(line) for line in news if line.startswith(b'["')):
                    if kind == "ready":
                        self.address = text
                        return self
                    if kind == "error":
                        raise RngtraceError(f"cannot guard your files, so the program was not run: {text}")
                    self._tell(text)
            raise RngtraceError("cannot guard your files, so the program was not run: rngtrace's keeper did not start")
        except BaseException:
            self._process.kill()  # it is safe to cut short whatever it does
            self._process.wait()
            raise

    @property
    def is_in_a_fork(self) -> bool:
        """A checked function's child comes through here too if it exits by an exception, and must end nothing."""
        return os.getpid() != self._owner

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.is_in_a_fork:
            return
        try:
            kept = self._ask("close")
        except RngtraceError:
            self._process.kill()
            if error is None:
                raise
        else:
            self.written = [
                KeptFiles(os.path.basename(os.path.dirname(path)), path, *counts)
                for path, counts in kept.items()
                if any(counts)
            ]
        finally:
            self._process.wait()

    def _ask(self, request: str, *arguments: object) -> Any:
        try:
            return messages.ask(self.address, request, *arguments)
        except OSError as error:
            reason = "rngtrace's keeper has died" if isinstance(error, ConnectionError) else error.strerror
            raise RngtraceError(f"{reason}; the next check in this folder will put your files back") from None

    @property
    def caveats(self) -> list[str]:
        if not self._unclaimed:
            return []
        return [
            f"it is not known who changed {_names(sorted(self._unclaimed))} during the check, so that was not undone"
        ]

    def note_lost(self, reasons: Mapping[str, str], saved: Sequence[str] = ()) -> None:
        """Note that these paths could not be put back. The originals of those in `saved` have been kept."""
        for reason in dict.fromkeys(reasons.values()):
            paths = [path for path in reasons if reasons[path] == reason]
            text = f"{_names(paths)} could not be put back, so no further run was started: {reason}"
            if not set(paths).isdisjoint(saved):
                text += (
                    f"; what was there before is in {folders.from_here(os.path.join(self._folder, ORIGINALS_FOLDER))}"
                )
            self.reasons.append(f"{text}; {_KEEP_HINT}")

    def begin(self, runs_command: bool) -> None:
        if not self.reasons:
            self.note_lost(self._ask("begin", runs_command))
        if self.reasons:
            raise Halted

    def watch_this_process(self, bystanders: list[int]) -> bool:
        """Return whether its calls are watched, but for those of the threads in `bystanders`. If not, it must announce them."""
        if self._may_watch:
            syscalls.Consent().admit(self._process.pid)
        return bool(self._ask("watch", os.getpid() if self._may_watch else None, None, bystanders))

    def before_exec(self, command: Sequence[str]) -> Callable[[], None] | None:
        """Return what the command's process must do between fork and exec to be watched; None if it won't be."""
        words = None if is_python(command) else list(command)
        if not self._may_watch:
            self._ask("watch", None, words)
            return None
        consent = syscalls.Consent(stops_at_input=os.isatty(0))

        def be_watched() -> None:
            consent.admit(self._process.pid)
            if messages.ask(self.address, "watch", os.getpid(), words):
                # This changes nothing, and returns ENOENT only if the filter works. If not, the keeper learns it.
                if not (consent.stop_at_changes() and _fails_as_missing()):
                    os._exit(1)

        return be_watched

    def not_written(self, paths: Iterable[str]) -> set[str]:
        """Return those of these files that only another program can have changed."""
        whole = {os.path.abspath(path): path for path in paths}
        return {whole[path] for path in self._ask("not_written", list(whole))}

    def guarded(self, paths: list[str]) -> list[str]:
        """Return those of these paths that are not written for real."""
        return list(self._ask("guarded", paths)) if paths else []

    def guard_logs(self, paths: list[str]) -> None:
        """Save files that are open already, and that the run may add to."""
        if paths and (refusal := self._ask("announce", [Change(Act.APPEND, path) for path in paths], True)):
            raise RngtraceError(refusal[1])

    def changed(self, paths: list[str]) -> list[str]:
        """Return those of these paths that the run has opened for writing."""
        return list(self._ask("changed", paths)) if paths else []

    def states_of(self, paths: list[str]) -> dict[str, str | None]:
        """Return something that changes with each file. The keeper reads them: closing one here would drop our locks on it."""
        return dict(self._ask("states_of", paths)) if paths else {}

    def leave(self, paths: list[str], reason: str) -> None:
        """Don't undo the run's changes to these."""
        self._ask("leave", paths, reason)

    def forget_runs(self) -> None:
        self._ask("forget_outputs")
        self.filled.clear()
        self.cached.clear()

    def list_written(self) -> list[tuple[str, int, bool]]:
        """Return each file that the run has left, with where its own part starts, and whether that has only grown."""
        return [] if self.is_in_a_fork else list(map(tuple, self._ask("list_written")))

    def end(self, undoes: bool, keep_in: str, must_keep: bool, was_cut_short: bool) -> dict[str, str]:
        """Undo the run, unless the next one goes on with its files. `keep_in` is the folder for what it wrote.

        Return where each of those files lies until the command ends.
        """
        if self.is_in_a_fork:
            return {}
        news = self._ask("end", undoes, keep_in, must_keep, was_cut_short)
        self.filled.append(news["filled"])
        self.cached.append(news["cached"])
        self._unclaimed.update(news["unclaimed"])
        self.note_lost(news["lost"], news["saved"])
        if news["refusal"]:
            message, is_error = news["refusal"]
            if is_error:
                raise RngtraceError(message)
            self.reasons.insert(0, message)
            raise Halted
        if news["obstacle"]:
            self._may_watch = False
            self._tell(f"starting again without ptrace, because the program {news['obstacle']}")
            raise StartAgain
        return dict(news["kept"])


def _fails_as_missing() -> bool:
    try:
        os.rmdir("")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
