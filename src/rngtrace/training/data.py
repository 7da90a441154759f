"""Compare the batches that data-parallel ranks train on.

A row is known by its index if both ranks have the same dataset, and otherwise by a digest of its values. The last
batch of a pass is left out of an overlap, since samplers pad it with rows that another rank has had. Where there is no
loader, the inputs of the model stand for the batches.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain, pairwise
from typing import NamedTuple

from rngtrace.libraries.known import MEANT_OVERLAPS
from rngtrace.model import blame
from rngtrace.model.ranks import Feed
from rngtrace.model.trace import Process
from rngtrace.training.pairs import RankPair
from rngtrace.usercode.shares import is_shared_out

Rows = list[Sequence[int]]  # of each batch
_MOST_STEPS_FOR_A_BATCH = 4  # a loader that is read more rarely is read for a look, and not to train
_BEYOND_CHANCE = 8  # rows that two ranks share before either has one twice


class Flaw(Enum):
    SAME_BATCHES = auto()
    OTHER_SPLIT = auto()
    OVERLAP = auto()


class DataFault(NamedTuple):
    flaw: Flaw
    pair: RankPair
    feed: Feed  # the first rank's
    shared: int = 0  # rows that both have
    rows: int = 0  # of the first rank's that were compared


def _trains(feed: Feed) -> bool:
    steps = feed.batches[-1].steps - feed.batches[0].steps if feed.batches else 0
    return not feed.facts.evaluates and 0 < steps <= _MOST_STEPS_FOR_A_BATCH * len(feed.batches)


def _training_feeds(process: Process, of_loaders: bool) -> dict[Hashable, list[Feed]]:
    """Return the passes of each loader, or each model's one feed, under a key that is the same in another rank."""
    found: dict[Hashable, list[Feed]] = defaultdict(list)
    numbers: dict[int | None, int] = {}
    for feed in filter(_trains, process.training.feeds.values()):
        if (feed.facts.loader is not None) == of_loaders:
            number = numbers.setdefault(feed.facts.loader, len(numbers))
            found[blame.nearest_user(feed.stack).file_line, feed.facts.name, number].append(feed)
    return found


def _paired_feeds(pair: RankPair, of_loaders: bool) -> list[tuple[Feed, Feed]]:
    ours, theirs = (_training_feeds(process, of_loaders) for process in pair.processes)
    return [feeds for key in ours for feeds in zip(ours[key], theirs.get(key, ()), strict=False)]


def _have_one_dataset(one: Feed, other: Feed) -> bool:
    indices = [batch.indices for feed in (one, other) for batch in feed.batches]
    are_held = all(indices) and max(map(max, indices)) < one.facts.holds
    return are_held and one.facts.dataset == other.facts.dataset


def _are_the_same(ours: Rows, theirs: Rows) -> bool:
    return all(one == other for one, other in zip(ours, theirs, strict=False)) and len(set(chain(*ours))) > 1


