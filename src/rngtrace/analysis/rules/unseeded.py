"""`unseeded`: a stream from OS entropy, or a global one that nobody seeded, was drawn from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from rngtrace import events
from rngtrace.analysis import blame
from rngtrace.analysis.findings import Detail, Finding, listing, plural, times
from rngtrace.analysis.model import Slot, Stack, Stream, Trace

_SEEDERS = {"random": "random.seed(seed)", "numpy": "np.random.seed(seed)", "torch": "torch.manual_seed(seed)"}
_SPACES = ("action_space", "observation_space", "space")


def _first_draw(root: Stream) -> Slot:
    assert root.first_use is not None
    return root.first_use


def _place(root: Stream) -> tuple[Stack, int]:
    """The stack to show, and the depth of the line to change."""
    if root.source == events.ENTROPY and root.stack:
        return root.stack, blame.acting_depth(root.stack, min(root.blame or 0, len(root.stack) - 1))
    draw = _first_draw(root)
    # A worker that was seeded from this stream is no place to fix it.
    seeded_from_it = root.slots and not root.draws and draw.stream is not None and draw.stream.link == "value"
    stack = root.slots[-1].stack if seeded_from_it else draw.stack
    own = blame.own_frames(stack)
    return stack, next((depth for depth, frame in enumerate(own) if frame.user), blame.acting_depth(stack))


def cause_of(root: Stream) -> Hashable:
    """Unseeded streams with the same answer have the same fix."""
    if root.source == events.NEVER_SEEDED:
        started = blame.user_frame(blame.launch_frames(root.process))
        return root.name, started and (started.module, started.function)
    stack, depth = _place(root)
    return stack[depth][:2] if stack else None, root.role in _SPACES


def find(trace: Trace) -> list[Finding]:
    groups: dict[Hashable, list[Stream]] = defaultdict(list)
    draws: dict[int, int] = defaultdict(int)
    for stream in trace.streams:
        draws[id(stream.root)] += stream.draws
        if stream.parent is None and stream.unseeded and stream.first_use:
            groups[cause_of(stream)].append(stream)
    ordered = sorted(groups.values(), key=lambda roots: min(_first_draw(root).time for root in roots))
    findings = []
    for roots in ordered:
        roots.sort(key=lambda root: _first_draw(root).time)
        count = sum(draws[id(root)] for root in roots) if trace.level == "draws" else None
        findings.append(_describe(roots, count))
    return findings + _bookkeeping_notes(trace)


def _describe(roots: list[Stream], count: int | None) -> Finding:
    root = roots[0]
    draw, (stack, depth) = _first_draw(root), _place(root)
    drawn = "drawn from" + (f" {times(count)}" if count else "")
    details = [blame.first_draw(draw), blame.drawn_through(draw)]
    if root.source == events.NEVER_SEEDED:
        message, label, help = _never_seeded(root, drawn, details)
    else:
        what = listing(stream.title for stream in roots) if root.label or root.name else "a generator"
        if root.type == "SeedSequence":
            what = "a SeedSequence"
        if len(roots) > 1 and not root.name:
            what = plural(len(roots), "generator") + (f" ({what})" if root.label else "")
        verb = "were" if len(roots) > 1 and not root.name else "was"
        message = f"{what} {verb} seeded from OS entropy, and {drawn}"
        label, help = _from_entropy(root, depth > blame.acting_depth(stack))
        made = blame.made_at(root)
        if made.location != blame.locate(stack[depth] if stack else None):
            details.insert(0, made)
    processes = [use.process for use in (_first_draw(stream).stream for stream in roots) if use]
    finding = blame.new_finding("unseeded", "error", message, help, stack, depth, processes, details, label, draw.scope)
    finding._streams = roots
    return finding


def _never_seeded(root: Stream, drawn: str, details: list[Detail]) -> tuple[str, str, str]:
    call = _SEEDERS.get(root.library, "its seed function")
    later = (s for s in root.process.streams.values() if s.generator == root.generator and s.id > root.id)
    seeded = next((stream for stream in later if stream.source == events.SEED), None)
    if seeded:
        details.append(Detail("seeded at", blame.made_at(seeded).location, "too late"))
        return f"{root.title} was {drawn} before it was seeded", "drawn here", f"call {call} before this line runs"
    if root.forked:
        message = f"{root.title} is reseeded from OS entropy by every fork, and was {drawn}"
        return message, "first drawn here", f"call {call} at the start of each worker, with a seed of its own"
    help = f"call {call} at the start of the program"
    if root.process.parent:
        help = f"a new process does not inherit its parent's seed: call {call} in each worker, with a seed of its own"
    return f"{root.title} was never seeded, and was {drawn}", "first drawn here", help


def _from_entropy(root: Stream, passed_on: bool) -> tuple[str, str]:
    if root.role in _SPACES:
        space = "space" if root.role == "space" else f"env.{root.role}"
        return "the space has no seed", f"call {space}.seed(seed); env.reset(seed=...) does not seed an env's spaces"
    if root.role == "env-without-super":
        return "np_random is made here, with no seed", "call super().reset(seed=seed) at the top of the env's reset()"
    if root.role == "env":
        return "the env has no seed yet", "pass a seed to the env's first reset: env.reset(seed=seed)"
    if passed_on and root.parameter:
        name = root.parameter
        return f"`{name}` is left as None here", f"pass {name}=, taken from a generator that is already seeded"
    if root.action == "reseed":
        return "reseeded with no seed here", "pass a seed, or leave the call out: it throws the earlier seed away"
    return "made with no seed here", "pass a seed, taken from a generator that is already seeded"


def _bookkeeping_notes(trace: Trace) -> list[Finding]:
    reasons: dict[str, list[Slot]] = defaultdict(list)
    for stream in trace.streams:
        for slot in stream.slots if stream.unseeded else ():
            if slot.bookkeeping and slot.count:
                reasons[slot.bookkeeping].append(slot)
    notes = []
    for reason, slots in reasons.items():
        message = f"a library drew from an unseeded stream for its own purposes: {reason}"
        processes = [slot.stream.process for slot in slots if slot.stream]
        stack = slots[0].stack
        note = blame.new_finding(
            "unseeded", "note", message, "nothing to do", stack, blame.acting_depth(stack), processes
        )
        note._quiet = True
        notes.append(note)
    return notes
