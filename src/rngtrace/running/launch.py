"""Run one command under the tracer."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.format import COMMAND_FILE, CONTEXT_VARIABLE, FORMAT
from rngtrace.format.encoding import encode_event
from rngtrace.format.events import CommandEvent
from rngtrace.inside.record.context import Context
from rngtrace.inside.tracing.commands import is_python
from rngtrace.model.trace import Ending
from rngtrace.running.children import Supervisor
from rngtrace.running.keeping import Keeper
from rngtrace.running.notes import read_notes
from rngtrace.running.pipes import OutputReader, SharedInput
from rngtrace.running.plan import WhenToStop
from rngtrace.running.result_files import ResultFiles
from rngtrace.running.runner import read_run
from rngtrace.running.step_limit import Arrivals

Meanwhile = Callable[[Arrivals | None], None]


@dataclass
class Capture:
    """How a check treats the program's input and output."""

    target: int | None = 1  # without one, nothing of the program is shown
    pattern: re.Pattern[str] | None = None
    limit: float | None = None
    files: Sequence[str] = ()
    steps: int | None = None
    input: SharedInput = field(default_factory=SharedInput)


def require_command(command: Sequence[str]) -> None:
    if not command:
        raise RngtraceError("no command given; put it after --, as in: -- python train.py")
    if shutil.which(command[0]) is None:
        if os.path.isfile(command[0]):
            raise RngtraceError(f"{command[0]} is not executable; did you mean: -- python {command[0]}")
        raise RngtraceError(f"command not found: {command[0]}")


class _Readers(NamedTuple):
    output: OutputReader
    errors: OutputReader

    @classmethod
    def of(cls, capture: Capture) -> _Readers:
        return cls(OutputReader(capture.target, capture.pattern), OutputReader(2 if capture.target else None))

    def finish(self) -> None:
        self.output.finish()
        self.errors.finish()

    def added_to(self, ending: Ending, keeps_lines: bool) -> Ending:
        printed, lines = self.output.printed, tuple(self.output.lines) if keeps_lines else None
        return ending._replace(output=printed.digest, lines=lines, stdout=printed, stderr=self.errors.printed)


def _variables(
    command: Sequence[str], context: Context, given: Mapping[str, str], readers: _Readers | None
) -> dict[str, str]:
    variables = {**os.environ, **given}
    # The tracer takes the variable away again as Python starts, but a shell script would see it first.
    if context.hidden_hash_seed and is_python(command) and "PYTHONHASHSEED" not in variables:
        variables["PYTHONHASHSEED"] = context.hidden_hash_seed
    if readers:
        variables["PYTHONUNBUFFERED"] = variables.get("PYTHONUNBUFFERED") or "1"  # or a stopped run would lose output
        context = replace(context, pipes=[reader.inode for reader in readers] if os.name == "posix" else [])
    return {**variables, CONTEXT_VARIABLE: context.dumps()}


def _start(
    command: Sequence[str],
    env: dict[str, str],
    capture: Capture | None,
    readers: _Readers | None,
    keeper: Keeper | None,
) -> subprocess.Popen[bytes]:
    try:
        if capture:
            capture.input.rewind()
        process = subprocess.Popen(
            command,
            # Windows would first look beside the base interpreter, not in the venv.
            executable=shutil.which(command[0]),
            env=env,
            stdin=subprocess.PIPE if capture and capture.input.is_pipe else None,
            stdout=readers.output.inlet if readers else None,
            stderr=readers.errors.inlet if readers else None,
            close_fds=False,
            preexec_fn=keeper.before_exec(command) if keeper else None,
        )
    except subprocess.SubprocessError:
        raise RngtraceError(f"cannot run {command[0]}: rngtrace's keeper did not answer") from None
    except OSError as error:
        raise RngtraceError(f"cannot run {command[0]}: {error.strerror}") from None
    finally:
        for reader in readers or ():
            reader.start()
    if capture and process.stdin:
        capture.input.feed(process.stdin)
    return process


