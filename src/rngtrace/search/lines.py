"""Once the clocks or the hash seed are to blame, find the lines at which they matter.

A line's reading of a clock is tested by putting it forward. That shows for the start of an interval as for its end. If
all later times follow, it shows for the end and for any line that lies in between. So a line is blamed if both show.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from rngtrace.format.events import SourceKind
from rngtrace.rules.draw_count import DrawCount
from rngtrace.search import candidates
from rngtrace.search.candidates import CLOCKS, Candidate, reading_counts, users_first
from rngtrace.search.experiments import Setup
from rngtrace.search.halving import Experimenter, Hit
from rngtrace.search.symptoms import Symptom
from rngtrace.streams import seeds
from rngtrace.streams.divergence import OtherCount, OtherOrder

SHIFTS_S = (1, 8)  # the longer one is for loops with long turns


def _has_a_time_check(setup: Setup) -> bool:
    """Return whether the first runs look as if a clock ended a loop or chose a branch."""
    ours, theirs = map(reading_counts, setup.runs)
    sites = (site for site in candidates.sites_of(setup.runs[0], SourceKind.CLOCK) if site.is_users)
    in_the_draws = any(isinstance(each, OtherCount | OtherOrder) for each in setup.seen.divergences)
    return in_the_draws and any(ours[site.key] != theirs[site.key] for site in sites)


def _likeliest(setup: Setup, lines: list[Candidate]) -> list[Candidate]:
    """Return the one of the user's lines that the first runs point to, or none."""
    if _has_a_time_check(setup):
        counts = reading_counts(setup.reference)
        return sorted(lines, key=lambda line: -counts[line.keys[0]])[:1]
    seeded = {seeds.line_that_took_it_in(stream) for cause in setup.seen.causes for stream in cause.streams[:1]}
    in_a_seed = [line for line in lines if line.sites[0].frame.file_line in seeded]
    return in_a_seed[:1] or (lines if len(lines) == 1 else [])  # a stopwatch takes two


def _without(line: Candidate, lines: list[Candidate], is_carried: bool) -> list[Candidate]:
    return [replace(each, is_carried=is_carried) for each in lines if each.keys != line.keys]


def by_the_likeliest_clock(
    experimenter: Experimenter, values: list[Candidate], orders: Callable[[], list[Candidate]]
) -> Hit | None:
    """Return a hit on the clocks if their likeliest line matters, and nothing but the clocks does.

    This saves runs: if no other line matters either, the second run here answers all that is asked later. With another
    cause the clocks get a real test, since putting one forward can also set off a time limit that is never reached.
    """
    setup, others = experimenter.setup, [each for each in values if each != CLOCKS]
    if CLOCKS not in values:
        return None
    lines = users_first(candidates.clock_candidates(setup.reference, reading_counts(setup.reference), SHIFTS_S[0]))[0]
    likeliest = _likeliest(setup, lines)
    if not (likeliest and (symptom := experimenter.free(others, likeliest, setup.seen.far_enough))):
        return None
    all_else = [*others, *orders()]
    experimenter.free([], [*all_else, *_without(likeliest[0], lines, _has_a_time_check(setup))], None)
    return None if experimenter.free([], all_else, None) else Hit(CLOCKS, others, symptom)


def _acts_through(setup: Setup, hit: Hit, check: Hit) -> bool:
    """Return whether a reading only sets the deadline of a time check that has been found."""
    counts = reading_counts(setup.reference)
    moved = hit.symptom.is_whole and any(hit.symptom.readings[key] != counts[key] for key in check.candidate.keys)
    counted = [
        {cause.place.file_line for cause in each.symptom.causes if isinstance(cause, DrawCount)}
        for each in (hit, check)
    ]
    return moved or hit.symptom.crashed or bool(counted[0] & counted[1])


def _shown_both_ways(
    experimenter: Experimenter, hit: Hit, harmless: list[Candidate], lines: list[Candidate]
) -> Symptom | None:
    """Return the line's symptom if it also shows in the other way. It does, if no other line matters."""
    line = hit.candidate
    if any(experimenter.is_known_to_be_harmless([*harmless, *_without(line, lines, way)]) for way in (False, True)):
        return hit.symptom
    return experimenter.free(harmless, [replace(line, is_carried=not line.is_carried)], hit.symptom.far_enough)


def clock_lines(experimenter: Experimenter, clocks: Hit, seconds: float) -> Iterator[Hit | Symptom]:
    """Yield the lines whose reading of a clock matters."""
    setup, far_enough, found = experimenter.setup, clocks.symptom.far_enough, list[Hit]()
    lines = candidates.clock_candidates(setup.reference, clocks.symptom.readings, seconds)
    users, libraries = users_first(lines)
    first = _likeliest(setup, users)
    tiers = [first, [each for each in users if each not in first], libraries]
    while isinstance(hit := experimenter.first_among(clocks.harmless, tiers, far_enough), Hit):
        tiers = [[each for each in tier if each != hit.candidate] for tier in tiers]
        if any(_acts_through(setup, hit, earlier) for earlier in found):
            continue
        if symptom := _shown_both_ways(experimenter, hit, clocks.harmless, lines):
            yield Hit(replace(hit.candidate, is_carried=False), hit.harmless, symptom)
            # The start of a time check's interval is sure to be among the rest, and passes if later times follow.
            rest = [each for tier in tiers for each in tier if each.is_users]
            tiers, far_enough, found = [_without(hit.candidate, rest, _has_a_time_check(setup))], None, [*found, hit]
    if hit:
        yield hit


def hash_lines(experimenter: Experimenter, hash_seed: Hit) -> Iterator[Hit | Symptom]:
    """Yield the lines whose call of `hash` matters."""
    lines = candidates.site_candidates(experimenter.setup.reference, SourceKind.HASH)
    far_enough = hash_seed.symptom.far_enough
    while isinstance(hit := experimenter.first_among(hash_seed.harmless, [lines], far_enough), Hit):
        yield hit
        lines, far_enough = [each for each in lines if each != hit.candidate and each.is_users], None
    if hit:
        yield hit
