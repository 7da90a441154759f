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

from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.format import COMMAND_FILE, CONTEXT_VARIABLE, FORMAT
from rngtrace.format.encoding import encode_event
from rngtrace.format.events import CommandEvent
from rngtrace.inside.record.context import Context
from rngtrace.model.trace import Ending
from rngtrace.running.children import Supervisor
from rngtrace.running.keeping import Keeper
from rngtrace.running.pipes import OutputReader, SharedInput
from rngtrace.running.plan import Plan, WhenToStop
from rngtrace.running.result_files import ResultFiles
from rngtrace.running.runner import Runner, read_run


@dataclass
class Capture:
    """How a check treats the program's input and output."""

    target: int | None = 1  # without one, nothing of the program is shown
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


def _start(
    command: Sequence[str], env: dict[str, str], capture: Capture | None, keeper: Keeper | None
) -> subprocess.Popen[bytes]:
    if capture:
        capture.input.rewind()
        if capture.target and os.isatty(capture.target):  # it would otherwise hold its output back, seeing a pipe
            env.setdefault("PYTHONUNBUFFERED", "1")
    try:
        process = subprocess.Popen(
            command,
            executable=shutil.which(
                command[0]
            ),  # Windows would first look beside the base interpreter, not in the venv
            env=env,
            stdin=subprocess.PIPE if capture and capture.input.is_pipe else None,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.DEVNULL if capture and capture.target is None else None,
            close_fds=False,
            preexec_fn=keeper.before_exec(command) if keeper else None,
        )
    except subprocess.SubprocessError:
        raise RngtraceError(f"cannot run {command[0]}: rngtrace's keeper did not answer") from None
    except OSError as error:
        raise RngtraceError(f"cannot run {command[0]}: {error.strerror}") from None
    if capture and process.stdin:
        capture.input.feed(process.stdin)
    return process


def _store(ending: Ending, run: str) -> None:
    stored = {name: getattr(ending, name) for name in ("status", "stopped", "output", "lines", "files", "left", "time")}
    # A check has the ending in hand, and the trace of a full disk says so by itself.
    with suppress(OSError), open(os.path.join(run, COMMAND_FILE), "xb") as file:
        file.write(encode_event(CommandEvent(format=FORMAT, early=ending.early or None, **stored)))


class _Watcher:
    """Looks at a run that is under way to see whether it may be stopped, for a fifth of the time at most."""

    def __init__(self, stop: WhenToStop, run: str, output: OutputReader, keeps_lines: bool) -> None:
        self._stop, self._run, self._output, self._keeps_lines = stop, run, output, keeps_lines
        self._started = self._next = time.monotonic()
        self._answers = 0

    @property
    def is_sure(self) -> bool:
        """Whether two looks in a row said so. A file that is being written can mislead once."""
        return self._answers >= 2

    def __call__(self) -> bool:
        began, output = time.monotonic(), self._output
        if self._stop.once and self._next <= began < self._started + self._stop.within:
            ending = Ending(0, True, output.digest.hexdigest(), tuple(output.lines) if self._keeps_lines else None)
            ending = ending._replace(time=time.time(), early=True, seconds=began - self._started, text=output.text)
            trace = read_run(self._run, ending)
            self._answers = self._answers + 1 if trace.processes and self._stop.once(trace) else 0
            self._next = began + 5 * (time.monotonic() - began)
        return self.is_sure


def launch(
    command: Sequence[str],
    context: Context,
    variables: Mapping[str, str],
    capture: Capture | None = None,
    stop: WhenToStop | None = None,
    keeper: Keeper | None = None,
) -> Ending:
    """Run `command` into `context.runs[0]`. The status is negative for a signal."""
    run, started = context.runs[0], time.monotonic()
    files = ResultFiles(capture.files, os.path.dirname(run)) if capture and capture.files else None
    process = _start(command, {**os.environ, **variables, CONTEXT_VARIABLE: context.dumps()}, capture, keeper)
    output = OutputReader(process.stdout, capture.target, capture.pattern) if capture and process.stdout else None
    supervisor = Supervisor(process)
    watcher = _Watcher(stop, run, output, bool(capture.pattern)) if stop and capture and output else None
    stopped = supervisor.wait(capture.limit if capture else None, watcher)
    ending = Ending(process.returncode, stopped, time=time.time(), seconds=time.monotonic() - started)
    if capture and output:
        capture.input.require_whole()
        ending = ending._replace(
            left=supervisor.end_leftovers(run), early=stopped and bool(watcher and watcher.is_sure)
        )
        output.finish()
        lines = tuple(output.lines) if capture.pattern else None
        ending = ending._replace(output=output.digest.hexdigest(), lines=lines, text=output.text)
    if files:
        files.read(keeper.not_written if keeper else lambda paths: ())
        ending = ending._replace(files=files.digests, file_texts=files.texts)
    _store(ending, run)
    if supervisor.signalled and capture:
        raise Interrupted(supervisor.signalled)
    return ending


class CommandRunner(Runner):
    starts_processes = True

    def __init__(
        self,
        folder: str,
        keeper: Keeper,
        command: Sequence[str],
        capture: Capture,
        tell: Callable[[str], None],
        max_runs: int,
    ) -> None:
        super().__init__(folder, keeper, tell, max_runs)
        self._command, self._capture = command, capture

    def execute(self, context: Context, variables: dict[str, str], plan: Plan) -> Ending:
        capture = self._capture
        if plan.stop.limit:
            capture = replace(capture, target=None, limit=capture.limit or plan.stop.limit)
        return launch(plan.program or self._command, context, variables, capture, plan.stop, self.keeper)


def exit_status(status: int) -> int:
    """Return the status as a shell would report it."""
    return 128 - status if status < 0 else status
