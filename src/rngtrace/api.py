"""The functions that read runs back, or run a function again."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from rngtrace import folders
from rngtrace.block import trace
from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.ignores import load_settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.errors import RngtraceError
from rngtrace.experiment import pinning
from rngtrace.experiment.calls import CallRunner
from rngtrace.experiment.check import find_causes
from rngtrace.experiment.replay import describe_replay
from rngtrace.model.coverage import Doubt
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Trace
from rngtrace.report.printable import Report
from rngtrace.report.stored import store_report
from rngtrace.report.text import safe
from rngtrace.run import Run

RunLike = str | os.PathLike[str]


def _read(run: RunLike) -> Trace:
    if not isinstance(run, str | os.PathLike):
        raise RngtraceError(f"expected a run or a path, not {type(run).__name__}")
    return run._read() if isinstance(run, Run) else read_trace(run)


def load(run: RunLike) -> Run:
    """Open a run's folder, the newest in a folder of runs, or one trace file."""
    recorded = _read(run)
    loaded = Run(recorded.path)
    loaded._finished = recorded if all(process.ended for process in recorded.processes) else None
    return loaded


def audit(run: RunLike) -> Report:
    """What one run alone shows."""
    return build_report(diagnose.audit(_read(run)), load_settings())


def diff(first: RunLike, second: RunLike) -> Report:
    """Where two runs first part, and why."""
    return build_report(diagnose.diff(_read(first), _read(second)), load_settings())


def check(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Report:
    """Call `function(*args, **kwargs)` twice in this process, and again with causes pinned if those show any."""
    if not callable(function):
        raise RngtraceError(f"check needs a function to call, not {type(function).__name__}: check(train, seed=0)")
    settings = load_settings()
    with CallRunner(folders.new_run_in(folders.DEFAULT_FOLDER, "check"), function, *args, **kwargs) as runner:
        diagnosis = find_causes(runner).diagnosis()
    diagnosis.doubts += map(Doubt, runner.errors)
    report = build_report(diagnosis, settings)
    store_report(report, runner.folder)
    return report


class replay:
    """Run a `with` block with the randomness that `run` had. It says on standard error how that went."""

    def __init__(self, run: RunLike) -> None:
        self._recording = _read(run)
        self._say: Callable[[str], object] = lambda line: print(f"rngtrace: {safe(line)}", file=sys.stderr)

    def __enter__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="rngtrace-")
        self._block = trace(os.path.join(self._folder, "run"), level=self._recording.level)
        pins = pinning.for_replay(self._recording)
        self._block._context.pins = pinning.write(pins, os.path.join(self._folder, "pins.json"))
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
