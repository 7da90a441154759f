"""`duplicate-stream` and `repeated-seed`: the same numbers doing the same job twice in one run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

from rngtrace import bookkeeping, events
from rngtrace.analysis import blame
from rngtrace.analysis.findings import Detail, Finding, plural, times
from rngtrace.analysis.model import Stack, Stream, Trace

_MANY, _CHANCE = 20, 0.25  # among many seeds drawn from a small range, a few collide
Group = list[Stream]


def _chain(stream: Stream) -> tuple[tuple[str, int, str], ...]:
    frames = blame.own_frames(stream.stack) + blame.launch_frames(stream.process)
    return tuple((frame.module, frame.line, frame.function) for frame in frames)


def _job(stream: Stream) -> Hashable:
    """Ray Tune's trials are separate jobs, and may share a seed. An actor that is reused gives each a thread."""
    for link in stream.process.lineage():
        if link.launch and any(frame.module.startswith("ray.tune.execution") for frame in link.launch.stack):
            return id(link), link is stream.process and stream.thread
    return None


def _in_evaluation(stream: Stream) -> bool:
    launched_in = any(bookkeeping.is_evaluation(frame.function) for frame in blame.launch_frames(stream.process))
    return launched_in or all(slot.evaluation for slot in stream.drawn_slots)


def _while_importing(stream: Stream) -> bool:
    """A spawned worker runs its parent's module again, and must build the same data there."""

    def importing(stack: Stack) -> bool:
        return any(frame.function == "<module>" for frame in stack) and not any(
            frame.function == "_bootstrap" for frame in stack
        )

    spawned = stream.process.launch is not None and stream.process.launch.how == "multiprocessing"
    return spawned and all(importing(slot.stack) for slot in stream.drawn_slots)


def _excuse(group: Group) -> str | None:
    """Why a repeat is probably meant."""
    first = group[0]
    if len({_job(stream) for stream in group}) == len(group):
        return "they are in separate trials"
    if sum(not _in_evaluation(stream) for stream in group) < 2:
        return "their draws stay inside evaluation"
    sent = first.source == events.STATE and first.parent is not None and first.parent.process is not first.process
    if first.call is not None and not sent and len({(id(stream.process), stream.call) for stream in group}) == 1:
        return "a library made them by itself, within one call"
    if all(map(_while_importing, group)):
        return "each worker imports the main module again"
    if len({id(stream.process) for stream in group}) == len(group):
        draws = [slot.stack for stream in group for slot in stream.drawn_slots]
        if first.process.role == "rank" and all(stack and stack[0].module == "torch.nn.init" for stack in draws):
            return "every rank must start from the same weights"
    own = blame.own_frames(first.stack)
    for frame in own:
        reason = bookkeeping.lookup(bookkeeping.REPEATS, frame.module, frame.function)
        if frame.user:
            break
        # In the user's own loop, a fixed `random_state` is the user's doing.
        if reason and (len({id(stream.process) for stream in group}) > 1 or not blame.user_frame(own)):
            return reason
    return None


def find(trace: Trace) -> list[Finding]:
    by_state: dict[Hashable, Group] = defaultdict(list)
    for stream in trace.streams:
        if stream.series and stream.start_state and stream.action != "restore" and not stream.inherited:
            by_state[stream.library, stream.start_state].append(stream)
    groups: list[Group] = []
    for streams in by_state.values():
        by_chain: dict[Hashable, Group] = defaultdict(list)
        for stream in streams if len(streams) > 1 else ():
            by_chain[_chain(stream)].append(stream)
        groups += [group for group in by_chain.values() if len(group) > 1]
    if not groups:
        return []

    repeated = {id(stream) for group in groups for stream in group}
    made = Counter(_chain(stream) for stream in trace.streams if stream.series)
    extra: Counter[Hashable] = Counter()
    for group in groups:
        extra[_chain(group[0])] += len(group) - 1
    causes: dict[Hashable, list[Group]] = defaultdict(list)
    for group in groups:
        # Streams that descend from different repeats of one stream only echo it.
        parents = {id(next((a for a in stream.ancestors() if id(a) in repeated), None)) for stream in group}
        if len(parents) > 1:
            continue
        chain = _chain(group[0])
        excuse = _excuse(group)
        if not excuse and made[chain] >= _MANY and extra[chain] < _CHANCE * made[chain]:
            excuse = "a few among many seeds collide, as they will by chance"
        stack, depth = _place(group)
        causes[stack[depth][:2] if stack else None, excuse].append(group)
    return [_describe(same, excuse) for (_, excuse), same in _join_neighbours(causes).items()]


