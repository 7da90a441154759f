"""Choose the frames that a finding points at."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rngtrace.analysis.findings import Detail, Finding, Location, listing, natural_order
from rngtrace.analysis.model import Frame, Process, Slot, Stack, Stream
from rngtrace.events import UNSEEN

# Nobody fixes their program by editing these.
_MACHINERY = {"random", "numpy", "torch", "gymnasium", "gym", "copy", "pickle", "contextlib", "multiprocessing"}


def locate(frame: Frame | None) -> Location | None:
    return frame and Location(frame.file, frame.line, frame.function)


def own_frames(stack: Stack) -> Stack:
    """Without the frames that a forked worker has inherited from its parent."""
    for depth, frame in enumerate(stack):
        if frame.module == "multiprocessing.process" and frame.function == "_bootstrap":
            return stack[:depth]
    return stack


def user_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in stack if frame.user), None)


def acting_depth(stack: Stack, start: int = 0) -> int:
    """The first frame from `start` on that is someone's own doing, not the machinery's."""
    for depth in range(start, len(stack)):
        frame = stack[depth]
        if frame.user or not (frame.package in _MACHINERY or frame.file.startswith("<")):
            return depth
    return min(start, max(len(stack) - 1, 0))


def user_depth(stack: Stack) -> int:
    """The nearest frame of the user's own, or else the acting one."""
    return next((depth for depth, frame in enumerate(stack) if frame.user), acting_depth(stack))


def acting_frame(stack: Stack) -> Frame | None:
    return stack[acting_depth(stack)] if stack else None


def seeding_depth(stack: Stack) -> int:
    """Like `acting_depth`, but past an env's `reset`, which only hands its seed on."""
    depth = acting_depth(stack)
    through_gymnasium = any(frame.package in ("gymnasium", "gym") for frame in stack[:depth])
    while through_gymnasium and depth + 1 < len(stack) and stack[depth].function == "reset":
        depth = acting_depth(stack, depth + 1)
    return depth


def launch_frames(process: Process) -> Stack:
    """The chain in the ancestors that led to this process."""
    return tuple(frame for link in process.lineage() if link.launch for frame in own_frames(link.launch.stack))


def in_scope(scope: Sequence[str]) -> str:
    return f", in {' / '.join(scope)}" if scope else ""


def first_draw(slot: Slot) -> Detail:
    if slot.method == UNSEEN:
        return Detail("first draw", None, "not seen: C code, or a method bound before tracing, moved the state")
    return Detail("first draw", locate(acting_frame(slot.stack)), slot.method + in_scope(slot.scope))


def drawn_through(slot: Slot) -> Detail:
    """For a draw inside a library, the call that asked for it: that is where a seed is often due."""
    stack = own_frames(slot.stack)[acting_depth(slot.stack) :]
    outside = (frame for frame in stack if frame.file != stack[0].file and frame.package not in _MACHINERY)
    return Detail("called from", locate(next(outside, None)) if stack and not stack[0].user else None)


def made_at(stream: Stream) -> Detail:
    label = {"new": "made at", "copy": "copied at", "spawn": "spawned at"}.get(stream.action, "seeded at")
    return Detail(label, locate(acting_frame(stream.stack)))


def new_finding(
    code: str,
    severity: str,
    message: str,
    help: str,
    stack: Stack,
    depth: int,
    processes: Iterable[Process],
    details: Iterable[Detail] = (),
    label: str = "",
    scope: Sequence[str] = (),
) -> Finding:
    """A finding whose line to change is `stack[depth]`."""
    involved = list({id(process): process for process in processes}.values())
    origin = stack[depth] if stack else None
    started = user_frame(launch_frames(involved[0])) if involved else None
    site = user_frame(stack[depth:]) or origin
    lines = [detail for detail in details if detail.location or detail.text]
    if site is not origin:
        lines = [detail for detail in lines if detail != Detail("called from", locate(site))]
        lines.append(Detail("your code", locate(site)))
    names = [process.name for process in involved]
    if any(process.parent or process.role for process in involved):
        lines.append(
            Detail("process" if len(names) == 1 else "processes", None, listing(sorted(names, key=natural_order)))
        )
    if started:
        lines.append(Detail("started at", locate(started)))
    return Finding(
        code,
        severity,
        message,
        help,
        site=locate(site),
        origin=locate(origin),
        stack=[Location(*frame[:3]) for frame in stack],
        process=names[0] if names else "main",
        processes=names,
        scope=list(scope),
        label=label,
        details=lines,
        _modules=(origin.module,) if origin else (),
    )
