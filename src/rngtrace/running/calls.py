"""Run a function again and again, in this process."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.inside.record.context import Context
from rngtrace.inside.record.results import parts_of_returned
from rngtrace.inside.tracing.cooperation import cooperate
from rngtrace.inside.tracing.session import session
from rngtrace.model.trace import Ending
from rngtrace.running.keeping import Keeper
from rngtrace.running.notes import read_notes
from rngtrace.running.open_files import OpenFiles, resume_logs
from rngtrace.running.plan import Plan
from rngtrace.running.runner import MAX_RUNS, Runner

_WAITING_FOR_WORK = {("concurrent.futures.thread", "_worker"), ("multiprocessing.pool", "worker")}
_UNDONE = "; what the first call wrote has been undone, so make what must last before the check, or name it in `keep`"


@contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _busy_threads() -> list[int]:
    """Return the other threads that are at some work of their own. A pool's idle one may yet be given the function's."""
    frames, found = sys._current_frames(), []
    for thread in threading.enumerate():
        frame = frames.get(thread.ident or 0)
        is_idle = frame is None or (frame.f_globals.get("__name__"), frame.f_code.co_name) in _WAITING_FOR_WORK
        if thread is not threading.current_thread() and thread.native_id and not is_idle:
            found.append(thread.native_id)
    return found


class CallRunner(Runner):
    def __init__(self, folder: str, keeper: Keeper | None, function: Callable[[], object] | None = None) -> None:
        """Without a function, each plan brings its own, and there is no search to set a limit to."""
        super().__init__(folder, keeper, max_runs=MAX_RUNS if function else sys.maxsize)
        self._function: Any = function
        self._open_files: OpenFiles | None = None
        self._bystanders = _busy_threads()

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Keep the hooks on between the calls, so that the second knows where the first one's leftovers came from."""
        with super().guarding():
            session.hold()
            try:
                yield
            finally:
                session.release()

    @contextmanager
    def _telling_the_keeper(self) -> Iterator[None]:
        if not (keeper := self.keeper):
            yield
            return
        is_watched = keeper.watch_this_process(self._bystanders)
        self._open_files = OpenFiles(keeper)
        patches = cooperate(keeper.address, keeper.storage, is_watched, True, self._bystanders)
        try:
            yield
        finally:
            if not keeper.is_in_a_fork:
                self._open_files.after_call()
            patches.undo()

    def after_undo(self) -> None:
        if self._open_files:
            resume_logs()

    def execute(self, context: Context, variables: dict[str, str], plan: Plan) -> Ending | str:
        with _with_variables(variables), self._telling_the_keeper():
            return self._call(context, plan)

    def _call(self, context: Context, plan: Plan) -> Ending | str:
        block = session.open_block(context.runs[0], context)
        ending: Ending | str = ""
        began = time.monotonic()
        try:
            parts = parts_of_returned((plan.program or self._function)()) or [("", "nothing")]
            digest = xxh3_64_hexdigest(ascii(parts).encode())
            ending = Ending(0, output=digest, returned=parts, time=time.time(), seconds=time.monotonic() - began)
        except Exception as error:
            ending = type(error).__name__
            if plan.stop.is_shown:  # an experiment may well break it
                was_undone = isinstance(error, FileNotFoundError) and self.keeper and self.runs > 1 and not self._errors
                self._errors.append(f"call {self.runs} raised {ending}: {error}{_UNDONE if was_undone else ''}")
        finally:
            session.close_block(block, failed=not isinstance(ending, Ending))
        return ending._replace(notes=read_notes(context.notes, self.began)) if isinstance(ending, Ending) else ending
