"""Streams of one run that give the same numbers for the same job, and the excuses for that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Stack
from rngtrace.libraries import known
from rngtrace.model import blame
from rngtrace.model.blame import Place
from rngtrace.model.jobs import working_for
from rngtrace.model.trace import Stream, Trace
from rngtrace.streams.excuses import Excuse, first_excuse
from rngtrace.streams.loops import Loop, loops_around
from rngtrace.usercode.evaluation import is_evaluation, words_of

_MANY, _CHANCE = 20, 0.25  # among many seeds drawn from a small range, a few collide
_TRIALS = {"trial", "trials", "objective", "fold", "sweep", "fitness", "fmin", "minimize"}


class Twins(NamedTuple):
    """Streams that one call chain started from one state."""

    streams: list[Stream]
    made_there: int  # how many streams that chain made in all
    repeats_there: int  # and how many of them repeat an earlier one
    loops: list[set[Loop]]  # around each frame of `chain`
    is_in_a_rank: bool

    @property
    def first(self) -> Stream:
        return self.streams[0]

    @property
    def chain(self) -> Stack:
        return _frames(self.first)

    @property
    def are_seeded(self) -> bool:
        """By the program, and not copied."""
        return self.first.source is Origin.SEED or self.first.is_key

    @property
    def processes(self) -> int:
        return len({stream.process for stream in self.streams})

    @property
    def place(self) -> Place:
        first = self.first
        if first.is_key:  # its first use is no fault
            return blame.acting(self.streams[1].stack)
        if first.source is not Origin.STATE or blame.user_frame(blame.own_frames(first.stack)):
            return blame.seeding(first.stack)
        stack = first.first_draw.stack  # copied on its way to a worker, so the draw is where it shows
        if not blame.user_frame(blame.own_frames(stack)) and first.parent and first.parent.stack:
            stack = first.parent.stack
        return blame.acting(stack)


@dataclass(eq=False)
class Repeat:
    """All the twins that have one fix."""

    twins: list[Twins]
    excuse: Excuse[Twins] | None

    @property
    def resets_one_generator(self) -> bool:
        if self.twins[0].first.is_key:
            return self.twins[0].processes == 1
        return len({(stream.process, stream.owner or stream.generator) for stream in self.twins[0].streams}) == 1


def _trial(stream: Stream) -> Hashable:
    """A process that is reused for several trials gives each a thread."""
    for link in stream.process.lineage():
        if link.launch and any(frame.module.startswith(known.TRIAL_LAUNCHERS) for frame in link.launch.stack):
            return link, link is stream.process and stream.thread
    return None


def _in_separate_trials(twins: Twins) -> bool:
    return len(set(map(_trial, twins.streams))) == len(twins.streams)


def _only_evaluates(stream: Stream) -> bool:
    launched_in = any(is_evaluation(frame.function) for frame in blame.launch_frames(stream.process))
    return launched_in or all(slot.evaluation for slot in stream.drawn_slots)


def _within_one_library_call(twins: Twins) -> bool:
    first = twins.first
    sent = first.source is Origin.STATE and first.parent is not None and first.parent.process is not first.process
    return first.call is not None and not sent and len({(s.process, s.call) for s in twins.streams}) == 1


def _is_importing(stack: Stack) -> bool:
    return any(frame.function == "<module>" for frame in stack) and blame.own_frames(stack) == stack


def is_importing_again(stream: Stream) -> bool:
    """A spawned worker runs its parent's module again, and must build the same data there."""
    launch = stream.process.launch
    spawned = launch is not None and launch.how in known.REIMPORTS_MAIN
    return spawned and all(_is_importing(slot.stack) for slot in stream.drawn_slots)


def _meant_by(code: str, twins: Twins) -> bool:
    frames = blame.own_frames(twins.first.stack)
    user = blame.user_frame(frames)
    if (
        user and twins.processes == 1 and not twins.is_in_a_rank
    ):  # in the user's own loop, a fixed seed is the user's doing
        return False
    inner = frames[: frames.index(user)] if user else frames
    return any(known.lookup({code: code}, *frame.qualified_function) for frame in inner)


def _one_after_the_other(twins: Twins) -> bool:
    """Generators that live side by side are a team, such as agents or envs, and not settings tried in turn."""
    spans = [(stream.time, max(slot.time for slot in stream.drawn_slots)) for stream in twins.streams]
    in_turn = all(before[1] <= after[0] for before, after in pairwise(spans))
    return in_turn and twins.are_seeded


def _for_each_setting(twins: Twins) -> bool:
    return set().union(*twins.loops) == {Loop.SETTINGS} and _one_after_the_other(twins)


def _for_each_trial(twins: Twins) -> bool:
    """A search calls the user's function back, so its loop is not in sight, but its name is."""
    for frame, loops in zip(twins.chain, twins.loops, strict=True):
        if Loop.ROUNDS in loops:
            return False
        if _TRIALS.intersection(words_of(frame.function)):
            return twins.are_seeded
    return False


def _for_each_fit(twins: Twins) -> bool:
    """An estimator makes its generator anew from the seed that it was given, and that is its own affair."""
    inside = twins.chain[: blame.nearest_user(twins.chain).depth]
    return twins.are_seeded and any("fit" in words_of(frame.function) for frame in inside)


