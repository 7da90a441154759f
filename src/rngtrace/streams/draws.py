"""Find where two streams with the same seed first part, and whether by count, by order or by input."""

from __future__ import annotations

from array import array
from collections import Counter
from typing import NamedTuple

from rngtrace.format.events import Population
from rngtrace.model.trace import Process, Slot, Stream
from rngtrace.streams.alignment import Pair, first_other_site, first_unequal
from rngtrace.streams.divergence import (
    ExtraStream,
    LibraryShift,
    OtherBranch,
    OtherCount,
    OtherDraws,
    OtherInput,
    OtherOrder,
    WentOn,
)
from rngtrace.streams.excuses import Excuse
from rngtrace.streams.runs import RunPair


def _are_other_records(populations: tuple[Population | None, Population | None]) -> bool:
    first, second = populations
    return bool(
        first and second and first.holds_records and first.size == second.size and first.unordered != second.unordered
    )


OTHER_RECORDS = Excuse(
    "other-records",
    _are_other_records,
    "records hold counters and the like, so a pick among as many that looks different may well be the same",
)


class _Parting(NamedTuple):
    """The first draw at which a pair differs."""

    pair: Pair
    position: int  # among the stream's draws
    process: Process  # in the run that dates it
    at: int


def _is_shared(pair: Pair) -> bool:
    return any(len({slot.thread for slot in stream.drawn_slots}) > 1 for stream in pair)


def _other_count(
    runs: RunPair,
    slot: Slot,
    streams: tuple[Stream, ...],
    process: Process,
    at: int,
    how: WentOn | ExtraStream | OtherBranch,
) -> OtherCount:
    site = runs.sites.of_draw(slot)
    first, second = (total[site] for total in runs.totals)
    if first == second and len(streams) == 2:  # the streams shared the draws out differently
        first, second = (runs.counts([stream])[site] for stream in streams)
    return OtherCount(
        process=process,
        at=at,
        key=site,
        stream=streams[0],
        slot=slot,
        how=how,
        counts=(first, second),
    )


def _other_order(runs: RunPair, parting: _Parting, slots: tuple[Slot, Slot]) -> OtherOrder:
    stream, slot, racing = parting.pair[0], slots[0], _is_shared(parting.pair)
    return OtherOrder(
        process=parting.process,
        at=parting.at,
        key=runs.sites.of_draw(slot),
        sign=("threads", stream.name or stream.stack) if racing else None,
        stream=stream,
        slot=slot,
        position=parting.position,
        slots=slots,
        racers=[slot.thread for each in parting.pair for slot in each.drawn_slots] if racing else [],
    )


def _other_input(runs: RunPair, parting: _Parting, slots: tuple[Slot, Slot]) -> OtherInput:
    slot, site = slots[0], runs.sites.of_draw(slots[0])
    reordered = slot.population is not None and slot.population.reorders(slots[1].population)
    return OtherInput(
        process=parting.process,
        at=parting.at,
        key=site,
        sign=site if reordered else None,
        stream=parting.pair[0],
        slot=slot,
        position=parting.position,
        reordered=reordered,
    )


def extra_stream(runs: RunPair, run: int, stream: Stream) -> OtherCount | None:
    """For a stream that only `run` has."""
    if not stream.series:
        return None
    slot, process = stream.series.slot(0), stream.process
    if runs.excuses_shortfall(1 - run, runs.twin(process, 1 - run), process.name, slot.thread):
        return None
    return _other_count(runs, slot, (stream,), process, slot.at, ExtraStream(run))


def _first_other_input(runs: RunPair, pair: Pair) -> int | None:
    first, second = pair[0].series, pair[1].series
    if not first or not second or (position := first_unequal(first.digests, second.digests)) is None:
        return None
    offered = [{runs.sites.of_draw(slot): slot.population for slot in reversed(s.drawn_slots)} for s in pair]
    excused = {site for site in offered[0] if OTHER_RECORDS.applies((offered[0][site], offered[1].get(site)))}
    if not excused:
        return position
    digests = []
    for stream, series in zip(pair, (first, second), strict=True):
        skipped = {slot.id for slot in stream.drawn_slots if runs.sites.of_draw(slot) in excused}
        digests.append(array("H", (d * (n not in skipped) for n, d in zip(series.order, series.digests, strict=True))))
    unexcused = first_unequal(*digests)
    if unexcused != position:
        runs.let_pass(OTHER_RECORDS, pair[0].process.name)
    return unexcused


