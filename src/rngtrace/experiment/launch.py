"""Run one command under the tracer."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rngtrace.errors import RngtraceError
from rngtrace.experiment.children import Supervisor
from rngtrace.experiment.pipes import OutputReader, SharedInput
from rngtrace.experiment.result_files import ResultFiles
from rngtrace.experiment.runner import Runner
from rngtrace.format import COMMAND_FILE, CONTEXT_VARIABLE, FORMAT
from rngtrace.format.encoding import encode_event
from rngtrace.format.events import CommandEvent
from rngtrace.model.trace import Ending
from rngtrace.record.context import Context


class Interrupted(Exception):
    """The user or the system told rngtrace to stop."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


@dataclass
class Capture:
    """How a check treats the program's input and output."""

    target: int = 1
    pattern: re.Pattern[str] | None = None
    limit: float | None = None
    files: Sequence[str] = ()
    input: SharedInput = field(default_factory=SharedInput)


def require_command(command: Sequence[str]) -> None:
    if not command:
        raise RngtraceError("no command given; put it after --, as in: -- python train.py")
    if shutil.which(command[0]) is None:
        if os.path.isfile(command[0]):
            raise RngtraceError(f"{command[0]} is not executable; did you mean: -- python {command[0]}")
        raise RngtraceError(f"command not found: {command[0]}")


def _start(command: Sequence[str], env: dict[str, str], capture: Capture | None) -> subprocess.Popen[bytes]:
    if capture:
        capture.input.rewind()
        if os.isatty(capture.target):  # it would otherwise hold its output back, seeing a pipe
            env.setdefault("PYTHONUNBUFFERED", "1")
    try:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE if capture and capture.input.is_pipe else None,
            stdout=subprocess.PIPE if capture else None,
            close_fds=False,
        )
    except OSError as error:
        raise RngtraceError(f"cannot run {command[0]}: {error.strerror}") from None
    if capture and process.stdin:
        capture.input.feed(process.stdin)
    return process


def _store(ending: Ending, run: str) -> None:
    stored = {name: getattr(ending, name) for name in ("status", "stopped", "output", "lines", "files", "left", "time")}
    # A check has the ending in hand, and the trace of a full disk says so by itself.
    with suppress(OSError), open(os.path.join(run, COMMAND_FILE), "xb") as file:
        file.write(encode_event(CommandEvent(format=FORMAT, **stored)))


def launch(
    command: Sequence[str], context: Context, variables: dict[str, str], capture: Capture | None = None
) -> Ending:
    """Run `command` into `context.runs[0]`. The status is negative for a signal."""
    run, started = context.runs[0], time.monotonic()
    files = ResultFiles(capture.files, os.path.dirname(run)) if capture and capture.files else None
    process = _start(command, {**os.environ, **variables, CONTEXT_VARIABLE: context.dumps()}, capture)
    output = OutputReader(process.stdout, capture.target, capture.pattern) if capture and process.stdout else None
    supervisor = Supervisor(process)
    stopped = supervisor.wait(capture.limit if capture else None)
    ending = Ending(process.returncode, stopped, time=time.time(), seconds=time.monotonic() - started)
    if capture and output:
        ending = ending._replace(left=supervisor.left_running(run))
        output.finish()
        lines = tuple(output.lines) if capture.pattern else None
        ending = ending._replace(output=output.digest.hexdigest(), lines=lines, text=output.text)
    if files:
        files.read()
        ending = ending._replace(files=files.digests, file_texts=files.texts)
    _store(ending, run)
    if supervisor.signalled and capture:
        raise Interrupted(supervisor.signalled)
    return ending


class CommandRunner(Runner):
    def __init__(
        self, folder: str, command: Sequence[str], capture: Capture, tell: Callable[[str], None], max_runs: int
    ) -> None:
        super().__init__(folder, tell, max_runs)
        self._command, self._capture = command, capture

    def execute(self, context: Context, variables: dict[str, str]) -> Ending:
        return launch(self._command, context, variables, self._capture)


def exit_status(status: int) -> int:
    """As a shell would report it."""
    return 128 - status if status < 0 else status
