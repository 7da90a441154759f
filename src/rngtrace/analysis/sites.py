"""Say when a place in one run is the same place in another."""

from __future__ import annotations

from collections.abc import Hashable

from rngtrace.analysis import blame
from rngtrace.analysis.model import Frame, Process, Slot, Stack, Trace


class Sites:
    """Numbers for places, shared by two runs. Lines count only in files that both runs had unchanged."""

    def __init__(self, first: Trace, second: Trace) -> None:
        shared = set(first.sources.values()) & set(second.sources.values())
        modules = [self._modules(trace) for trace in (first, second)]
        self._edited = {
            module
            for module in modules[0].keys() & modules[1].keys()
            if not {modules[0][module], modules[1][module]} <= shared
        }
        if first.facts("library") != second.facts("library"):
            self._edited.add("")
        entries = [next((p.entry[:1] for p in trace.processes if p.entry), ()) for trace in (first, second)]
        self._blocks_differ = entries[0] != entries[1]
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[int, tuple[int, int]] = {}

    @staticmethod
    def _modules(trace: Trace) -> dict[str, str]:
        stacks = {id(slot.stack): slot.stack for process in trace.processes for slot in process.slots.values()}
        stacks.update((id(stream.stack), stream.stack) for stream in trace.streams)
        frames = (frame for stack in stacks.values() for frame in stack if frame.file in trace.sources)
        return {frame.module: trace.sources[frame.file] for frame in frames}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _inside_block(self, stack: Stack, process: Process) -> Stack:
        """Where and from where two blocks were opened is no difference between them."""
        depth = len(stack)
        for outer in reversed(process.entry):
            if not depth or stack[depth - 1][2:4] != outer[2:4]:
                return stack[:depth]
            depth -= 1
        if depth == len(stack):
            return stack
        owner = Frame("", 0, "<block>", user=True) if self._blocks_differ else stack[depth]
        return (*stack[:depth], owner)

    def of(self, stack: Stack, process: Process) -> tuple[int, int]:
        """Numbers for the frames up to the user's own, and for the chain of the user's frames."""
        if not stack:
            return self.number(()), self.number(())
        if id(stack) not in self._known:
            frames = blame.own_frames(self._inside_block(stack, process))
            keys = [
                (f.module, f.function, 0 if (f.module if f.user else "") in self._edited else f.line) for f in frames
            ]
            users = [depth for depth, frame in enumerate(frames) if frame.user]
            # Between the innermost frames and the user's, libraries take other ways when their caches are warm.
            near = keys[: users[0] if users else None]
            near = [key for key in near if key[0] != "random"][:1] + [keys[depth] for depth in users[:1]]
            self._known[id(stack)] = self.number(tuple(near)), self.number(tuple(keys[depth] for depth in users))
        return self._known[id(stack)]

    def of_slot(self, slot: Slot, process: Process) -> int:
        return self.number((slot.method, self.of(slot.stack, process)[0]))
