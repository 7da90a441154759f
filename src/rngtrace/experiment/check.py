"""The main job: run a program, hand its entropy to a second run, and see what still differs."""

from __future__ import annotations

from dataclasses import dataclass

from rngtrace.compare.known import Varies
from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.experiment import pinning
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import HashSeed, Source, Streams, Variant, source_of
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Trace
from rngtrace.words import plural


@dataclass
class Search:
    traces: list[Trace]  # the first is free; the last has every known cause pinned
    comparison: Comparison

    def diagnosis(self) -> Diagnosis:
        diagnosis = diagnose.conclude(self.traces, self.comparison)
        if any(trace.ending and trace.ending.lines == () for trace in self.traces):
            diagnosis.doubts.append(Doubt("no line of the output matched --result"))
        return diagnosis


def find_causes(runner: Runner, rounds: int = 1, hash_seed: HashSeed | None = None) -> Search:
    """Two runs, then up to `rounds` more for as long as new unstable seeds turn up."""
    held: list[Source] = [hash_seed] if hash_seed else []
    fixed = ", with the hash seed fixed" if hash_seed else ""
    first = runner.run(Variant(f"recording{fixed}", held))
    known = diagnose.causes_in_one_run(first)
    search = Search([first], Comparison(known))
    if not first.processes:
        return search
    held = [*held, Streams(pinning.from_outside(first))]
    purpose = "again, with the first run's entropy"
    for _ in range(rounds + 1):
        search.traces.append(runner.run(Variant(purpose + fixed, held, first)))
        comparison = search.comparison = diagnose.compare(first, search.traces[-1], known)
        seeds = {c: source for c in comparison.new if c.varies is Varies.SEED and (source := source_of(c, first))}
        if not seeds:
            break
        # What else differed may have been their echo, and gets another chance to show.
        known = [c for c in comparison.causes if c in seeds or c.may_not_recur or c not in comparison.new]
        held = [*held, *seeds.values()]
        purpose = f"again, with {plural(sum(c.varies is Varies.SEED for c in known), 'unstable seed')} pinned too"
    return search
