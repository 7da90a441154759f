"""Note the numbers that a program logs to an experiment tracker. For many programs they are the only result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.notes import Note
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import recorder, thread_name, unlocked

Reader = Callable[..., Iterable[object]]
_ARRAY_LIBRARIES = ("numpy", "torch", "jax", "jaxlib", "cupy")


def _numbers_in(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Text is left out, since it is mostly paths and links, which are other ones once the tracker is switched off."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _numbers_in(f"{name}/{key}" if name else str(key), each)
        return
    if type(value).__module__.partition(".")[0] in _ARRAY_LIBRARIES and getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    if isinstance(value, Real):
        yield plain(name), str(int(value)) if isinstance(value, int) else repr(float(value))


@unlocked
def _note_metrics(read: Reader, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # A tracker that is switched off accepts anything.
    with Passing(TypeError, AttributeError, ValueError, RuntimeError):
        if numbers := [pair for logged in read(*args, **kwargs) for pair in _numbers_in("", logged)]:
            note(Note.METRICS, recorder.pins.process, thread_name() or "", numbers)


def noting_metrics(read: Reader) -> Callable[[Any], Any]:
    """Wrap a tracker's function. `read` gets the same arguments, and returns the dicts that are logged."""

    def make(original: Any) -> Any:
        def traced(*args: Any, **kwargs: Any) -> Any:
            # Before the call, since a tracker may change the dict that it is given.
            _note_metrics(read, args, kwargs)
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return traced

    return make
