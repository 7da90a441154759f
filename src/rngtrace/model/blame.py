"""Choose the frames that a finding points at."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import takewhile
from typing import NamedTuple

from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Frame, Location, Stack
from rngtrace.libraries.known import HANDS_SEED_ON, MACHINERY, WORKER_ENTRIES
from rngtrace.model.trace import Chain, Derivation, Process, Stream


class Place(NamedTuple):
    """A call chain, and the depth in it of the line to change."""

    stack: Stack = ()
    depth: int = 0
    used_at: Frame | None = None  # stands for the user's line where that is only an import

    @property
    def frame(self) -> Frame | None:
        return self.stack[self.depth] if self.stack else None

    @property
    def own_site(self) -> Frame | None:
        """The nearest frame of the user's own in this chain, or else the line to change."""
        return self.used_at or user_frame(self.stack[self.depth :]) or self.frame

    @property
    def site(self) -> Frame | None:
        """Like `own_site`, but in a library's thread or worker it is the user's line that started that."""
        own = self.own_site
        return own if own and own.user else user_frame(starting_frames(self.stack)) or own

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
    launches = (link.launch.stack for link in process.lineage() if link.launch)
    return tuple(frame for stack in launches for frame in (*own_frames(stack), *thread_frames(stack)))


def thread_frames(stack: Stack) -> Stack:
    """The chain that started the thread in which `stack` was taken."""
    start = stack.thread_start if isinstance(stack, Chain) else ()
    return (*start, *thread_frames(start)) if start else ()


def starting_frames(stack: Stack) -> Stack:
    return (*thread_frames(stack), *launch_frames(stack.process)) if isinstance(stack, Chain) else ()


def inside_the_call(stack: Stack) -> Stack:
    """The frames that the user's nearest line has called."""
    return tuple(takewhile(lambda frame: not frame.user, stack))


def is_machinery(frame: Frame) -> bool:
    return not frame.user and (frame.package in MACHINERY or frame.file.startswith("<") or frame.generated)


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
        place = acting(root.stack, min(root.blame or 0, len(root.stack) - 1))
        if root.first_use and any(frame.function == "<module>" for frame in inside_the_call(root.stack[place.depth :])):
            return place._replace(used_at=user_frame(root.first_use.stack))
        return place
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


def reseeding_call(root: Stream) -> Stack:
    """The library's function that reseeded this stream from entropy, and its caller. Empty for any other stream.

    An object that reseeds itself, and its parts through their methods of the same name, has one fault.
    """
    if root.source is not Origin.ENTROPY or root.action is not Action.RESEED:
        return ()
    place = missing_seed(root)
    frame, frames = place.frame, place.stack[place.depth :]
    if frame is None or frame.user:
        return ()
    namesakes = len(list(takewhile(lambda each: not each.user and each.function == frame.function, frames)))
    return (frames[namesakes - 1]._replace(line=0), *frames[namesakes : namesakes + 1])


def lost_seed(root: Stream) -> Stream | None:
    """The seeded stream whose place this unseeded one took: of its generator, its owner, or its owner's forerunner."""
    earlier = (stream for stream in reversed(root.process.streams.values()) if stream.id < root.id)
    for stream in earlier if root.action is Action.RESEED or root.owner else ():
        same_owner = root.owner and stream.owner == root.owner
        forerunner = root.owner_stack and (stream.holder, stream.role) == (root.holder, root.role)
        if (stream.generator == root.generator or same_owner or forerunner) and not stream.unseeded:
            return stream if stream.source is Origin.SEED and stream.stack else None
    return None
