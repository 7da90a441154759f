"""Run a function again and again, in this process."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rngtrace.experiment.keeping import Keeper
from rngtrace.experiment.open_files import WAS_OPEN, OpenFiles
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import Variant
from rngtrace.model.trace import Ending
from rngtrace.record.context import Context
from rngtrace.record.results import describe_returned
from rngtrace.tracing.cooperation import cooperate
from rngtrace.tracing.session import session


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


class CallRunner(Runner):
    def __init__(self, folder: str, function: Callable[[], object] = lambda: None) -> None:
        super().__init__(folder)
        self._function = function
        self._open_files: OpenFiles | None = None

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
        is_watched = keeper.watch_this_process()
        self._open_files = OpenFiles()
        keeper.guard_logs(self._open_files.logs)
        patches = cooperate(keeper.address, keeper.storage, is_watched, calls_function=True)
        try:
            yield
        finally:
            if keeper.has_open_files():  # one that is garbage would be flushed after it was put back
                gc.collect()
            patches.undo()
            keeper.note_lost(dict.fromkeys(keeper.guarded(self._open_files.changed()), WAS_OPEN))

    def after_undo(self) -> None:
        if self._open_files:
            self._open_files.resume_logs()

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
                self.errors.append(f"call {self.runs} raised {type(error).__name__}: {error}")
        finally:
            session.close_block(block, failed=ending is None)
        return ending