def _one_went_on(runs: RunPair, parting: _Parting, run: int, slot: Slot) -> OtherDraws | None:
    short = parting.pair[1 - run].process
    if runs.excuses_shortfall(1 - run, short, short.name, slot.thread, slot):
        return None
    site = runs.sites.of_draw(slot)
    # With as many draws in all, a race only decided which of the generator's streams this one fell to.
    if _is_shared(parting.pair) and runs.totals[0][site] == runs.totals[1][site]:
        return _other_order(runs, parting, (slot, slot))
    return _other_count(runs, slot, parting.pair, parting.process, parting.at, WentOn(run, parting.position))


def _drew_elsewhere(runs: RunPair, parting: _Parting, slots: tuple[Slot, Slot]) -> OtherDraws:
    """Count or order? If either of the two lines drew more often in one run, that line is to blame."""
    pair, shared = parting.pair, _is_shared(parting.pair)
    cut = any(runs.may_fall_short(run, pair[run].process) for run in (0, 1))
    reached = min(stream.draws for stream in pair) if cut else None
    counts = runs.totals if shared else [runs.counts([stream], reached) for stream in pair]

    def here(slot: Slot) -> list[int]:
        return [count[runs.sites.of_draw(slot)] for count in counts]

    def unevenness(slot: Slot) -> float:
        return (max(here(slot)) - min(here(slot))) / max(here(slot))

    uneven = [slot for slot in slots if len(set(here(slot))) > 1]
    if not uneven or (cut and shared):
        return _other_order(runs, parting, slots)
    slot = max(uneven, key=unevenness)
    other_run = 1 - slots.index(slot)
    how = OtherBranch(parting.position, other_run, slots[other_run])
    return _other_count(runs, slot, pair, parting.process, parting.at, how)


def first_difference(runs: RunPair, pair: Pair) -> OtherDraws | None:
    lengths = [stream.draws for stream in pair]
    by_site, by_input = first_other_site(pair, runs.sites), _first_other_input(runs, pair)
    position = min(value for value in (by_site, by_input, min(lengths)) if value is not None)
    if position == max(lengths):
        return _met_other_states(runs, pair)
    dating = pair[runs.lead].series or pair[1 - runs.lead].series
    assert dating is not None
    parting = _Parting(pair, position, dating.process, dating.position(position))
    slots = [s.series.slot(position) for s in pair if s.series and position < s.draws]
    if len(slots) == 1:
        return _one_went_on(runs, parting, lengths.index(max(lengths)), slots[0])
    return (_drew_elsewhere if position == by_site else _other_input)(runs, parting, (slots[0], slots[1]))


def _uneven_bookkeeping(pair: Pair) -> Slot | None:
    surplus: Counter[str | None] = Counter()
    for sign, stream in zip((1, -1), pair, strict=True):
        for slot in stream.slots:
            surplus[slot.bookkeeping] += sign * slot.count
    return next((slot for stream in pair for slot in stream.slots if surplus[slot.bookkeeping]), None)


def _met_other_states(runs: RunPair, pair: Pair) -> OtherDraws | None:
    """The program's draws are the same, but something else moved the state between them."""
    first, second = pair[0].drawn_slots, pair[1].drawn_slots
    if len(first) != len(second):  # described at other moments
        return None
    # Another thread may draw between a slot's description and its draw.
    shifted = next(
        (a for a, b in zip(first, second, strict=True) if a.state != b.state and not (a.thread or b.thread)), None
    )
    if shifted is None:
        return None
    stream, process, at = pair[0], shifted.process, shifted.at
    if slot := _uneven_bookkeeping(pair):
        key, how = runs.sites.of_draw(slot), LibraryShift(shifted)
        return OtherCount(process=process, at=at, key=key, stream=stream, slot=slot, how=how)
    key = runs.sites.of_draw(shifted)
    return OtherInput(process=process, at=at, key=key, last_resort=True, stream=stream, slot=shifted, position=None)


def reordered_unnoticed(runs: RunPair, pair: Pair) -> OtherInput | None:
    """The same items in another order, where the picks look alike: digests of picks leave out temporary names."""
    series = pair[0].series
    for first, second in zip(pair[0].drawn_slots, pair[1].drawn_slots, strict=False):
        if series and first.population and first.population.reorders(second.population) and first.state == second.state:
            parting = _Parting(pair, series.order.index(first.id), first.process, first.at)
            return _other_input(runs, parting, (first, second))
    return None