EXCUSES: tuple[Excuse[Twins], ...] = (
    Excuse("trials", _in_separate_trials, "they are in separate trials"),
    Excuse(
        "evaluation",
        lambda twins: sum(not _only_evaluates(stream) for stream in twins.streams) < 2,
        "their draws stay inside evaluation",
    ),
    Excuse("one-call", _within_one_library_call, "a library made them by itself, within one call"),
    Excuse(
        "reimport",
        lambda twins: all(map(is_importing_again, twins.streams)),
        "each worker imports the main module again",
    ),
    *(Excuse(code, partial(_meant_by, code), reason) for code, reason in known.MEANT_REPEATS.items()),
    Excuse("fits", _for_each_fit, "an estimator starts each fit from the seed that it was given"),
    Excuse("settings", _for_each_setting, "one seed for each setting or fold makes them comparable"),
    Excuse("search", _for_each_trial, "one seed for each trial makes them comparable"),
    Excuse(
        "collision",
        lambda twins: twins.made_there >= _MANY and twins.repeats_there < _CHANCE * twins.made_there,
        "a few among many seeds collide, as they will by chance",
    ),
)


def _frames(stream: Stream) -> Stack:
    return blame.own_frames(stream.stack) + blame.launch_frames(stream.process)


def _chain(stream: Stream) -> Hashable:
    return tuple(frame.module_line for frame in _frames(stream))


def _user_of_key(stream: Stream) -> Hashable:
    """The same for all lines of one function that draw from one key themselves."""
    chain = _frames(stream)
    if stream.type in stream.profile.key_types[:1] and chain and chain[0].user:
        return stream.process, stream.generator, chain[0].qualified_function, chain[1:]
    return None


def _are_separate_calls(group: list[Stream]) -> bool:
    """Calls that only share a line are as separate as they would be on two. A stack's id tells them apart."""
    processes = {stream.process for stream in group}
    if len(processes) == 1:
        return len({stream.stack_id for stream in group}) == len(group)
    launches = {process.launch.stack_id for process in processes if process.launch}
    return len({process.parent for process in processes}) == 1 and len(launches) == len(group)


def _loops(trace: Trace, stream: Stream) -> list[set[Loop]]:
    return [set(loops_around(trace.source_of(f.file), f)) if f.user else set() for f in _frames(stream)]


def _may_repeat_another(stream: Stream) -> bool:
    """Entropy never repeats. It only seems to if one thread reseeds a generator before another has drawn from it."""
    is_meant = stream.action is Action.RESTORE or stream.inherited
    return bool(stream.series and stream.start_state) and not is_meant and stream.source is not Origin.ENTROPY


def _same_starts(trace: Trace) -> list[list[Stream]]:
    """Only one call chain counts: one seed for an env and for its action space does two different jobs.

    What ranks share with each other is for `training/draws.py`, since much of that must be shared.
    """
    ranks = working_for(trace)
    by_state: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in filter(_may_repeat_another, trace.streams):
        by_state[stream.library, stream.start_state, ranks.get(stream.process)].append(stream)
    groups: dict[Hashable, list[Stream]] = defaultdict(list)
    for state, streams in by_state.items():
        for stream in streams if len(streams) > 1 else ():
            groups[state, _chain(stream)].append(stream)
    found = [group for group in groups.values() if len(group) > 1 and not _are_separate_calls(group)]
    taken, by_user = set().union(*found), defaultdict(list)
    for stream in (stream for group in groups.values() for stream in group if stream not in taken):
        if user := _user_of_key(stream):
            by_user[user].append(stream)
    return found + [group for group in by_user.values() if len(group) > 1]


def _is_an_echo(group: list[Stream], repeated: set[Stream]) -> bool:
    """Streams that descend from different repeats of one stream are only alike because those are."""
    return len({next((a for a in stream.ancestors() if a in repeated), None) for stream in group}) > 1


def _find_twins(trace: Trace) -> list[Twins]:
    groups = _same_starts(trace)
    if not groups:
        return []
    made = Counter(_chain(stream) for stream in trace.streams if stream.series)
    repeats = Counter(_chain(group[0]) for group in groups for _ in group[1:])
    repeated = {stream for group in groups for stream in group}
    causes = (group for group in groups if not _is_an_echo(group, repeated))
    loops = {chain: _loops(trace, first) for chain, first in {_chain(group[0]): group[0] for group in groups}.items()}
    ranks, chains = working_for(trace), ((group, _chain(group[0])) for group in causes)
    return [Twins(group, made[at], repeats[at], loops[at], group[0].process in ranks) for group, at in chains]


def _call(twins: Twins) -> Hashable:
    """One seed that one call of a function gives to three libraries is one cause."""
    place, seed = twins.place, twins.first.seed
    source = twins.first.root if twins.first.source is Origin.STATE and twins.processes > 1 else None
    if (
        source and not source.is_key and (seeded := blame.user_frame(source.stack))
    ):  # all that one line has set up is copied together
        return "copies", seeded.file_line
    if place.frame is None or seed is None:
        return place.file_line
    return seed, place.frame.function, tuple(frame.location for frame in place.stack[place.depth + 1 :])


_found: WeakKeyDictionary[Trace, list[Repeat]] = WeakKeyDictionary()


def find_repeats(trace: Trace) -> list[Repeat]:
    """Two rules share the answer, so it is kept for as long as the trace is."""
    if trace not in _found:
        by_line: dict[tuple[Hashable, Excuse[Twins] | None], list[Twins]] = defaultdict(list)
        for twins in _find_twins(trace):
            by_line[twins.place.file_line, first_excuse(EXCUSES, twins)].append(twins)
        by_call: dict[Hashable, Repeat] = {}
        for (_, excuse), same in by_line.items():
            by_call.setdefault((_call(same[0]), excuse), Repeat([], excuse)).twins += same
        _found[trace] = list(by_call.values())
    return _found[trace]
