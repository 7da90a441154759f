"""The exceptions that rngtrace raises on purpose."""


class RngtraceError(Exception):
    """Bad usage or unreadable input. The message names the cause and the remedy."""


class UnseededError(RuntimeError):
    """Raised in strict mode by a draw from a stream that nobody seeded."""


class Interrupted(Exception):
    """The user or the system told rngtrace to stop."""

    def __init__(self, signal: int) -> None:
        self.signal = signal