def _join_neighbours(causes: dict[Hashable, list[Group]]) -> dict[tuple[object, str | None], list[Group]]:
    """One seed given to three libraries by one function is one cause."""
    joined: dict[tuple[object, str | None], list[Group]] = {}
    owners: dict[Hashable, tuple[object, str | None]] = {}
    for key, groups in causes.items():
        assert isinstance(key, tuple)
        first = groups[0][0]
        stack, depth = _place(groups[0])
        callers = tuple(frame[:3] for frame in stack[depth + 1 :])
        call = (first.seed, stack[depth].function, callers, key[1]) if stack and first.seed is not None else key
        joined.setdefault(owners.setdefault(call, key), []).extend(groups)
    return joined


def _place(group: Group) -> tuple[Stack, int]:
    first = group[0]
    if first.source == events.STATE and not blame.user_frame(blame.own_frames(first.stack)):
        assert first.first_use is not None  # copied on its way to a worker, so the draw is where it shows
        stack = first.first_use.stack
        if not blame.user_frame(blame.own_frames(stack)) and first.parent and first.parent.stack:
            stack = first.parent.stack
        return stack, blame.acting_depth(stack)
    return first.stack, blame.seeding_depth(first.stack)


def _describe(groups: list[Group], excuse: str | None) -> Finding:
    group = groups[0]
    first = group[0]
    assert first.first_use is not None
    stack, depth = _place(group)
    details = [blame.first_draw(first.first_use)]
    one_generator = len({(id(stream.process), stream.owner or stream.generator) for stream in group}) == 1
    seed = f"seed {events.show_seed(first.seed)}" if first.seed is not None else "the same state"
    code, label = "duplicate-stream", f"each gets {seed} here"
    streams = plural(len(group), "stream")
    if one_generator:
        code, label = "repeated-seed", f"reset to {seed} here"
        message = f"{first.title} was reset to {seed} {times(len(group))}, so its draws repeat"
        help = "seed it once, outside the loop; work that needs fixed numbers should have a generator of its own"
        if first.role in ("env", "env-without-super"):
            help = "pass the seed to the first reset only, and call env.reset() with none after that"
    elif first.source == events.STATE:
        in_workers = any(stream.process is not first.root.process for stream in group)
        how = "by fork" if first.action == "fork" else "by pickling" if in_workers else "by copying"
        what = first.parent.title if first.parent else first.title
        message = f"{streams} give the same numbers: each is a copy of {what}, made {how}"
        label, help = "each copy is made here", "give each its own stream, for example one of rng.spawn(n)"
        if stack is not first.stack:
            label, details = "every copy gives the same numbers here", []
        if first.parent:
            details.insert(0, Detail("copied from", blame.made_at(first.parent).location))
        if first.process.role == "dataloader":
            help = "reseed it in a worker_init_fn, from torch.initial_seed(), which differs by worker and epoch"
        elif first.name:
            help = "seed it at the start of each worker, with a seed of its own"
    elif first.source == events.CONSTANT:
        message = f"{streams} give the same numbers: a new torch.Generator() always starts from the same seed"
        label, help = "never seeded", "call manual_seed on each, with a seed drawn from a seeded generator"
    else:
        message = f"{streams} give the same numbers: each was given {seed}"
        help = "give each its own seed, for example from np.random.SeedSequence(seed).spawn(n), or share one generator"
    places = dict.fromkeys(blame.locate(s[d] if s else None) for s, d in map(_place, groups))
    details += [Detail("also at", place) for place in list(places)[1:4]]
    if not excuse:
        details.append(Detail("if meant", None, f"add `# rngtrace: ignore[{code}]` to the line"))
    else:
        message, help = f"{message}; {excuse}", "nothing to do, if that is meant"
    processes = [stream.process for same in groups for stream in same]
    severity = "note" if excuse else "warning"
    finding = blame.new_finding(code, severity, message, help, stack, depth, processes, details, label, group[1].scope)
    finding._quiet = bool(excuse)
    return finding
