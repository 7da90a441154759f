"""`rngtrace.trace`: trace a block or a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rngtrace import folders
from rngtrace.api.run import Run
from rngtrace.inside.record.context import Context, configure
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.tracing.session import OpenBlock, session
from rngtrace.isolation.stdlib import functools, inspect, os

F = TypeVar("F", bound=Callable[..., Any])


class trace:
    """Trace a `with` block, or each call of a decorated function, and the processes that it starts.

    `path` is the run's folder; by default a new one in `.rngtrace/`. A decorated function makes one run in it for
    each call. `level` is "draws", "seeds" or "sources". `strict` raises `UnseededError` at a draw from an unseeded
    stream. `log` is "logging" or "structlog", to see events as they happen. With `seed`, what would come from OS
    entropy comes from that instead.
    """

    def __new__(cls, path: Any = None, **options: Any) -> Any:
        return cls(**options)(path) if callable(path) else super().__new__(cls)  # a bare `@trace`

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        level: str | None = None,
        strict: bool = False,
        log: str | None = None,
        seed: int | None = None,
    ) -> None:
        self._path = path
        self._context: Context = configure(level, strict, log, seed)
        self._open: list[OpenBlock] = []

    def __enter__(self) -> Run:
        folder = folders.claim_run(self._path)
        self._open.append(session.open_block(folder, self._context))
        return Run(folder)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        clean_exit = error is None or (isinstance(error, SystemExit) and not error.code)
        session.close_block(self._open.pop(), failed=not clean_exit)

    def __call__(self, function: F) -> F:
        def one_call() -> trace:
            block = trace(None if self._path is None else folders.new_run_in(self._path))
            block._context = self._context
            return block

        def traced(*args: Any, **kwargs: Any) -> Any:
            try:
                with one_call():
                    return function(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        async def traced_coroutine(*args: Any, **kwargs: Any) -> Any:
            with one_call():
                return await function(*args, **kwargs)

        wrapper = traced_coroutine if inspect.iscoroutinefunction(function) else traced
        return functools.update_wrapper(wrapper, function)  # type: ignore[return-value]