def _store(ending: Ending, run: str) -> None:
    stored = {
        name: getattr(ending, name)
        for name in ("status", "stopped", "output", "lines", "files", "left", "time", "steps", "behind")
    }
    # A check has the ending in hand, and the trace of a full disk says so by itself.
    with suppress(OSError), open(os.path.join(run, COMMAND_FILE), "xb") as file:
        file.write(encode_event(CommandEvent(format=FORMAT, early=ending.early or None, **stored)))


class _Watcher:
    """Looks at a run that is under way to see whether it may be stopped, for a fifth of the time at most."""

    def __init__(
        self, stop: WhenToStop, context: Context, so_far: Callable[[Ending], Ending], meanwhile: Meanwhile
    ) -> None:
        self._stop, self._context, self._so_far, self._meanwhile = stop, context, so_far, meanwhile
        self._arrivals = Arrivals(context.notes) if context.steps and context.notes else None
        self._started = self._next = time.monotonic()
        self._answers = 0

    @property
    def _is_sure(self) -> bool:
        """Whether two looks in a row said so. A file that is being written can mislead once."""
        return self._answers >= 2

    def __call__(self) -> bool:
        self._meanwhile(self._arrivals)
        if self._arrivals and self._arrivals.are_complete():
            return True
        began = time.monotonic()
        if self._stop.once and self._next <= began < self._started + self._stop.within:
            ending = Ending(0, True, time=time.time(), early=True, seconds=began - self._started)
            trace = read_run(self._context.runs[0], self._so_far(ending))
            self._answers = self._answers + 1 if trace.processes and self._stop.once(trace) else 0
            self._next = began + 5 * (time.monotonic() - began)
        return self._is_sure

    def with_the_reason(self, stopped: Ending, was_out_of_patience: bool) -> Ending:
        """Return the ending of a run that was stopped, with why it was."""
        if self._is_sure:
            return stopped._replace(early=True)
        if self._arrivals and self._arrivals.has_one_arrived:
            return stopped._replace(steps=self._context.steps, behind=self._arrivals.behind or None)
        return stopped._replace(hung=was_out_of_patience)


def launch(
    command: Sequence[str],
    context: Context,
    variables: Mapping[str, str],
    capture: Capture | None = None,
    stop: WhenToStop | None = None,
    keeper: Keeper | None = None,
    since: float = 0.0,
    meanwhile: Meanwhile = lambda _: None,
) -> Ending:
    """Run `command` into `context.runs[0]`. The status is negative for a signal. `since` is as in `Notes`.

    `meanwhile` is called a few times a second.
    """
    run, started = context.runs[0], time.monotonic()
    files = ResultFiles(capture.files, os.path.dirname(run)) if capture and capture.files else None
    readers = _Readers.of(capture) if capture else None
    process = _start(command, _variables(command, context, variables, readers), capture, readers, keeper)

    def with_output(ending: Ending) -> Ending:
        ending = readers.added_to(ending, bool(capture and capture.pattern)) if readers else ending
        return ending._replace(notes=read_notes(context.notes, since))

    supervisor, watcher = Supervisor(process), _Watcher(stop, context, with_output, meanwhile) if stop else None
    patience = stop.limit if stop and capture and not capture.limit else None
    stopped = supervisor.wait(patience or (capture.limit if capture else None), watcher)
    ending = Ending(process.returncode, stopped, time=time.time(), seconds=time.monotonic() - started)
    if capture and readers:
        capture.input.require_whole()
        ending = watcher.with_the_reason(ending, bool(patience)) if stopped and watcher else ending
        ending = ending._replace(left=supervisor.end_leftovers(run))
        readers.finish()
        ending = with_output(ending)
    if files:
        files.read(keeper.not_written if keeper else lambda paths: ())
        ending = ending._replace(files=files.digests, file_texts=files.texts)
    _store(ending, run)
    if supervisor.signalled and capture:
        raise Interrupted(supervisor.signalled)
    return ending


def exit_status(status: int) -> int:
    """Return the status as a shell would report it."""
    return 128 - status if status < 0 else status
