"""Run a function again and again, in this process."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rngtrace.inside.record.context import Context
from rngtrace.inside.record.results import describe_returned
from rngtrace.inside.tracing.cooperation import cooperate
from rngtrace.inside.tracing.session import session
from rngtrace.model.trace import Ending
from rngtrace.running.holds import Variant
from rngtrace.running.keeping import Keeper
from rngtrace.running.open_files import OpenFiles, resume_logs
from rngtrace.running.runner import Runner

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
    """The other threads that are at some work of their own. A pool's idle one may yet be given the function's."""
    frames, found = sys._current_frames(), []
    for thread in threading.enumerate():
        frame = frames.get(thread.ident or 0)
        is_idle = frame is None or (frame.f_globals.get("__name__"), frame.f_code.co_name) in _WAITING_FOR_WORK
        if thread is not threading.current_thread() and thread.native_id and not is_idle:
            found.append(thread.native_id)
    return found


class CallRunner(Runner):
    def __init__(self, folder: str, function: Callable[[], object] = lambda: None) -> None:
        super().__init__(folder)
        self._function = function
        self._open_files: OpenFiles | None = None
        self._bystanders = _busy_threads()

    @contextmanager
    def guarded_by(self, keeper: Keeper | None) -> Iterator[None]:
        """The hooks stay on between the calls, so the second knows where the first one's leftovers came from."""
        session.hold()
        try:
            with super().guarded_by(keeper):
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

    def execute(self, context: Context, variables: dict[str, str], variant: Variant) -> Ending | None:
        with _with_variables(variables), self._telling_the_keeper():
            return self._call(context, variant)

    def _call(self, context: Context, variant: Variant) -> Ending | None:
        block = session.open_block(context.runs[0], context)
        ending = self.raised = None
        try:
            digest, text = describe_returned((variant.program or self._function)()) or (None, None)
            ending = Ending(0, output=digest, returned=True, text=text)
        except Exception as error:
            self.raised = type(error).__name__
            if context.level != "sources":  # an experiment may well break it
                misses_a_file = (
                    isinstance(error, FileNotFoundError) and self.keeper and self.runs > 1 and not self.errors
                )
                self.errors.append(f"call {self.runs} raised {self.raised}: {error}{_UNDONE if misses_a_file else ''}")
        finally:
            session.close_block(block, failed=ending is None)
        return ending
