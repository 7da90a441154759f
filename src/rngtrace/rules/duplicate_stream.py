"""`duplicate-stream`: several generators give the same numbers for the same job in one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from rngtrace.format.events import Action, Origin
from rngtrace.libraries.known import as_written
from rngtrace.libraries.profile import OWN_SEED
from rngtrace.model import blame
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Detail, DetailKind, Severity
from rngtrace.rules import _details
from rngtrace.rules._ranks import seeding_of
from rngtrace.rules._repeats import RepeatCause, faulty_repeats
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.repeats import find_repeats
from rngtrace.training.draws import RankDraw, may_have_to_agree
from rngtrace.training.pairs import named
from rngtrace.training.ranks import rank_faults
from rngtrace.words import listing, plural

_RNG = "rng"
_OWN_SEEDS = f"give each its own seed, such as {OWN_SEED}, or share one generator"


class DuplicateStream(RepeatCause):
    code = "duplicate-stream"

    def _copies(self, alike: str) -> Wording:
        first = self.twins.first
        in_workers = any(stream.process is not first.root.process for stream in self.twins.streams)
        how = "by fork" if first.action is Action.FORK else "by pickling" if in_workers else "by copying"
        label, details = "each copy is made here", [_details.first_draw(first.first_draw)]
        if self.place.stack is not first.stack:
            label, details = "every copy gives the same numbers here", []
        if first.parent:
            details.insert(0, _details.started_at(first.parent, "copied from"))
        spelling = first.profile.spelling
        child = spelling.child_of(first.type)
        help = (
            f"give each its own stream, made {f'as {as_written(child, _RNG)}' if child else 'from a seed of its own'}"
        )
        if children := spelling.children.get(first.type):
            help = f"give each its own stream, one of {as_written(children, _RNG, 'n')}"
        if first.name:
            unit = "task" if first.process.pooled else "worker"
            help = f"call {first.seed_call} at the start of each {unit}, with a seed of its own, such as {OWN_SEED}"
        message = f"{alike}: each is a copy of {(first.parent or first).title}, made {how}"
        return self.worded(message, first.process.role.copied_help or help, label, details)

    def wording(self) -> Wording:
        first, advice = self.twins.first, self.twins.first.profile.advice
        alike = f"{plural(len(self.twins.streams), 'stream')} give the same numbers"
        details = [_details.first_draw(first.first_draw)]
        if first.is_key:
            return self.about_a_key()
        if first.source is Origin.STATE:
            return self._copies(alike)
        if first.source is Origin.CONSTANT:
            message = f"{alike}: {advice.constant_seed_reason}"
            return self.worded(message, advice.constant_seed_help, "never seeded", details)
        message = f"{alike}: each was given {self.seed}"
        if self.twins.is_in_a_rank and self.twins.processes == 1:  # ranks may have to agree on these numbers
            help = "make it once, outside the loop, or add the round's number to its seed; leave the rank out of that"
            return self.worded(f"within each rank, {message}", help, f"each gets {self.seed} here", details)
        return self.worded(message, _OWN_SEEDS, f"each gets {self.seed} here", details)


class SharedByRanks(Cause):
    """Draws that one seeding makes equal on several ranks, though they seem meant to differ."""

    code = DuplicateStream.code
    makes_runs_differ = False
    was_tested = gives_the_same_batches = False

    def __init__(self, shared: Sequence[RankDraw]) -> None:
        self._shared, self.draws = shared, [draw for draw in shared if draw.use]
        self._seeded = seeding_of(self.draws[0].stream)
        super().__init__(
            severity=Severity.WARNING,
            place=blame.seeding(self._seeded.stack) if self._seeded.stack else self.draws[0].place,
            processes=[process for draw in self.draws for process in draw.pair.processes],
        )

    def once_tested(self, free: Collection[str], gives_the_same_batches: bool) -> Cause | None:
        """Return it with only the draws at the sites that were `free` to differ, or None if it has no such draw."""
        shared = [draw if draw.site in free else draw._replace(use=None) for draw in self._shared]
        if not any(draw.use for draw in shared):
            return None
        return SharedByRanks(shared).revised(was_tested=True, gives_the_same_batches=gives_the_same_batches)

    def is_superseded(self, causes: Sequence[Cause]) -> bool:
        """A seed that repeats within each rank has to change anyway."""
        repeated = {stream for each in faulty_repeats(causes) for stream in each.repeated}
        return all(draw.stream in repeated for draw in self.draws)

    def _help(self, must_agree: Sequence[RankDraw]) -> str:
        if not self.was_tested:
            return (
                "change no seed yet: first weights, splits and coins must be the same on every rank. "
                "`rngtrace check` tests whether this draw may differ, and says how"
            )
        streams = (seeding_of(draw.stream) for draw in self.draws)
        calls = [each.seed_call.replace("(seed)", "(seed + 1000 * rank)") for each in streams if each.name]
        help = "give this generator another seed on each rank, such as seed + 1000 * rank"
        if calls:
            help = f"keep this seed for the first weights and the split; just before training, call {listing(calls)}"
        help = self.remedy or help
        if must_agree:
            generator = must_agree[0].stream.profile.advice.own_generator.format("seed")
            return f"first give what must agree a generator of its own, {generator}; then {help}"
        return help

    def wording(self) -> Wording:
        seed, draws = self._seeded.seed, list({draw.site: draw for draw in self.draws}.values())
        uses = "numbers" if self.gives_the_same_batches else listing(draw.use.value for draw in draws if draw.use)
        given = "the same state" if seed is None else f"seed {self._seeded.shown_seed}"
        message = f"{named(draw.pair for draw in self.draws)} get the same {uses}"
        message += f"{', and so the same batches' if self.gives_the_same_batches else ''}: each was given {given}"
        reached = {seeding_of(draw.stream) for draw in draws}
        must_agree = [draw for draw in self._shared if may_have_to_agree(draw) and draw.stream in reached]
        details = [
            *(Detail("same draw", each.place.location, each.slot.method, DetailKind.QUOTED) for each in draws[:3]),
            *(Detail("must agree", each.place.location, each.slot.method) for each in must_agree if self.was_tested),
            Detail("if meant", None, f"add `# rngtrace: ignore[{self.code}]` to the line"),
        ]
        return Wording(message, self._help(must_agree), f"each gets {given} here", list(dict.fromkeys(details)))


def _shared_by_ranks(trace: Trace) -> list[Cause]:
    """One call that seeds three libraries is one cause."""
    groups: dict[Hashable, list[RankDraw]] = defaultdict(list)
    for draw in rank_faults(trace).shared:
        seeded = seeding_of(draw.stream)
        place = blame.nearest_user(seeded.stack)
        call = place.file_line if seeded.seed is None else (seeded.seed, place.frame and place.frame.function)
        groups[call].append(draw)
    return [SharedByRanks(shared) for shared in groups.values() if any(draw.use for draw in shared)]


def find(trace: Trace) -> list[Cause]:
    repeats = enumerate(find_repeats(trace))
    in_one_rank = [DuplicateStream(repeat, rank) for rank, repeat in repeats if not repeat.resets_one_generator]
    return [*in_one_rank, *_shared_by_ranks(trace)]


RULE = Rule(
    code=DuplicateStream.code,
    rank=60,
    in_one_run=find,
    explanation=Explanation(
        "Two streams give the same numbers for the same job in one run.",
        "A fork, a pickle or a shared seed gives each worker the same state. The run is reproducible, but its "
        "samples are not independent.",
        """
        import random

        workers = [random.Random(0) for index in range(4)]
        print([rng.random() for rng in workers])
        """,
        ("Random(0)", 'Random(f"0/{index}")'),
    ),
)
