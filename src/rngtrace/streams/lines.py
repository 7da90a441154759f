"""Say when two draws are made by the same code, although it may have been edited between the runs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.trace import Process, Slot, Trace
from rngtrace.streams.sites import Sites


class Mark(NamedTuple):
    """Numbers for a draw's place, from the most telling to the least."""

    chain: int  # the method and all of the user's lines that led to it
    functions: int  # the same by the functions' names
    line: int  # the method and the nearest line
    method: str


class Lines:
    """The user's lines go by their text. Without the source, they go by their number unless the file was edited."""

    def __init__(self, *traces: Trace) -> None:
        self._sites = Sites(traces[0], traces[-1])
        self._traces = {process: trace for trace in traces for process in trace.processes}
        self._texts: dict[tuple[Trace, str], list[str]] = {}
        self._marks: dict[tuple[Process, int], Mark] = {}
        self._by_text = all(trace.source_of(file) for trace in traces for file in trace.file_digests)
        self.is_edited = len({frozenset(trace.file_digests.values()) for trace in traces}) > 1

    def _key(self, frame: Frame, trace: Trace) -> Hashable:
        if not (frame.user and self._by_text and self.is_edited):
            return self._sites.key_of(frame)
        if (trace, frame.file) not in self._texts:
            self._texts[trace, frame.file] = trace.source_of(frame.file).split("\n")
        return "".join("".join(self._texts[trace, frame.file][frame.line - 1 : frame.line]).partition("#")[0].split())

    def mark(self, slot: Slot) -> Mark:
        if (slot.process, slot.id) not in self._marks:
            stack = blame.own_frames(self._sites.inside_block(slot.stack, slot.process))
            acting = blame.acting(stack).depth
            outer = [frame for frame in stack[acting:] if not blame.is_machinery(frame)]
            keys = [self._key(frame, self._traces[slot.process]) for frame in outer]
            nearest = next((key for key, frame in zip(keys, outer, strict=True) if frame.user), None)
            numbers = (keys, [frame.function for frame in outer], [*keys[:1], nearest])
            chain, functions, line = (self._sites.number((slot.method, *each)) for each in numbers)
            self._marks[slot.process, slot.id] = Mark(chain, functions, line, slot.method)
        return self._marks[slot.process, slot.id]
