"""Places in a program. The recorder, the stored trace and the analysis all use these types."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rngtrace.format.codec import plain
from rngtrace.format.record import Count


class Location(NamedTuple):
    file: str
    line: Count
    function: str


class Reading(NamedTuple):
    """Something unstable that a line depends on."""

    kind: str  # clock, pid, hash, address or entropy
    line: Count  # the line that took it in


class Frame(NamedTuple):
    file: str
    line: Count
    function: str
    module: str = ""
    user: bool = False  # in the user's own code: not installed, and not the standard library
    reads: Reading | None = None
    feeds: bool = False  # a loop around this line puts things in a queue
    column: Count | None = None  # where the call starts on its line; in the user's code, since Python 3.11
    generated: bool = False  # made from a string as the program ran, so nobody can edit it
    threads: str | None = None  # the parameter of a library's function that sets its number of threads

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def location(self) -> Location:
        return Location(self.file, self.line, self.function)

    @property
    def file_line(self) -> tuple[str, int]:
        return self.file, self.line

    @property
    def module_line(self) -> tuple[str, int, str]:
        """Like `location`, but the same wherever the code is installed."""
        return self.module, self.line, self.function

    @property
    def qualified_function(self) -> tuple[str, str]:
        return self.module, self.function


Stack = tuple[Frame, ...]  # innermost first


def draw_site(frames: Stack | list[Frame], method: str) -> str:
    """Return a key for a draw that is the same in every rank: its method, its own line and the user's."""
    lines = (*frames[:1], *[frame for frame in frames if frame.user][:1])
    return " ".join([method, *(f"{frame.file}:{frame.line}" for frame in lines)])


def signature(frames: Iterable[Frame]) -> str:
    """The functions up to the user's own. Edits and debuggers leave it the same."""
    names = []
    for frame in frames:
        names.append(frame.function)
        if frame.user or frame.generated:  # pins in stored traces go by this
            break
    return plain("<".join(names), 10_000)
