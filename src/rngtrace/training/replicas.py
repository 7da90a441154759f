"""Find the parameters that should be equal on two ranks, and are not.

Weights differ between ranks by design if they are shards, stages or separate models. So a parameter counts as a
replica only on evidence: a library keeps it equal, its gradients are averaged, or it is stepped beside replicas by
ranks that exchange nothing inside their model. One that parts and is made equal again, as in local SGD, is left alone.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.format.events import Exchange
from rngtrace.training.pairs import Counterparts, RankPair, Sight


class Parting(Enum):
    FROM_THE_START = auto()
    IN_TRAINING = auto()
    NOT_AVERAGED = auto()  # so whether it starts equal hardly matters


class Parted(NamedTuple):
    how: Parting
    pair: RankPair
    counterparts: Counterparts
    first: Sight  # that differs
    agreed_until: int  # the last step at which it was seen to agree

    @property
    def had_other_rates(self) -> bool:
        return len({optimizer.steps[self.first.step].rates for optimizer in self.counterparts.optimizers} - {0}) > 1

    @property
    def lacked_a_gradient(self) -> int | None:
        """The rank that alone had no gradient for it in that step."""
        both = zip(self.pair.ranks, self.counterparts.optimizers, self.counterparts.positions, strict=True)
        ranks = [rank for rank, optimizer, at in both if at in optimizer.steps[self.first.step].lacking]
        return ranks[0] if len(ranks) == 1 else None


def _is_left_out(pair: RankPair, each: Counterparts) -> bool:
    """A plain tensor with a short-lived optimizer is most often fitted to one batch, as an attack is."""
    lasts = 2 * max(each.optimizers[0].steps, default=0) >= pair.processes[0].training.steps
    is_one_job = pair.is_data_parallel or Exchange.SHARDS in pair.exchanges
    is_split_by_hand = not pair.exchanges.isdisjoint((Exchange.ACTIVATIONS, Exchange.PARTS))
    return is_one_job and not is_split_by_hand and bool(each.parameter.name) and (lasts or not each.parameter.is_loose)


def _is_only_a_step_ahead(first: Sight, sights: list[Sight]) -> bool:
    """Where ranks have unequal shares, one takes more steps, and the others are then given its weights."""
    later = [sight.digests for sight in sights if sight.step >= first.step]
    return first.is_before and any(first.digests[1] == ours or first.digests[0] == theirs for ours, theirs in later)


def _parted(pair: RankPair, each: Counterparts) -> Parted | None:
    sights, copies = each.sights, each.parameter.copies
    index = next((index for index, sight in enumerate(sights) if not sight.agrees), None)
    if index is None or any(sight.agrees for sight in sights[index:]) or _is_only_a_step_ahead(sights[index], sights):
        return None
    how = Parting.IN_TRAINING if index else Parting.FROM_THE_START
    if copies is not None:
        is_a_replica = pair.ranks[1] in copies
    elif not (is_a_replica := each.has_equal_gradients and pair.averages_by_hand and not pair.is_model_parallel):
        is_a_replica, how = _is_left_out(pair, each), Parting.NOT_AVERAGED if pair.is_data_parallel else how
    return Parted(how, pair, each, sights[index], sights[index - 1].step if index else 0) if is_a_replica else None


def kept_equal_in(pair: RankPair) -> Iterator[Hashable]:
    """Yield a key, the same in another run, for each parameter that stays equal. Mere copies of one job have none."""
    for each in pair.counterparts if pair.exchanges or pair.inputs_differ else ():
        if all(sight.agrees for sight in each.sights):
            yield *(process.name for process in pair.processes), each.optimizers[0].name, each.positions


def parted_in(pair: RankPair) -> list[Parted]:
    """Return them by the step at which they part."""
    found = filter(None, (_parted(pair, each) for each in pair.counterparts))
    return sorted(found, key=lambda parted: (parted.first.step, not parted.first.is_before))
