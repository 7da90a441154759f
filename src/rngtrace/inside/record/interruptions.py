"""The program's own code can run in the middle of the tracer's: in a signal handler, or in a finaliser."""

from __future__ import annotations

from _thread import RLock

from rngtrace.isolation.stdlib import signal

PATIENCE_S = 10.0


class PatientLock(RLock):  # type: ignore[misc]
    """Gives up in the end. A finaliser that runs under it may want a lock of the program's, whose owner wants this."""

    def __enter__(self) -> bool:  # type: ignore[override]
        acquired: list[bool] = []
        try:
            acquired += map(self.acquire, (True,), (PATIENCE_S,))  # in one step, so that no handler can run in between
        except BaseException:
            if acquired == [True]:
                self.release()
            raise
        if not acquired[0]:
            raise TimeoutError("another thread is stuck inside the tracer")
        return True

    def is_held(self) -> bool:
        return bool(self._is_owned())  # type: ignore[attr-defined]


def is_from_signal_handler(error: BaseException) -> bool:
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    functions = [getattr(handler, "func", handler) for handler in handlers if callable(handler)]  # past a partial
    codes = {getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None) for f in functions}
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_code not in codes:
        entry = entry.tb_next
    return entry is not None


class Passing:
    """Like `contextlib.suppress`, but a handler's `TimeoutError`, which is an `OSError`, still reaches the program."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, self._kinds) and not is_from_signal_handler(error)
