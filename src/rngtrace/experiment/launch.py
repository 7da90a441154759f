"""Run one command under the tracer."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rngtrace.errors import RngtraceError
from rngtrace.experiment.children import Supervisor
from rngtrace.experiment.pipes import OutputReader, SharedInput
from rngtrace.experiment.runner import Runner
from rngtrace.format import COMMAND_FILE, CONTEXT_VARIABLE, FORMAT
from rngtrace.format.encoding import encode_event
from rngtrace.format.events import CommandEvent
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
    input: SharedInput = field(default_factory=SharedInput)


def require_command(command: Sequence[str]) -> None:
    if not command:
        raise RngtraceError("no command given; put it after --, as in: -- python train.py")
    if shutil.which(command[0]) is None:
        if os.path.isfile(command[0]):
            raise RngtraceError(f"{command[0]} is not executable; did you mean: -- python {command[0]}")
        raise RngtraceError(f"command not found: {command[0]}")


def launch(command: Sequence[str], context: Context, variables: dict[str, str], capture: Capture | None = None) -> int:
    """Run `command` into `context.runs[0]` and return its status, negative for a signal."""
    env = {**os.environ, **variables, CONTEXT_VARIABLE: context.dumps()}
    feeding = capture is not None and capture.input.is_pipe
    if capture:
        capture.input.rewind()
        if os.isatty(capture.target):  # it would otherwise hold its output back, seeing a pipe
            env.setdefault("PYTHONUNBUFFERED", "1")
    try:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE if feeding else None,
            stdout=subprocess.PIPE if capture else None,
            close_fds=False,
        )
    except OSError as error:
        raise RngtraceError(f"cannot run {command[0]}: {error.strerror}") from None
    output = OutputReader(process.stdout, capture.target, capture.pattern) if capture and process.stdout else None
    if capture and process.stdin:
        capture.input.feed(process.stdin)
    supervisor = Supervisor(process)
    stopped = supervisor.wait(capture.limit if capture else None)

    ending = CommandEvent(format=FORMAT, status=process.returncode, stopped=stopped, time=time.time())
    if capture and output:
        output.finish()
        ending.output, ending.lines = output.digest.hexdigest(), output.lines if capture.pattern else None
    path = os.path.join(context.runs[0], COMMAND_FILE)
    try:
        with open(path, "xb") as file:
            file.write(encode_event(ending))
    except OSError as error:
        if capture:  # without it, a check could not tell that the program failed
            raise RngtraceError(f"cannot write {path}: {error.strerror}") from None
    if supervisor.signalled and capture:
        raise Interrupted(supervisor.signalled)
    return process.returncode


class CommandRunner(Runner):
    def __init__(self, folder: str, command: Sequence[str], capture: Capture, tell: Callable[[str], None]) -> None:
        super().__init__(folder, tell)
        self._command, self._capture = command, capture

    def execute(self, context: Context, variables: dict[str, str]) -> None:
        launch(self._command, context, variables, self._capture)


def exit_status(status: int) -> int:
    """As a shell would report it."""
    return 128 - status if status < 0 else status
