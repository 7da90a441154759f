"""`scope` and `probe`. They import nothing, and do next to nothing, while tracing is off."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# The module that records them, while a trace is open.
active: ModuleType | None = None


class scope:
    """Label what happens inside: `with rngtrace.scope("epoch", 3): ...`."""

    __slots__ = ("_name", "_recording", "_value", "label")

    def __init__(self, name: str, value: object = None) -> None:
        self._name, self._value = name, value

    def __enter__(self) -> None:
        self._recording = active
        if active is not None:
            self.label = active.label_of(self._name, self._value)
            active.enter_scope(self)

    def __exit__(self, *exception: object) -> None:
        if self._recording is not None:
            self._recording.exit_scope(self)


def probe(name: str, value: object) -> None:
    """Record a number, array, tensor or nest of them, to compare between runs."""
    if active is not None:
        active.record_probe(name, value)
