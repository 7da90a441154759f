"""Go through the streams of two runs, and yield a divergence for each that differs."""

from __future__ import annotations

from collections.abc import Iterator

from rngtrace.format.events import Origin
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.streams import draws, seeds
from rngtrace.streams.alignment import Alignment, align
from rngtrace.streams.divergence import Divergence, Explained, OtherInheritance, OtherSeed
from rngtrace.streams.known import KnownCause
from rngtrace.streams.runs import RunPair


def _first_felt(stream: Stream) -> int:
    use = stream.first_use
    return use.at if use and use.process is stream.process else stream.at


def _explained(stream: Stream, cause: KnownCause) -> Explained:
    return Explained(process=stream.process, at=_first_felt(stream), key=None, explained_by=cause)


def _inherited(stream: Stream, undone_by_pin: bool = False) -> OtherInheritance:
    key = stream.name or blame.locate(blame.user_frame(stream.first_draw.stack))
    at = _first_felt(stream)
    return OtherInheritance(
        process=stream.process, at=at, key=key, sign=key, undone_by_pin=undone_by_pin, stream=stream
    )


def _set_back_by_pins(alignment: Alignment) -> Iterator[Divergence]:
    """A pin gave the second run the first one's state, but what it found there was another."""
    for first, second in (*alignment.identical, *alignment.same_seed):
        if first.found != second.found and first.inherited and first.set_up_outside:
            yield _inherited(first, undone_by_pin=True)


def _with_other_seeds(runs: RunPair, alignment: Alignment) -> Iterator[Divergence]:
    differing = {stream for pair in alignment.other_seed for stream in pair}
    differing.update(stream for _, stream in alignment.alone)
    # Only a site's first draws are recognised as seeds; the later ones are taken to have the same parent.
    derived = {blame.seeding_chain(first) for first, _ in alignment.other_seed if first.parent in differing}
    for first, second in alignment.other_seed:
        chain = blame.seeding_chain(first)
        if first.parent in differing or (first.source is Origin.SEED and chain in derived):
            continue
        if cause := runs.known.behind_seed(first) or runs.known.race_over(first):
            yield _explained(first, cause)
        elif first.set_up_outside:
            yield _inherited(first)
        else:
            sign = seeds.sign(first, second)
            yield OtherSeed(process=first.process, at=first.at, key=chain, sign=sign, pair=(first, second))


def _in_one_run_only(runs: RunPair, run: int, stream: Stream) -> Divergence | None:
    if race := runs.known.race_over(stream):
        return _explained(stream, race)
    cause = runs.known.behind_seed(stream)
    # These exist whether or not the program asks, so having one is no sign that it took another way.
    if cause and (cause.thrown_away or stream.in_a_pool or stream.inherited or stream.source is Origin.NEVER_SEEDED):
        excused = runs.excuses_shortfall(1 - run, runs.twin(stream.process, 1 - run), stream.process.name)
        return None if excused else _explained(stream, cause)
    if stream.set_up_outside and stream.source is not Origin.UNKNOWN:
        return _inherited(stream)
    # With no draws to compare, a child can't be told from an echo of its parent.
    return draws.extra_stream(runs, run, stream) if runs.have_draws or not stream.parent else None


def _left_to_a_pool(runs: RunPair, stream: Stream) -> KnownCause | None:
    """A pinned worker may have been handed other tasks, so what follows from its stream is unknown."""
    return runs.known.behind_seed(stream) if stream.in_a_pool else None


def stream_divergences(runs: RunPair) -> Iterator[Divergence]:
    alignment = align(*runs.traces, runs.sites, runs.have_draws)
    yield from _set_back_by_pins(alignment)
    yield from _with_other_seeds(runs, alignment)
    yield from filter(None, (_in_one_run_only(runs, run, stream) for run, stream in alignment.alone))
    for pair in alignment.same_seed:
        if divergence := draws.first_difference(runs, pair):
            divergence.explained_by = runs.known.race_over(pair[0]) or _left_to_a_pool(runs, pair[0])
            yield divergence
    for pair in alignment.identical:
        if cause := _left_to_a_pool(runs, pair[0]):
            yield _explained(pair[0], cause)
        elif reordered := draws.reordered_unnoticed(runs, pair):
            yield reordered
