"""Sort the draws that two ranks make at one place into those that should differ, and those that may have to agree.

Correct programs share a seed on purpose: for the first weights, a split, a shuffle that each rank then slices, or a coin
that all must toss alike. What should differ is what a rank adds to its own data: masks, noise and its envs. This file
only proposes. `steps/try_ranks.py` gives such draws other numbers, and drops those that break something.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum
from typing import NamedTuple

from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Stack, draw_site
from rngtrace.libraries import known
from rngtrace.model import blame
from rngtrace.model.jobs import working_for
from rngtrace.model.trace import Process, Slot, Stream, Trace
from rngtrace.training.pairs import RankPair
from rngtrace.usercode.evaluation import is_evaluation, words_of
from rngtrace.usercode.shares import is_shared_out, takes_any_share
from rngtrace.usercode.syntax import methods_around, names_on

_FEW = 4  # a draw of fewer numbers is a coin, and not something for each row
_SETTING_UP = {"init", "initialize", "initialise", "initializer"}
_ENV_METHODS = {"step", "reset"}


class Use(Enum):
    """Its value is how a finding speaks of it."""

    MASKS = "dropout masks"
    ENVS = "episodes"
    ROWS = "augmentations"
    NOISE = "noise"
    NUMBERS = "numbers"


class RankDraw(NamedTuple):
    """The first rank's, of two that have one site."""

    pair: RankPair
    slot: Slot
    stream: Stream
    use: Use | None = None  # if it should differ

    @property
    def site(self) -> str:
        return draw_site(self.slot.stack, self.slot.method)

    @property
    def place(self) -> blame.Place:
        return blame.nearest_user(self.slot.stack, blame.own_frames(self.slot.stack))


def _slots_by_rank(trace: Trace) -> dict[Process, list[Slot]]:
    found: dict[Process, list[Slot]] = defaultdict(list)
    for process, rank in working_for(trace).items():
        found[rank] += (slot for stream in process.streams.values() for slot in stream.drawn_slots)
    return found


def _fetches_a_row(stack: Stack) -> bool:
    """A stream of rows may be made in full by every rank, which then keeps its share. So only an index counts."""
    is_fetching = any(frame.module.startswith(known.FETCH_ROWS) for frame in stack)
    return is_fetching and any(frame.function.startswith("__getitem") for frame in stack)


def _sets_up(slot: Slot) -> bool:
    frames = blame.own_frames(slot.stack)
    is_initialiser = bool(frames) and frames[0].module in known.INITIALISERS
    return is_initialiser or any(
        _SETTING_UP.intersection(words_of(f.function)) for f in frames[: len(blame.inside_the_call(frames)) + 1]
    )


def _recurs_in_training(slot: Slot) -> bool:
    training = slot.process.training
    return slot.at < training.last_step_at and 4 * training.later_draws[slot.id] >= max(training.steps - 1, 1)


class RankDraws:
    """The draws of all the ranks of a run."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._slots = trace, _slots_by_rank(trace)

    def _is_meant_or_harmless(self, slot: Slot, stream: Stream) -> bool:
        inside = blame.inside_the_call(slot.stack)
        is_meant = any(known.lookup(known.MEANT_REPEATS, *frame.qualified_function) for frame in inside)
        evaluates = slot.evaluation or any(is_evaluation(f.function) for f in blame.launch_frames(slot.process))
        is_for_one_row = stream.source is Origin.SEED and stream.action is Action.NEW and _fetches_a_row(stream.stack)
        return is_meant or evaluates or is_for_one_row or slot.method in known.REORDERINGS or _sets_up(slot)

    def _never_tells_ranks_apart(self, pair: RankPair) -> bool:
        """Return whether nothing shows that these ranks do different work, as when a simulation forgets the rank."""
        is_joined = any(process.training.joined for process in pair.processes)
        takes_shares = any(takes_any_share(self._trace.source_of(file)) for file in self._trace.file_digests)
        return not (is_joined or pair.both_train or takes_shares or any(self._with_other_numbers(pair)))

    def _use_of(self, slot: Slot, stream: Stream, pair: RankPair) -> Use | None:
        if self._is_meant_or_harmless(slot, stream):
            return None
        line = blame.user_frame(slot.stack)
        source, number = (self._trace.source_of(line.file), line.line) if line else ("", 0)
        if is_shared_out(source, number, slot.method):
            return None
        if stream.owner_kind or methods_around(source, number) >= _ENV_METHODS:
            if any(map(is_evaluation, names_on(source, number))):  # as `eval_env.reset()` does
                return None
            return Use.ENVS
        if slot.method in known.MASKS:
            return Use.MASKS
        if _fetches_a_row(slot.stack):
            return Use.ROWS
        recurs = _recurs_in_training(slot) if pair.both_train else slot.count > 1
        if recurs and ((slot.size or 0) >= _FEW or slot.method in known.SAMPLINGS):
            return Use.NOISE
        are_workers = recurs and not pair.both_train and not pair.may_exchange
        return Use.NUMBERS if are_workers or self._never_tells_ranks_apart(pair) else None

    def _at_one_site(self, pair: RankPair) -> Iterator[tuple[Slot, Stream, bool]]:
        """Yield each of the first rank's slots that the other has too, and whether it starts from the same state."""
        states: dict[Hashable, set[str | None]] = defaultdict(set)
        for slot in self._slots[pair.processes[1]]:
            states[draw_site(slot.stack, slot.method)].add(slot.state)
        seen = set()
        for slot in self._slots[pair.processes[0]]:
            site = draw_site(slot.stack, slot.method)
            is_shared = slot.state is not None and slot.state in states.get(site, ())
            if slot.stream and site in states and (site, is_shared) not in seen:
                seen.add((site, is_shared))
                yield slot, slot.stream, is_shared

    def _with_other_numbers(self, pair: RankPair) -> Iterator[RankDraw]:
        return (RankDraw(pair, slot, stream) for slot, stream, is_shared in self._at_one_site(pair) if not is_shared)

    def shared_by(self, pair: RankPair) -> list[RankDraw]:
        """Return the draws that give both the same numbers, if these ranks are meant to do different work."""
        were_weighed = any(each.sights for each in pair.counterparts)
        are_one_model = self._trace.is_asynchronous or all(
            sight.agrees for each in pair.counterparts for sight in each.sights
        )
        # Separate models with other weights try out settings, and one seed makes those comparable.
        if pair.is_model_parallel or (were_weighed and not (pair.is_data_parallel or are_one_model)):
            return []
        shared = ((slot, stream) for slot, stream, is_shared in self._at_one_site(pair) if is_shared)
        return [RankDraw(pair, slot, stream, self._use_of(slot, stream, pair)) for slot, stream in shared]

    def that_may_part(self, pair: RankPair, by_their_order: bool) -> list[RankDraw]:
        """Return the draws that differ between the two, and might be why their weights do, or their data's order."""

        def is_suspect(draw: RankDraw) -> bool:
            slot = draw.slot
            if by_their_order:
                return slot.method in known.REORDERINGS and not slot.evaluation
            return slot.process is pair.processes[0] and slot.method not in known.MASKS and not _sets_up(slot)

        suspects = filter(is_suspect, self._with_other_numbers(pair))
        return sorted(suspects, key=lambda draw: (not by_their_order and draw.slot.size != 1, draw.slot.at))


def may_have_to_agree(draw: RankDraw) -> bool:
    """Return whether a shared draw comes so late that a new seed for each rank would reach it too."""
    slot = draw.slot
    is_late = slot.process.training.later_draws[slot.id] or not draw.pair.both_train
    return draw.use is None and bool(is_late) and not slot.evaluation
