"""Run a function again and again, in this process."""

from __future__ import annotations

import os
from collections.abc import Callable

from rngtrace.experiment.runner import ATTEMPT_VARIABLE, Runner
from rngtrace.experiment.sources import Variant
from rngtrace.model.trace import Ending
from rngtrace.record.context import Context
from rngtrace.record.results import describe_returned
from rngtrace.tracing.session import session


class CallRunner(Runner):
    """The hooks stay on between the calls, so the second knows where the first one's leftovers came from."""

    def __init__(self, folder: str, function: Callable[[], object] = lambda: None) -> None:
        super().__init__(folder)
        self._function = function
        self.errors: list[str] = []

    def __enter__(self) -> CallRunner:
        self._attempt = os.environ.get(ATTEMPT_VARIABLE)
        session.hold()
        return self

    def __exit__(self, *exception: object) -> None:
        session.release()
        if self._attempt is None:
            os.environ.pop(ATTEMPT_VARIABLE, None)
        else:
            os.environ[ATTEMPT_VARIABLE] = self._attempt

    def execute(self, context: Context, variables: dict[str, str], variant: Variant) -> Ending | None:
        os.environ[ATTEMPT_VARIABLE] = variables[ATTEMPT_VARIABLE]
        block = session.open_block(context.runs[0], context)
        ending = None
        try:
            digest, text = describe_returned((variant.program or self._function)()) or (None, None)
            ending = Ending(0, output=digest, returned=True, text=text)
        except Exception as error:
            if context.level != "sources":  # an experiment may well break it
                self.errors.append(f"call {self.runs} raised {type(error).__name__}: {error}")
        finally:
            session.close_block(block, failed=ending is None)
        return ending