def _overlap(ours: Rows, theirs: Rows, by_index: bool) -> int:
    """Count the rows that both have, unless one rank has about as many twice: then the data has them twice."""
    counts = Counter(chain(*ours[:-1])), Counter(chain(*theirs[:-1]))
    shared, doubles = len(counts[0].keys() & counts[1].keys()), sum(each.total() - len(each) for each in counts)
    least = 1 if by_index else max(3, counts[0].total() // 20)
    return shared if shared >= least + 4 * doubles else 0


def _is_shared_out_later(pair: RankPair, loader: Feed) -> bool:
    """Return whether each rank loads everything, and then takes its part of each batch, or every other batch."""
    if (line := blame.user_frame(loader.stack)) and is_shared_out(pair.trace.source_of(line.file), line.line):
        return True
    models = [feed for feeds in _training_feeds(pair.processes[0], of_loaders=False).values() for feed in feeds]
    first, last = loader.batches[0].steps, min(feed.batches[-1].steps for feed in (loader, *models))

    def values(feed: Feed) -> int:
        return sum(batch.size for batch in feed.batches if first <= batch.steps <= last)

    return bool(models) and max(map(values, models)) < 0.6 * values(loader)


def _in_loaders(pair: RankPair, one: Feed, other: Feed) -> DataFault | None:
    by_index, facts = _have_one_dataset(one, other), one.facts
    ours, theirs = ([batch.indices if by_index else batch.rows for batch in feed.batches] for feed in (one, other))
    may_overlap = facts.replaces or facts.name in MEANT_OVERLAPS
    shared = 0 if may_overlap else _overlap(ours, theirs, by_index)
    if facts.subset != other.facts.subset and (facts.divides or shared):
        flaw = Flaw.OTHER_SPLIT
    elif _are_the_same(ours, theirs):
        flaw = Flaw.SAME_BATCHES
    elif shared:
        flaw = Flaw.OVERLAP
    else:
        return None
    if flaw is Flaw.SAME_BATCHES and _is_shared_out_later(pair, one):
        return None
    return DataFault(flaw, pair, one, shared, sum(map(len, ours[:-1])))


def _for_each_step(feed: Feed) -> Rows:
    """Return the last batch before each step."""
    return list({batch.steps: batch.rows for batch in feed.batches}.values())


def _overlap_in_the_first_epoch(ours: Rows, theirs: Rows) -> tuple[int, int]:
    """Return how many rows both have, and of how many. The epoch lasts until a rank gets a row for the second time.

    Where shares change hands between epochs, that is too late. So they must overlap in the first half already.
    """
    seen: tuple[set[int], set[int]] = set(), set()
    shared = [(0, 0)]
    for batches in zip(ours, theirs, strict=False):
        if any(len(set(batch) - known) < len(batch) for batch, known in zip(batches, seen, strict=True)):
            break
        for batch, known in zip(batches, seen, strict=True):
            known.update(batch)
        shared.append((len(seen[0] & seen[1]), len(seen[0])))
    is_beyond_chance = shared[-1][0] >= max(_BEYOND_CHANCE, shared[-1][1] // 10) and shared[(len(shared) - 1) // 2][0]
    return shared[-1] if is_beyond_chance else (0, 0)


def _in_models(pair: RankPair, has_loaders: bool) -> Iterator[DataFault]:
    feeds = _paired_feeds(pair, of_loaders=False)
    most_steps = max((len(_for_each_step(feed)) for feed, _ in feeds), default=0)
    feeds = [(one, other) for one, other in feeds if 4 * len(_for_each_step(one)) >= most_steps]
    are_the_same = [_are_the_same(*map(_for_each_step, each)) for each in feeds]
    for (one, other), is_the_same in zip(feeds, are_the_same, strict=True):
        # An input that never changes may be a grid or a prompt, and one beside a loader's may be noise.
        if is_the_same and (all(are_the_same) or (len(set(_for_each_step(one))) > 1 and not has_loaders)):
            yield DataFault(Flaw.SAME_BATCHES, pair, one)
        elif not (has_loaders or is_the_same):
            shared, rows = _overlap_in_the_first_epoch(*([batch.rows for batch in f.batches] for f in (one, other)))
            if shared:
                yield DataFault(Flaw.OVERLAP, pair, one, shared, rows)


def fault_in(pair: RankPair) -> DataFault | None:
    """Return the first. A sampler that divides the data says by itself that the ranks are meant to share it out."""
    loaders = _paired_feeds(pair, of_loaders=True)
    divides = any(feed.facts.divides for feed, _ in loaders) and not any(p.training.joined for p in pair.processes)
    if not (pair.is_data_parallel or divides):
        return None
    in_loaders = (_in_loaders(pair, *feeds) for feeds in loaders)
    return next(filter(None, chain(in_loaders, _in_models(pair, bool(loaders)))), None)


def _is_shuffled(feed: Feed) -> bool:
    indices = list(chain(*(batch.indices for batch in feed.batches[:-1] or feed.batches)))
    return feed.facts.takes_an_epoch and any(one > other for one, other in pairwise(indices))


def in_one_order(process: Process) -> Iterator[list[Feed]]:
    """Yield the passes of each loader that shuffles by its epoch, and was never told the epoch."""
    for passes in _training_feeds(process, of_loaders=True).values():
        orders = [[batch.indices for batch in each.batches] for each in passes]
        # Another training may well start with the first one's order.
        starts = (each.time for each in process.training.optimizers.values() if 1 in each.steps)
        is_one_training = len(passes) > 1 and not any(passes[1].facts.time < time for time in starts)
        if is_one_training and _is_shuffled(passes[0]) and all(_are_the_same(orders[0], each) for each in orders[1:]):
            yield passes
