"""The functions that read runs back, or run a function again."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from rngtrace import folders
from rngtrace.api.block import trace
from rngtrace.api.run import Run
from rngtrace.diagnosis import stored_runs
from rngtrace.diagnosis.ignores import load_settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.errors import RngtraceError
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Trace
from rngtrace.report.printable import Report
from rngtrace.report.text import safe
from rngtrace.running import pinning
from rngtrace.running.calls import CallRunner
from rngtrace.running.keeping import Keeper
from rngtrace.running.replay import describe_replay
from rngtrace.steps import commands
from rngtrace.steps._step import Program
from rngtrace.steps.commands import Command

RunLike = str | os.PathLike[str]
FunctionOrRun = Callable[[], object] | RunLike


def _read(run: RunLike, keep_draws: bool = True) -> Trace:
    if not isinstance(run, str | os.PathLike):
        raise RngtraceError(f"expected a run or a path, not {type(run).__name__}")
    return run._read() if isinstance(run, Run) else read_trace(run, keep_draws=keep_draws)


def load(run: RunLike) -> Run:
    """Open a run's folder, the newest in a folder of runs, or one trace file."""
    recorded = _read(run)
    loaded = Run(recorded.path)
    loaded._finished = recorded if all(process.ended for process in recorded.processes) else None
    return loaded


def audit(run: RunLike) -> Report:
    """Report what one run alone shows."""
    return build_report(stored_runs.audit(_read(run, keep_draws=False)), load_settings())


def diff(first: RunLike, second: RunLike) -> Report:
    """Report where two runs first part, and why."""
    return build_report(stored_runs.diff(_read(first), _read(second)), load_settings())


def check(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Report:
    """Call `function(*args, **kwargs)` twice in this process, and again with causes pinned if those show any."""
    if not callable(function):
        raise RngtraceError(f"check needs a function to call, not {type(function).__name__}: check(train, seed=0)")
    return _ask("check", commands.CHECK, partial(function, *args, **kwargs))


def _ask(name: str, command: Command, *function: Callable[[], object]) -> Report:
    settings, folder = load_settings(), folders.new_run_in(folders.DEFAULT_FOLDER, name)
    return commands.ask(command, CallRunner(folder, Keeper(folder, settings.kept_paths, _say), *function), settings)


def _say(line: str) -> None:
    print(f"rngtrace: {safe(line)}", file=sys.stderr)


def _function_or_run(program: FunctionOrRun) -> object:
    if not (callable(program) or isinstance(program, str | os.PathLike)):
        raise RngtraceError(f"expected a function, a run or a path, not {type(program).__name__}")
    return program if callable(program) else _read(program)


def check_seeds(program: Callable[[Any], object] | Sequence[RunLike], seeds: Iterable[Any] = (0, 1)) -> Report:
    """Does the seed reach everything? `program` is called with each seed, or is a list of runs with different seeds."""
    if callable(program):
        programs = [Program(f"seed {seed}", partial(program, seed)) for seed in seeds]
    elif isinstance(program, list | tuple):
        programs = [Program(os.fspath(trace.path), trace) for trace in map(_read, program)]
    else:
        raise RngtraceError(f"check_seeds needs a function of the seed or a list of runs, not {type(program).__name__}")
    return _ask("check-seeds", commands.check_seeds(programs))


def compare(first: FunctionOrRun, second: FunctionOrRun, *, close: bool = False) -> Report:
    """These should give the same result: why don't they? Each is a function of no arguments, or a run.

    With `close`, they may differ by rounding.
    """
    return _ask("compare", commands.compare(_function_or_run(first), _function_or_run(second), close))


def check_resume(whole: FunctionOrRun, first: FunctionOrRun, second: FunctionOrRun, *later: FunctionOrRun) -> Report:
    """Is `first`, resumed by `second` and any `later` legs, the same as `whole`?

    Each is a function of no arguments, or a run.
    """
    return _ask("check-resume", commands.check_resume(*map(_function_or_run, (whole, first, second, *later))))


class replay:
    """Run a `with` block with the randomness that `run` had. It says on standard error how that went."""

    def __init__(self, run: RunLike) -> None:
        self._recording = _read(run)
        self._say: Callable[[str], object] = _say

    def __enter__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="rngtrace-")
        self._block = trace(os.path.join(self._folder, "run"), level=self._recording.level)
        pins = pinning.for_replay(self._recording)
        self._block._context.pins = pinning.write(pins, os.path.join(self._folder, "pins"))
        self._run = self._block.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._block.__exit__(kind, error, traceback)
        try:
            for line in describe_replay(self._recording, self._run._read()):
                self._say(line)
        except RngtraceError as unreadable:
            self._say(f"cannot tell whether this was a replay: {unreadable}")
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
