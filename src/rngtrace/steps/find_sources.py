"""Search for the source of what no generator explains, such as a clock or the order of a set."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.results.outcome import outcome_of
from rngtrace.results.text.noise import WORDS, NoiseEvidence, Standing, Trust
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import ResultDiffers
from rngtrace.rules.unstable_seed import UnstableSeed
from rngtrace.running import holds
from rngtrace.running.plan import Trial
from rngtrace.running.runner import Runner
from rngtrace.search.attribution import with_sources
from rngtrace.search.experiments import Setup
from rngtrace.search.sources import SourceSearch
from rngtrace.search.symptoms import Symptom
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.known import Varies


def _lets_no_experiment_repeat(cause: Cause) -> bool:
    return cause.varies is Varies.THREADS or (isinstance(cause, UnstableSeed) and cause.follows_the_worker)


def _left_to_explain(progress: Progress) -> Trial | None:
    """Return a run that differs from the first for a cause that experiments may find."""
    faults = progress.comparison.faults
    if not progress.was_repeated or progress.traces[0].is_asynchronous:
        return None
    if any(map(_lets_no_experiment_repeat, faults)):
        return None
    if progress.settled and all(isinstance(cause, ResultDiffers) for cause in faults):
        return progress.trials[1] if progress.outcome.differs else None
    unsettled = not (progress.settled or progress.comparison.first_explained)
    return progress.trials[-1] if unsettled or any(cause.takes_a_source for cause in faults) else None


def _noise_for_a_search(noise: NoiseEvidence, has_symptoms: bool) -> NoiseEvidence:
    """Return what experiments let pass. They move the clocks, so timings differ that the first two runs had alike.

    Where the clock changes draws or weights, those lead to its line, and what it does to printed numbers adds nothing.
    """
    spots = {
        spot: Standing.NOISE if has_symptoms and was is Standing.STEERED else was for spot, was in noise.spots.items()
    }
    return NoiseEvidence(spots=spots, trust=Trust.ALL if spots and WORDS not in spots else Trust.LOOKS)


def find_sources(runner: Runner, progress: Progress) -> Progress:
    if not (other := _left_to_explain(progress)):
        return progress
    first, comparison = progress.traces[0], progress.comparison
    symptoms = [cause for cause in comparison.faults if cause.takes_a_source]
    noise = _noise_for_a_search(progress.noise, has_symptoms=bool(symptoms))
    seen = Symptom(symptoms, comparison.unexplained, outcome_of(first, other.trace, noise).differences)
    hash_seed = holds.hash_seed() if runner.starts_processes and not first.header.hash_seed else None
    runner.tell(
        "looking for the source; this usually takes 3 to 6 more runs, whose output is not shown. Ctrl-C stops it"
    )
    search = SourceSearch(runner, Setup((first, other.trace), seen, first, hash_seed, noise), other.plan).run()

    def searched(cause: Cause) -> Cause:
        facts = {"first_run_only": search.first_run_only, "was_searched": search.is_finished}
        return cause.revised(**facts) if cause in symptoms else cause

    comparison = with_sources(comparison.with_each(searched), search.found)
    progress = replace(progress, comparison=comparison, search=search, settled=progress.settled or search.settled)
    return progress.with_caveats(*search.remarks)


STEP = Step(find_sources)
