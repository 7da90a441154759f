"""Choose the frames that a finding points at."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rngtrace.format.events import Origin
from rngtrace.format.frames import Frame, Location, Stack
from rngtrace.libraries.known import HANDS_SEED_ON, MACHINERY, WORKER_ENTRIES
from rngtrace.model.trace import Derivation, Process, Stream


class Place(NamedTuple):
    """A call chain, and the depth in it of the line to change."""

    stack: Stack = ()
    depth: int = 0

    @property
    def frame(self) -> Frame | None:
        return self.stack[self.depth] if self.stack else None

    @property
    def site(self) -> Frame | None:
        """The nearest frame of the user's own, or else the line to change."""
        return user_frame(self.stack[self.depth :]) or self.frame

    @property
    def location(self) -> Location | None:
        return locate(self.frame)

    @property
    def file_line(self) -> tuple[str, int] | None:
        return self.frame.file_line if self.frame else None


def locate(frame: Frame | None) -> Location | None:
    return frame.location if frame else None


def own_frames(stack: Stack) -> Stack:
    """Without the frames that a forked worker has inherited from its parent."""
    for depth, frame in enumerate(stack):
        if (frame.module, frame.function) in WORKER_ENTRIES:
            return stack[:depth]
    return stack


def user_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in stack if frame.user), None)


def launch_frames(process: Process) -> Stack:
    """The chain in the ancestors that led to this process."""
    return tuple(frame for link in process.lineage() if link.launch for frame in own_frames(link.launch.stack))


def is_machinery(frame: Frame) -> bool:
    return not frame.user and (frame.package in MACHINERY or frame.file.startswith("<"))


def acting(stack: Stack, start: int = 0) -> Place:
    """The first frame from `start` on that is someone's own doing, not the machinery's."""
    for depth in range(start, len(stack)):
        if not is_machinery(stack[depth]):
            return Place(stack, depth)
    return Place(stack, min(start, max(len(stack) - 1, 0)))


def nearest_user(stack: Stack, among: Stack | None = None) -> Place:
    """The nearest frame of the user's own, within the first frames `among`; or else the acting one."""
    frames = enumerate(stack if among is None else among)
    return next((Place(stack, depth) for depth, frame in frames if frame.user), acting(stack))


def seeding(stack: Stack) -> Place:
    """Like `acting`, but past methods such as an env's `reset`, which only hand their seed on."""
    depth = acting(stack).depth
    relays = {HANDS_SEED_ON.get(frame.package) for frame in stack[:depth]}
    while depth + 1 < len(stack) and stack[depth].function in relays:
        depth = acting(stack, depth + 1).depth
    return Place(stack, depth)


def seeding_chain(stream: Stream) -> Hashable:
    """The same for all streams that one line seeds in one way, in any run."""
    return tuple(frame.module_line for frame in stream.stack[: seeding(stream.stack).depth + 1])


def missing_seed(root: Stream) -> Place:
    """Where an unseeded stream should have got a seed: the caller that left it out, or else its first draw."""
    if root.source is Origin.ENTROPY and root.stack:
        return acting(root.stack, min(root.blame or 0, len(root.stack) - 1))
    drawn = root.first_draw.stream
    # A worker that was seeded from this stream is no place to fix it.
    seeded_from_it = root.slots and not root.draws and drawn is not None and drawn.link is Derivation.VALUE
    stack = root.slots[-1].stack if seeded_from_it else root.first_draw.stack
    return nearest_user(stack, own_frames(stack))


def missing_seed_key(root: Stream) -> Hashable:
    """Unseeded streams with the same key have the same fix."""
    if root.source is Origin.NEVER_SEEDED:
        started = user_frame(launch_frames(root.process))
        return root.name, started.qualified_function if started else None
    return missing_seed(root).file_line, root.owner_kind.family if root.owner_kind else None
