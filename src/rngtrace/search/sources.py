"""Find the line at which a variation comes in, by running the program.

A reference run holds every source still. Each experiment frees the first so many candidates of a list, and either
repeats the reference or differs from it. Halving finds one that matters. That one is held from then on, and all the
others are freed for one whole run: if it repeats, there is no other cause.

The list is tried in tiers. Values come first, so that clocks, pids and entropy are real again in all later runs unless
they are to blame. Then come the user's orders, and then the libraries'. All clocks are one candidate, and so is the
hash seed; their lines are only looked at once that candidate is to blame. If the program differs with everything held,
no candidate can be tested, and the values after each line are compared instead. Kernels that race are
found in another way, which `kernels.py` explains.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from rngtrace.format.events import Origin, SourceKind
from rngtrace.format.pins import Switch
from rngtrace.model import blame
from rngtrace.model.numerics import UnsteadyOp
from rngtrace.model.sources import Source, source_at, source_of_value
from rngtrace.running import pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Condition, Plan, Trial
from rngtrace.running.runner import Runner
from rngtrace.search import candidates, kernels, lines
from rngtrace.search.candidates import CLOCKS, HASH_SEED, Candidate
from rngtrace.search.experiments import Setup
from rngtrace.search.first_value import Watched, watch_values
from rngtrace.search.halving import Experimenter, Hit, ProgramBroke
from rngtrace.search.switches import PURPOSES, one_thread_for, source_behind
from rngtrace.search.symptoms import Symptom
from rngtrace.streams.divergence import OtherCount
from rngtrace.streams.known import Varies
from rngtrace.streams.pools import race_for_tasks
from rngtrace.usercode.syntax import names_on
from rngtrace.words import listing

_SHUFFLES = (1, 2)


class FoundSource(NamedTuple):
    source: Source
    symptom: Symptom  # what freeing it did
    candidate: Candidate | None = None  # None if it can't be set free by itself


class SearchResult(NamedTuple):
    setup: Setup  # as the search left it
    found: Sequence[FoundSource]
    settled: bool  # a whole run repeated the reference with only what was found held
    harmless: Sequence[Candidate]  # what was free in that run
    first_run_only: bool
    is_finished: bool
    remarks: Sequence[str]


def _found(hit: Hit, source: Source | None = None) -> FoundSource:
    return FoundSource(source or hit.candidate.source, hit.symptom, hit.candidate)


def _race_in(symptom: Symptom) -> Source | None:
    """Return the race between threads that the trace shows. The values after each line would only show its effects."""
    for cause in symptom.causes:
        if cause.varies is Varies.THREADS:
            return cause.sources[0]
    first = next(iter(symptom.divergences), None)
    slots = first.stream.drawn_slots if isinstance(first, OtherCount) else []
    threaded = next((slot for slot in slots if slot.thread), None)
    return Source(SourceKind.THREADS, blame.acting(threaded.stack)) if threaded else None


class SourceSearch:
    def __init__(self, runner: Runner, setup: Setup, last_plan: Plan) -> None:
        """`last_plan` made the second of the setup's runs."""
        self._runner, self._experimenter, self._last_plan = runner, Experimenter(runner, setup), last_plan
        self._found: list[FoundSource] = []
        self._blamed: set[Candidate] = set()
        self._unsteady: list[UnsteadyOp] | None = None  # once a run has looked for them
        self._settled = self._first_run_only = self._is_finished = False

    @property
    def _setup(self) -> Setup:
        return self._experimenter.setup

    def _values(self) -> list[Candidate]:
        """Return the candidates that are values: pids, entropy, the hash seed and the clocks."""
        reference = self._setup.reference
        idle = (s for s in pinning.from_outside(self._setup.runs[0]) if s.source is Origin.ENTROPY and not s.first_use)
        listed = [
            *(each for each in candidates.site_candidates(reference, SourceKind.PID) if each.sites[0].slot.count),
            *candidates.site_candidates(reference, SourceKind.ENTROPY),
            *candidates.stream_candidates(idle),
        ]
        if self._setup.hash_seed:
            listed.append(HASH_SEED)
        if candidates.sites_of(reference, SourceKind.CLOCK):
            listed.append(CLOCKS)
        return [each for each in listed if each not in self._blamed]

    def _orders(self) -> list[list[Candidate]]:
        """Return the user's orders and the libraries'. Which can vary at all is known only after an experiment."""
        listed = candidates.order_candidates(self._setup.reference, self._experimenter.samples or {})
        return candidates.users_first([each for each in listed if each not in self._blamed])

    def _not_blamed(self) -> list[Candidate]:
        return [each for tier in (self._values(), *self._orders()) for each in tier]

    def _watch(self, far_enough: Condition | None, *free: Candidate, fills_memory: bool = False) -> Watched:
        watched = watch_values(self._runner, self._setup, far_enough, free, fills_memory)
        if watched.breakage:
            self._experimenter.breakages.append(watched.breakage)
        return watched

    def _first_of_all(self, far_enough: Condition | None) -> Hit | Symptom | None:
        values = self._values()
        if (
            not values
            and self._experimenter.samples is None
            and (anyway := self._experimenter.differs_anyway([], far_enough))
        ):
            return anyway
        return (
            lines.by_the_likeliest_clock(self._experimenter, values, lambda: list(chain(*self._orders())))
            or self._experimenter.first_among([], [values], far_enough)
            or self._experimenter.first_among(values, self._orders(), far_enough)
        )

    def _blame_a_kind(self, hit: Hit) -> Symptom | None:
        """Blame the clocks or the hash seed, and then their lines in its place. Return what differs anyway."""
        before = len(self._found)
        self._found.append(_found(hit))  # which stands if the search is cut short
        is_clocks = hit.candidate == CLOCKS
        by_shift = [lines.clock_lines(self._experimenter, hit, seconds) for seconds in lines.SHIFTS_S]
        for attempt in by_shift if is_clocks else [lines.hash_lines(self._experimenter, hit)]:
            for number, line in enumerate(attempt):
                if isinstance(line, Symptom):
                    return line
                self._found[before + number :] = [_found(line)]
            if self._found[before].candidate != hit.candidate:
                return None
        if not is_clocks:  # a set can be emptied or copied with no iteration to see
            value = self._watch(hit.symptom.far_enough, HASH_SEED).value
            # Native code calls `hash` unseen, if it is handed that as a function.
            text = self._setup.reference.source_of(value.location.file) if value else ""
            kind = SourceKind.HASH if value and "hash" in names_on(text, value.location.line) else SourceKind.SET_ORDER
            self._found[before] = _found(hit, source_of_value(kind, value))
        return None

    def _blame(self, hit: Hit) -> Symptom | None:
        """Blame a candidate at its line, and hold it from now on. Return what differs anyway."""
        if isinstance(doubted := self._experimenter.confirmed(hit), Symptom):
            return doubted
        self._blamed.add(hit.candidate)
        if hit.candidate.is_whole_kind:
            return self._blame_a_kind(hit)
        parts = hit.candidate.parts()
        part = self._experimenter.halve(hit.harmless, parts, hit.symptom) if len(parts) > 1 else None
        if isinstance(part, Symptom):
            return part
        self._found.append(_found(hit, part and source_at(part.candidate.sites[0], hit.candidate.sites)))
        return None

    def _repeats_with(self, switch: Switch, far_enough: Condition | None) -> bool:
        """Try a switch, and keep it if the program then repeats. It changes results, so it needs a new reference."""
        purpose = PURPOSES[switch]
        loss, before = "that switch could not be tested", self._setup.switches
        self._experimenter.change_setup(replace(self._setup, switches=[*before, switch]))
        tries = (self._experimenter.run(purpose, [], far_enough) for _ in range(2))
        if self._experimenter.record_reference(purpose, loss):
            if not any(self._experimenter.broke(trial, purpose, loss) or symptom for symptom, trial in tries):
                return True
        self._experimenter.change_setup(replace(self._setup, switches=before))
        return False

    def _run_ops_twice(self, purpose: str, switches: Sequence[Switch], far_enough: Condition | None) -> Trial | None:
        setup = replace(self._setup, switches=[*self._setup.switches, *switches])
        trial = self._runner.run(kernels.plan_for(setup, purpose, far_enough))
        self._experimenter.samples = self._experimenter.samples or candidates.samples_of(trial.trace)
        return None if self._experimenter.broke(trial, purpose, "its kernels could not be tested") else trial

    def _unsteady_ops(self, symptom: Symptom) -> list[UnsteadyOp]:
        if self._unsteady is None and kernels.may_race(self._setup.runs[0]):
            trial = self._run_ops_twice("with each op run twice", (), symptom.far_enough)
            self._unsteady = kernels.unsteady_in(trial.trace) if trial else []
        return self._unsteady or []

    def _blame_kernels(self, symptom: Symptom) -> bool:
        """Blame each line that has an unsteady op, and try the switches on them. Return whether they are now held."""
        ops, before, self._unsteady = self._unsteady_ops(symptom), len(self._found), []

        def blame(sources: Iterable[Source]) -> None:
            self._found[before:] = [FoundSource(source, symptom) for source in sources]

        blame(kernels.sources_for(ops, None))  # which stands if the search is cut short
        purpose, strict = "with deterministic kernels, and each op run twice", [Switch.STRICT_KERNELS]
        if not (self._runner.starts_processes and (trial := self._run_ops_twice(purpose, strict, None))):
            return False
        left = kernels.unsteady_in(trial.trace)
        blame(sources := kernels.sources_for(ops, left))
        if switch := kernels.switch_for(sources, left):
            blame(source._replace(switch=switch) for source in sources)
            self._experimenter.change_setup(replace(self._setup, switches=[*self._setup.switches, switch]))
            return self._experimenter.record_reference("with deterministic kernels", "that switch could not be tested")
        if Switch.THREADS in self._setup.switches_to_try() and all(op.facts.device == "cpu" for op in ops):
            if self._repeats_with(Switch.THREADS, symptom.far_enough):
                how = one_thread_for(self._setup.reference)
                blame(source._replace(switch=Switch.THREADS, one_thread=how) for source in sources)
                return True
        return False

    def _begin(self) -> Symptom | None:
        """Make the reference run, and return what is to be explained. A racing kernel would spoil it, so those go first."""
        seen = self._setup.seen
        if not (kernels.could_explain(self._setup) and kernels.any_races(self._unsteady_ops(seen))):
            if not self._experimenter.record_reference():
                raise ProgramBroke
            return seen
        if not self._blame_kernels(seen):
            return None
        symptom = self._experimenter.run("with deterministic kernels, and all else free", self._not_blamed(), None)[0]
        self._settled = symptom is None
        return symptom and seen

    def _explain(self, symptom: Symptom) -> bool:
        """Explain a difference that no candidate is behind. Return whether it is now held, so that the search can go on."""
        self._experimenter.suspects = []
        if race := _race_in(symptom) or race_for_tasks(self._setup.reference):
            self._found.append(FoundSource(race, symptom))
            return False
        if self._unsteady_ops(symptom):
            return self._blame_kernels(symptom)
        watched = self._watch(symptom.far_enough)
        if not (watched.symptom or watched.breakage):
            watched = self._watch(symptom.far_enough, fills_memory=True)
        value, pid, before = watched.value, watched.pid, len(self._found)
        kind = SourceKind.THREADS if value and value.thread else SourceKind.UNKNOWN
        source = source_at(pid) if pid else source_of_value(kind, value)
        if value or pid:
            self._found.append(FoundSource(source, symptom))
        if seeds := self._setup.unpinned_seeds(symptom):
            self._experimenter.change_setup(replace(self._setup, seeds=[*self._setup.seeds, *seeds]))
            return self._experimenter.record_reference()
        # What struck only now and then would be put down to any switch.
        for switch in (
            self._setup.switches_to_try() if watched.symptom and not pid and self._runner.starts_processes else ()
        ):
            if self._repeats_with(switch, symptom.far_enough):
                source = source_behind(switch, source, self._setup.reference, self._setup.runs[0])
                self._found[before:] = [FoundSource(source, symptom)]
                return True
        return False

    def _look_harder(self) -> Symptom | None:
        """Return a difference that takes other orders to show. Nothing that was freed so far has made any."""
        again = self._runner.run(
            Plan(
                "once more as it is",
                Hold(self._last_plan.hold.streams),
                self._last_plan.recording,
                self._setup.when_to_stop(),
            )
        )
        self._first_run_only = self._setup.symptom(self._setup.runs[1], again.trace) is None
        if self._first_run_only:
            return None
        for shuffle in _SHUFFLES if any(self._orders()) else ():
            self._experimenter.change_setup(replace(self._setup, shuffle=shuffle))
            if symptom := self._experimenter.free([], self._not_blamed(), None):
                return symptom
        watched = self._watch(None, fills_memory=True)
        if watched.symptom and watched.value:
            self._found.append(FoundSource(source_of_value(SourceKind.UNKNOWN, watched.value), watched.symptom))
        return None

    def _find_next(self, last: Symptom) -> Symptom | None:
        """Find one source. Return what is still to be explained."""
        self._experimenter.forget_symptoms()
        hit = self._first_of_all(last.far_enough)
        if not hit and last is not self._setup.seen:
            hit = self._first_of_all(None) or last  # which did not recur, though the same candidates were free
        if anyway := self._blame(hit) if isinstance(hit, Hit) else hit:
            return self._setup.seen if self._explain(anyway) else None
        self._experimenter.suspects = []
        symptom = self._experimenter.free([], rest, None) if (rest := self._not_blamed()) else None
        if symptom is None and not self._found:
            return self._look_harder()
        self._settled = symptom is None
        return symptom

    def _remarks(self) -> Iterator[str]:
        suspects = listing((each.name for each in self._experimenter.suspects), 5)
        known = f"; a cause is among {suspects}" if suspects else ", so other causes may hide"
        if self._runner.interruption:
            yield f"the search was not finished{known}"
        elif self._runner.ran_out:
            yield f"--max-runs ended the search{known}"
        yield from dict.fromkeys(self._experimenter.breakages)
        if self._first_run_only:
            yield "only the first run differed: it may have left a file that later runs find, or that was chance"
        if self._is_finished and self._found and not self._settled:
            yield "one cause can't be held still, so others may hide behind it"
        if any(each.source.kind is SourceKind.ENTROPY and each.candidate for each in self._found):
            yield "to hold OS entropy still, the experiments were handed made-up bytes in its place"

    def run(self) -> SearchResult:
        """Search until all is explained or no further run may start, and return what is known by then."""
        with self._runner.until_stopped(), suppress(ProgramBroke):
            symptom = self._begin()
            while symptom:
                symptom = self._find_next(symptom)
            self._is_finished = True
        self._found = [each._replace(source=kernels.with_its_cost(each.source, self._setup)) for each in self._found]
        harmless, remarks = self._not_blamed() if self._settled else [], list(self._remarks())
        return SearchResult(
            self._setup, self._found, self._settled, harmless, self._first_run_only, self._is_finished, remarks
        )
