"""`replicas-differ`: a parameter that should be equal on several ranks is not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rngtrace.libraries.known import BROADCAST_WEIGHTS, EXAMPLES, WRAP_MODEL
from rngtrace.model import blame
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Detail
from rngtrace.rules._ranks import PartedRanks
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.training.pairs import named
from rngtrace.training.ranks import rank_faults
from rngtrace.training.replicas import Parted, Parting
from rngtrace.usercode.variables import where_it_is_made
from rngtrace.words import listing, plural


def _fix(parted: Parted) -> Hashable:
    """The same for all parameters that one edit would mend."""
    return parted.how, parted.counterparts.parameter.holder if parted.how is Parting.NOT_AVERAGED else None


class ReplicasDiffer(PartedRanks):
    code = "replicas-differ"

    def __init__(self, alike: Sequence[Parted]) -> None:
        self._alike, first = alike, alike[0]
        pair, parameter = first.pair, first.counterparts.parameter
        self._step = blame.nearest_user(first.counterparts.optimizers[0].stack)
        made = where_it_is_made(pair.trace.source_of(parameter.file), parameter.file, parameter.scope, parameter.holder)
        in_training = first.how is Parting.IN_TRAINING
        super().__init__(
            place=blame.Place((made,)) if made and not in_training else self._step,
            processes=[process for each in alike for process in each.pair.processes],
            suspects=rank_faults(pair.trace).draws.that_may_part(pair, by_their_order=False) if in_training else (),
        )

    def is_in(self, trace: Trace) -> bool:
        return any(_fix(each) == _fix(self._alike[0]) for each in rank_faults(trace).parted)

    def _when(self) -> str:
        step, agreed_until = self._alike[0].first.step, self._alike[0].agreed_until
        if not agreed_until:
            return "from before the first step"
        return (
            f"from step {step:,} on" if step - agreed_until <= 1 else f"from a step after {agreed_until:,}, by {step:,}"
        )

    def _why_and_help(self) -> tuple[str, str]:
        first = self._alike[0]
        if first.how is Parting.NOT_AVERAGED:
            return "its gradients are not averaged, as the other parameters' are", WRAP_MODEL
        if first.how is Parting.FROM_THE_START:
            return "each rank has other first weights", BROADCAST_WEIGHTS
        if self.culprit:
            return "each rank gets other numbers from this draw", self._one_seed_for_all
        help = "every rank must take the same step: look for a branch or a clipping that goes by one rank's loss"
        if first.had_other_rates:
            return "the ranks had other learning rates", "average a metric over the ranks before a schedule goes by it"
        if first.lacked_a_gradient is not None:
            return f"rank {first.lacked_a_gradient} alone had no gradient for it in that step", help
        if first.pair.is_model_parallel:
            return (
                "",
                "ranks that each have a part of one model need the same batch, and the same masks on what they share",
            )
        if first.counterparts.had_other_gradients_in(first.first.step):
            help = "call the wrapped model and not its .module, and run the last backward before a step outside no_sync"
            return "its gradients differed in that step", help
        return "", help

    def wording(self) -> Wording:
        names = list(dict.fromkeys(each.counterparts.parameter.name or "a parameter" for each in self._alike))
        subject = f"`{names[0]}`" + (f", like {plural(len(names) - 1, 'other parameter')}," if names[1:] else "")
        why, help = self._why_and_help()
        message = f"{subject} differs between {named(each.pair for each in self._alike)} {self._when()}"
        details = [Detail("also", None, listing(names[1:])), *self._draws(self._step.frame)]
        return Wording(f"{message}: {why}" if why else message, help, "", details)


def find(trace: Trace) -> list[Cause]:
    groups: dict[Hashable, list[Parted]] = defaultdict(list)
    for parted in rank_faults(trace).parted:
        groups[_fix(parted)].append(parted)
    return [ReplicasDiffer(alike) for alike in groups.values()]


RULE = Rule(
    code=ReplicasDiffer.code,
    rank=55,
    in_one_run=find,
    explanation=Explanation(
        "A parameter that should be equal on several ranks is not.",
        "Each rank then trains another model, and a checkpoint holds only one of them. Every run repeats exactly, so "
        "only a comparison of the ranks shows it.",
        *EXAMPLES[ReplicasDiffer.code],
    ),
)
