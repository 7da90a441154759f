"""Say when a place in one run is the same place in another."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rngtrace.format.frames import Frame, Stack
from rngtrace.libraries.known import LAYERED
from rngtrace.model import blame
from rngtrace.model.trace import Process, Slot, Stream, Trace


class Site(NamedTuple):
    """Numbers that are the same for the same place in both runs."""

    near: int  # the innermost frame and the user's nearest
    chain: int  # all of the user's frames


def _module_digests(trace: Trace) -> dict[str, str]:
    used: list[Slot | Stream] = [slot for process in trace.processes for slot in process.slots.values()]
    stacks = {(each.process, each.stack_id): each.stack for each in used + trace.streams}
    frames = (frame for stack in stacks.values() for frame in stack if frame.file in trace.file_digests)
    return {frame.module: trace.file_digests[frame.file] for frame in frames}


def _edited_modules(first: Trace, second: Trace) -> set[str]:
    shared = set(first.file_digests.values()) & set(second.file_digests.values())
    before, after = _module_digests(first), _module_digests(second)
    return {module for module in before.keys() & after.keys() if not {before[module], after[module]} <= shared}


class Sites:
    """Lines count only in code that both runs had unchanged."""

    def __init__(self, first: Trace, second: Trace) -> None:
        self._edited = _edited_modules(first, second)
        self._libraries_differ = first.versions != second.versions
        entries = [next((p.entry[:1] for p in trace.processes if p.entry), ()) for trace in (first, second)]
        self._blocks_differ = entries[0] != entries[1]
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[Process, int | None], Site] = {}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def inside_block(self, stack: Stack, process: Process) -> Stack:
        """Where and from where two blocks were opened is no difference between them."""
        depth = len(stack)
        for outer in reversed(process.entry):
            if not depth or stack[depth - 1].qualified_function != outer.qualified_function:
                return stack[:depth]
            depth -= 1
        if depth == len(stack):
            return stack
        owner = Frame("", 0, "<block>", user=True) if self._blocks_differ else stack[depth]
        return (*stack[:depth], owner)

    def key_of(self, frame: Frame) -> Hashable:
        moved = frame.module in self._edited if frame.user else self._libraries_differ
        return frame.module, frame.function, 0 if moved else frame.line

    def _site(self, frames: Stack) -> Site:
        users = [frame for frame in frames if frame.user]
        inner = frames[: frames.index(users[0])] if users else frames
        # Between the innermost frames and the user's, libraries take other ways when their caches are warm.
        near = [frame for frame in inner if frame.module not in LAYERED][:1] + users[:1]
        return Site(self.number(tuple(map(self.key_of, near))), self.number(tuple(map(self.key_of, users))))

    def of(self, each: Slot | Stream) -> Site:
        key = each.process, each.stack_id
        if key not in self._known:
            self._known[key] = self._site(blame.own_frames(self.inside_block(each.stack, each.process)))
        return self._known[key]

    def of_draw(self, slot: Slot) -> int:
        return self.number((slot.method, self.of(slot).near))
