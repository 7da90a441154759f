"""The two things that a check can run again and again: a command, and a function."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rngtrace import folders
from rngtrace.analysis.model import Trace
from rngtrace.analysis.reader import read_trace
from rngtrace.errors import RngtraceError
from rngtrace.events import Event
from rngtrace.experiment import pinning
from rngtrace.experiment.launch import Capture, launch
from rngtrace.record.context import configure

_ATTEMPT = "RNGTRACE_ATTEMPT"


class Runner:
    def __init__(self, folder: str, tell: Callable[[str], None] = lambda _: None) -> None:
        self.folder, self.tell = folder, tell
        self.runs = 0
        self._last_seeding = 0.0
        self._outcome: Event | None = None  # of a function, which leaves no `command` event

    def run(self, purpose: str, pins: pinning.Pins | None = None, hash_seed: str | None = None) -> Trace:
        self.runs += 1
        self.tell(f"run {self.runs}: {purpose}")
        # Or `int(time.time())` would give a quick program the same seed twice.
        if int(time.time()) == int(self._last_seeding):
            time.sleep(1.001 - time.time() % 1)
        folder = folders.claim_run(os.path.join(self.folder, f"run-{self.runs}"))
        # A strict run would stop at the first cause, and hide the others.
        context = replace(configure("draws"), runs=[folder], results=True, strict=False)
        if pins:
            context.pins = pinning.write(pins, os.path.join(folder, "pins.json"))
        self._execute(context, hash_seed)
        try:
            trace = read_trace(folder)
        except RngtraceError as error:  # what a full disk leaves
            trace = Trace(folder, damage=[str(error)])
        trace.command = trace.command or self._outcome
        self._last_seeding = max((stream.time for stream in trace.streams), default=0.0)
        return trace

    def _execute(self, context: Any, hash_seed: str | None) -> None:
        raise NotImplementedError


class CommandRunner(Runner):
    def __init__(self, folder: str, command: Sequence[str], capture: Capture, tell: Callable[[str], None]) -> None:
        super().__init__(folder, tell)
        self._command, self._capture = command, capture

    def _execute(self, context: Any, hash_seed: str | None) -> None:
        variables = {_ATTEMPT: str(self.runs), **({"PYTHONHASHSEED": hash_seed} if hash_seed else {})}
        launch(self._command, context, variables, self._capture)


class CallRunner(Runner):
    """The hooks stay on between the calls, so the second knows where the first one's leftovers came from."""

    def __init__(self, folder: str, function: Callable[..., object], args: Any, kwargs: Any) -> None:
        super().__init__(folder)
        self._function, self._args, self._kwargs = function, args, kwargs
        self.errors: list[str] = []

    def __enter__(self) -> CallRunner:
        from rngtrace.record import session

        self._session, self._attempt = session, os.environ.get(_ATTEMPT)
        session.hold()
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.release()
        if self._attempt is None:
            os.environ.pop(_ATTEMPT, None)
        else:
            os.environ[_ATTEMPT] = self._attempt

    def _execute(self, context: Any, hash_seed: str | None) -> None:
        from rngtrace.record.results import digest_of

        os.environ[_ATTEMPT] = str(self.runs)
        block = self._session.open_block(context.runs[0], context)
        failed, self._outcome = True, None
        try:
            returned = digest_of(self._function(*self._args, **self._kwargs))
            self._outcome = {"status": 0, "output": returned, "returned": True}
            failed = False
        except Exception as error:
            self.errors.append(f"call {self.runs} raised {type(error).__name__}: {error}")
        finally:
            self._session.close_block(block, failed)
