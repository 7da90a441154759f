"""Find the line at which a variation comes in, by running the program.

A reference run holds every source still. Each experiment frees the first so many leads of a list, and either repeats
the reference or differs from it. Halving finds a lead such that freeing all before it changes nothing, and freeing it
too does. So nothing is blamed on a hunch, and two leads that matter only together are still found. That lead is held
from then on, and all the others are freed for one whole run: if it repeats, there is no other cause.

The list is tried in tiers. Values come first, so that clocks, pids and entropy are real again in all later runs unless
they are to blame. Then come the user's orders, and then the libraries'. All clocks are one lead, and so is the hash
seed; their sites are only looked at once that lead is guilty. If the program differs with everything held, no lead can
be tested, and the values after each line are compared instead.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rngtrace.format.events import Origin, SourceKind
from rngtrace.format.pins import KERNELS_SWITCH
from rngtrace.model import blame
from rngtrace.model.sources import Inlet, inlet_at, inlet_of
from rngtrace.rules._sources import ON_ONE_THREAD
from rngtrace.rules.draw_count import DrawCount
from rngtrace.running import pinning
from rngtrace.running.holds import Variant
from rngtrace.search import candidates as lead_lists
from rngtrace.search.candidates import CLOCKS, HASH_SEED, Lead
from rngtrace.search.experiments import Bench
from rngtrace.search.first_value import look_at_values
from rngtrace.search.symptoms import Horizon, Symptom
from rngtrace.streams.divergence import OtherCount
from rngtrace.streams.known import Varies
from rngtrace.words import listing, plural

_SHIFTS_S = (1, 8)  # the longer one is for loops with long turns
_SHUFFLES = (1, 2)
_HELD = "with its sources held still"


class Conviction(NamedTuple):
    inlet: Inlet
    symptom: Symptom  # what freeing it did
    lead: Lead | None = None  # None if it can't be set free by itself


class _Hit(NamedTuple):
    lead: Lead
    innocent: list[Lead]  # what was free beside it
    symptom: Symptom


class _Unsteady(Exception):
    """The program differs although nothing, or nothing that had mattered before, was free."""

    def __init__(self, symptom: Symptom) -> None:
        self.symptom = symptom


class _Broken(Exception):
    """The program fails because its sources are held, so no experiment can tell anything."""


def _middle(leads: Sequence[Lead]) -> int:
    """How many of two or more hold half the suspicion."""
    sums = list(accumulate(lead.weight for lead in leads))
    return min(range(1, len(leads)), key=lambda count: abs(2 * sums[count - 1] - sums[-1]))


def _race_in(symptom: Symptom) -> Inlet | None:
    """Threads that draw show in the trace, where the values after each line would only show their effects."""
    for cause in symptom.causes:
        if cause.varies is Varies.THREADS:
            return cause.inlets[0]
    first = next(iter(symptom.divergences), None)
    slots = first.stream.drawn_slots if isinstance(first, OtherCount) else []
    threaded = next((slot for slot in slots if slot.thread), None)
    return Inlet(SourceKind.THREADS, blame.acting(threaded.stack)) if threaded else None


class SourceSearch:
    def __init__(self, bench: Bench, last_variant: Variant) -> None:
        """`last_variant` made the second of the bench's runs."""
        self.bench, self._last_variant = bench, last_variant
        self.convictions: list[Conviction] = []
        self.suspects: list[Lead] = []  # while halving, those that are left
        self.settled = False  # a whole run repeated the reference with only the convicted held
        self.first_run_only = False
        self.is_finished = False
        self._guilty: set[Lead] = set()
        self._harmless: list[frozenset[Lead]] = []  # each was free for a whole run that repeated

    def _value_leads(self) -> list[Lead]:
        reference = self.bench.reference
        idle = (s for s in pinning.from_outside(self.bench.runs[0]) if s.source is Origin.ENTROPY and not s.first_use)
        leads = [
            *(lead for lead in lead_lists.site_leads(reference, SourceKind.PID) if lead.sites[0].slot.count),
            *lead_lists.site_leads(reference, SourceKind.ENTROPY),
            *lead_lists.stream_leads(idle),
        ]
        if self.bench.hash_seed_varies:
            leads.append(HASH_SEED)
        if lead_lists.sites_of(reference, SourceKind.CLOCK):
            leads.append(CLOCKS)
        return leads

    def _tiers(self) -> Iterator[list[Lead]]:
        """Lazily: which orders can vary at all is known only after the first experiment."""
        yield [lead for lead in self._value_leads() if lead not in self._guilty]
        if self.bench.samples is None:
            self._require_steady([], self.bench.seen.horizon)
        orders = lead_lists.order_leads(self.bench.reference, self.bench.samples or {})
        for is_users in (True, False):
            yield [lead for lead in orders if lead.is_users == is_users and lead not in self._guilty]

    @property
    def innocent(self) -> list[Lead]:
        return [lead for tier in self._tiers() for lead in tier]

    def _test(self, freed: list[Lead], more: Sequence[Lead], horizon: Horizon | None) -> Symptom | None:
        leads = frozenset((*freed, *more))
        if any(leads <= harmless for harmless in self._harmless):
            return None
        names = listing(lead.name for lead in more) if len(more) <= 2 else plural(len(more), "source")
        symptom = self.bench.test(f"freeing {names}", leads, horizon)
        if symptom is None and not self.bench.stopped_early:
            self._harmless.append(leads)
        return symptom

    def _require_steady(self, freed: list[Lead], horizon: Horizon | None) -> None:
        symptom = self.bench.test("again, to see that it repeats", freed, horizon)
        if self.bench.broke(_HELD, "the search could not go on"):
            raise _Broken
        if symptom:
            raise _Unsteady(symptom)

    def _halve(self, freed: list[Lead], leads: list[Lead], symptom: Symptom) -> _Hit:
        """Freeing `leads` beside `freed` gave `symptom`."""
        self.suspects = leads
        while len(self.suspects) > 1:
            middle = _middle(self.suspects)
            first, rest = self.suspects[:middle], self.suspects[middle:]
            if shown := self._test(freed, first, symptom.horizon):
                self.suspects, symptom = first, shown
            else:
                self.suspects, freed = rest, [*freed, *first]
        if not freed or symptom.failed:  # a failure may come from what is held, and not from what is free
            self._require_steady(freed, symptom.horizon)
        return _Hit(self.suspects[0], freed, symptom)

    def _first_among(self, freed: list[Lead], tiers: Iterable[list[Lead]], horizon: Horizon | None) -> _Hit | None:
        for tier in filter(None, tiers):
            if symptom := self._test(freed, tier, horizon):
                return self._halve(freed, tier, symptom)
            freed = [*freed, *tier]
        return None

    def _confirm(self, hit: _Hit) -> None:
        """With threads or workers, a run can differ or repeat by chance. Both sides of the answer must recur."""
        if self.bench.reference.has_workers:
            self._require_steady(hit.innocent, hit.symptom.horizon)
            if not self.bench.test(f"freeing {hit.lead.name} again", [*hit.innocent, hit.lead], hit.symptom.horizon):
                raise _Unsteady(hit.symptom)

    def _clock_sites(self, gate: _Hit, seconds: float) -> Iterator[Conviction]:
        """Putting forward the start of an interval shows too. Unlike its end, it is harmless if all later times follow."""
        leads = lead_lists.clock_leads(self.bench.reference, gate.symptom.readings, seconds)
        tiers = [[lead for lead in leads if lead.is_users == is_users] for is_users in (True, False)]
        horizon = gate.symptom.horizon
        found: list[_Hit] = []
        while hit := self._first_among(gate.innocent, tiers, horizon):
            tiers = [[lead for lead in tier if lead != hit.lead] for tier in tiers]
            if any(self._acts_through(hit, earlier) for earlier in found):
                continue
            purpose, alone = f"freeing {hit.lead.name}, with later times following", [*gate.innocent, hit.lead]
            if symptom := self.bench.test(purpose, alone, hit.symptom.horizon, carry=True):
                yield Conviction(hit.lead.inlet, symptom, hit.lead)
                tiers, horizon, found = tiers[:1], None, [*found, hit]

    def _acts_through(self, hit: _Hit, check: _Hit) -> bool:
        """Whether a reading only sets the deadline of a time check that has been found."""
        counts = lead_lists.reading_counts(self.bench.reference)
        moved = hit.symptom.is_whole and any(hit.symptom.readings[key] != counts[key] for key in check.lead.keys)
        counted = [
            {cause.place.file_line for cause in each.symptom.causes if isinstance(cause, DrawCount)}
            for each in (hit, check)
        ]
        return moved or hit.symptom.crashed or bool(counted[0] & counted[1])

    def _hash_sites(self, gate: _Hit) -> Iterator[Conviction]:
        leads, horizon = lead_lists.site_leads(self.bench.reference, SourceKind.HASH), gate.symptom.horizon
        while hit := self._first_among(gate.innocent, [leads], horizon):
            yield Conviction(hit.lead.inlet, hit.symptom, hit.lead)
            leads, horizon = [lead for lead in leads if lead != hit.lead and lead.is_users], None

    def _convict(self, hit: _Hit) -> None:
        self._confirm(hit)
        self._guilty.add(hit.lead)
        if not hit.lead.is_whole_kind:
            inlet, parts = hit.lead.inlet, hit.lead.parts()
            if len(parts) > 1:
                inlet = inlet_at(self._halve(hit.innocent, parts, hit.symptom).lead.sites[0], hit.lead.sites)
            self.convictions.append(Conviction(inlet, hit.symptom, hit.lead))
            return
        # The kind is known, and stands if the search is cut short.
        before = len(self.convictions)
        self.convictions.append(Conviction(hit.lead.inlet, hit.symptom, hit.lead))
        tries = [self._clock_sites(hit, each) for each in _SHIFTS_S] if hit.lead == CLOCKS else [self._hash_sites(hit)]
        for sites in tries:
            for number, conviction in enumerate(sites):
                self.convictions[before + number :] = [conviction]
            if self.convictions[before].lead != hit.lead:
                return
        if hit.lead == HASH_SEED:  # a set can be emptied or copied with no iteration to see
            seen = look_at_values(self.bench, hit.symptom.horizon, [HASH_SEED])
            self.convictions[before] = Conviction(
                inlet_of(SourceKind.SET_ORDER, seen and seen.value), hit.symptom, hit.lead
            )

    def _new_reference(self, doing: str = _HELD, loss: str = "no cause could be tested") -> bool:
        """Return whether the program ran as it does by itself."""
        self._harmless.clear()
        self.bench.record_reference()
        return not self.bench.broke(doing, loss)

    def _steadying_switch(self, horizon: Horizon | None) -> str | None:
        """A switch changes results by itself, so each is tried on runs of its own."""
        bench = self.bench
        for switch in bench.switches_to_try():
            bench.switches.append(switch)
            purpose = "with deterministic kernels" if switch == KERNELS_SWITCH else "on one thread"
            breakage = purpose, "that switch could not be tested"
            if self._new_reference(*breakage):
                if not any(bench.test(purpose, [], horizon) or bench.failure for _ in range(2)):
                    return switch
                bench.broke(*breakage)
            bench.switches.pop()
        return None

    def _explain(self, symptom: Symptom) -> bool:
        """For a difference that no lead is behind. Returns whether it is now held still, so that the search can go on."""
        self.suspects = []
        if race := _race_in(symptom):
            self.convictions.append(Conviction(race, symptom))
            return False
        bench, horizon = self.bench, symptom.horizon
        seen = look_at_values(bench, horizon)
        if not (seen or bench.failure):
            seen = look_at_values(bench, horizon, soil_memory=True)
        value, pid = (seen.value, seen.pid) if seen else (None, None)
        kind = SourceKind.THREADS if value and value.thread else SourceKind.UNKNOWN
        inlet = inlet_at(pid) if pid else inlet_of(kind, value)
        if value or pid:
            self.convictions.append(Conviction(inlet, symptom))
        unstable = {cause.identity() for cause in symptom.causes if cause.varies is Varies.SEED}
        seeds = [s for cause in bench.seen.causes if cause.identity() in unstable for s in cause.streams]
        if not set(seeds) <= set(bench.seeds):
            bench.seeds += seeds
            return self._new_reference()
        # What struck only now and then would be put down to any switch.
        if switch := self._steadying_switch(horizon) if seen and not pid else None:
            kind, call = (SourceKind.KERNELS, "") if switch == KERNELS_SWITCH else (SourceKind.THREADS, ON_ONE_THREAD)
            held = Conviction(inlet._replace(kind=kind, call=call), symptom)
            self.convictions[len(self.convictions) - bool(value) :] = [held]
        return switch is not None

    def _coax(self) -> Symptom | None:
        """Nothing that was freed made any difference. Is it still there, and does it take another order to show?"""
        bench = self.bench
        again = bench.run_variant(self._last_variant._replace(purpose="once more as it is", lookout=bench.quietly))
        self.first_run_only = bench.compare(bench.runs[1], again) is None
        if self.first_run_only:
            return None
        for bench.shuffle in _SHUFFLES if any(lead.kind in lead_lists.ORDERS for lead in self.innocent) else ():
            self._harmless.clear()
            if symptom := self._test([], self.innocent, None):
                return symptom
        if (seen := look_at_values(bench, None, soil_memory=True)) and seen.value:
            self.convictions.append(Conviction(inlet_of(SourceKind.UNKNOWN, seen.value), seen.symptom))
        return None

    def _find_next(self, last: Symptom) -> Symptom | None:
        """Returns what is still to be explained."""
        hit = self._first_among([], self._tiers(), last.horizon)
        if not hit and last is not self.bench.seen and not (hit := self._first_among([], self._tiers(), None)):
            raise _Unsteady(last)  # it did not recur, though the same leads were free
        if hit:
            self._convict(hit)
        self.suspects = []
        symptom = self._test([], innocent, None) if (innocent := self.innocent) else None
        if symptom is None and not self.convictions:
            return self._coax()
        self.settled = symptom is None
        return symptom

    def run(self) -> None:
        if not self._new_reference():
            return
        symptom: Symptom | None = self.bench.seen
        while symptom:
            try:
                symptom = self._find_next(symptom)
            except _Broken:
                return
            except _Unsteady as unsteady:
                symptom = self.bench.seen if self._explain(unsteady.symptom) else None
        self.is_finished = True

    def remarks(self) -> Iterator[str]:
        yield from dict.fromkeys(self.bench.breakages)
        if self.first_run_only:
            yield "only the first run differed: it may have left a file that later runs find, or that was chance"
        if self.is_finished and self.convictions and not self.settled:
            yield "one cause can't be held still, so others may hide behind it"
        if any(conviction.inlet.kind is SourceKind.ENTROPY and conviction.lead for conviction in self.convictions):
            yield "to hold OS entropy still, the experiments were handed made-up bytes in its place"
