"""`draw-count`, `draw-order` and `draw-input`: the same seeds, and yet other draws."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Hashable
from functools import cached_property

from rngtrace.analysis import blame
from rngtrace.analysis.alignment import Pair, first_other_site, first_unequal
from rngtrace.analysis.divergence import Divergence
from rngtrace.analysis.findings import Detail, Finding, Location, listing, times
from rngtrace.analysis.model import Frame, Process, Slot, Stream, Trace
from rngtrace.analysis.rules import threads
from rngtrace.analysis.sites import Sites

_TIME_HELP = "time-based stopping or pacing does this: count steps, not seconds"
_COUNT_HELP = "find what decides how often this line runs: a timer, a set's order, a file left by an earlier run"
_ORDER_HELP = "fix the order, for example with sorted() around a set, or give each of these lines its own generator"
_INPUT_HELP = "if the items come from a set or a directory listing, put them through sorted() first"
_ASYNCHRONOUS = ("ray.rllib.algorithms.appo", "ray.rllib.algorithms.impala")
ASYNCHRONOUS_HELP = "this training is asynchronous by design, so its order of work varies and no seed will fix it"


def is_asynchronous(trace: Trace) -> bool:
    stacks = [launch.stack for process in trace.processes for launch in process.launches.values()]
    by_design = any(frame.module.startswith(_ASYNCHRONOUS) for stack in stacks for frame in stack)
    sharing = [
        process for process in trace.processes if process.facts.get("setting", {}).get("torch.shared_parameters")
    ]
    return by_design or len(sharing) > 1


def _timer(slot: Slot) -> Frame | None:
    return next((frame for frame in blame.own_frames(slot.stack) if frame.timer), None)


def _reads_ahead(slot: Slot, process: Process) -> bool:
    """A thread or worker that fills a queue gets as far as it happens to before it is told to stop."""
    in_background = slot.thread is not None or (process.parent is not None and not process.pooled)
    return in_background and not _timer(slot) and any(frame.feeds for frame in blame.own_frames(slot.stack))


class DrawRules:
    def __init__(self, traces: tuple[Trace, Trace], sites: Sites) -> None:
        self._traces, self._sites = traces, sites
        self._lead = int(traces[1].draws > traces[0].draws)

    @cached_property
    def _totals(self) -> list[Counter[int]]:
        """Draws at each site, in each run."""
        return [self._counts(trace.streams) for trace in self._traces]

    def _counts(self, streams: list[Stream], length: int | None = None) -> Counter[int]:
        counts: Counter[int] = Counter()
        for stream in streams:
            head = Counter(stream.series.order[:length]) if stream.series and length is not None else None
            for slot in stream.drawn_slots:
                counts[self._sites.of_slot(slot, stream.process)] += slot.count if head is None else head[slot.id]
        return counts

    def _site(self, slot: Slot) -> int:
        assert slot.stream is not None
        return self._sites.of_slot(slot, slot.stream.process)

    def ends_early(self, run: int, process: Process | None, thread: str | None = None) -> bool:
        """Whether draws can be missing from the end of a process for a reason that is no fault."""
        trace = self._traces[run]
        if trace.interrupted:
            return True
        if process is None or process.pooled:
            return any(other.cut_off and other.pooled for other in trace.processes) or bool(process and process.cut_off)
        # A DataLoader's workers, like daemon threads, read ahead for as long as they happen to live.
        return process.cut_off or process.role == "dataloader" or (thread is not None and bool(process.running))

    def in_one_run(self, run: int, stream: Stream) -> Divergence | None:
        """A stream that the other run did not have."""
        if not stream.series:
            return None
        slot = stream.series.slot(0)
        if self.ends_early(1 - run, self._traces[1 - run].by_name.get(stream.process.name), slot.thread):
            return None
        details = [blame.made_at(stream)._replace(text=f"only run {run + 1} has this stream")]
        return self._count_differs(slot, stream.process, slot.at, details, (stream,), went_on=True)

    def compare(self, pair: Pair) -> Divergence | None:
        series = [stream.series for stream in pair]
        lengths = [stream.draws for stream in pair]
        by_site = first_other_site(pair, self._sites)
        by_input = first_unequal(*self._digests(pair))
        index = min(value for value in (by_site, by_input, min(lengths)) if value is not None)
        if index == max(lengths):
            return self._moved_by_others(pair)
        slots = [each.slot(index) if each and index < len(each) else None for each in series]
        lead = self._lead if series[self._lead] else 1 - self._lead
        lead_series = series[lead]
        assert lead_series is not None
        process, at = pair[lead].process, lead_series.position(index)
        if slots[0] is None or slots[1] is None:
            short = slots.index(None)
            slot = slots[1 - short]
            assert slot is not None
            if self.ends_early(short, pair[short].process, slot.thread) or _reads_ahead(slot, process):
                return None
            if not self._is_shared(pair) or self._totals[0][self._site(slot)] != self._totals[1][self._site(slot)]:
                text = f"the same seed and the same {index:,} draws; then run {2 - short} went on"
                return self._count_differs(slot, process, at, [Detail("runs part", None, text)], pair, went_on=True)
            return self._order_differs([slot, slot], process, at, index, pair)
        both = [slots[0], slots[1]]
        if index != by_site:
            return self._input_differs(both, process, at, index, pair)
        cut = any(self.ends_early(run, pair[run].process) for run in (0, 1))
        counts = [self._counts([stream], min(lengths) if cut else None) for stream in pair]
        if self._is_shared(pair):  # a race decides which of the generator's streams a draw falls to
            counts = self._totals
        uneven = [slot for slot in both if counts[0][self._site(slot)] != counts[1][self._site(slot)]]
        if not uneven or (cut and self._is_shared(pair)):
            return self._order_differs(both, process, at, index, pair)

        def unevenness(slot: Slot) -> tuple[bool, float]:
            here = [count[self._site(slot)] for count in counts]
            return _timer(slot) is not None, abs(here[0] - here[1]) / max(here)

        slot = max(uneven, key=unevenness)
        other = both[1 - both.index(slot)]
        text = f"at draw {index + 1:,} of {pair[0].title}, where run {both.index(other) + 1} draws here instead"
        details = [Detail("runs part", blame.locate(blame.acting_frame(other.stack)), text)]
        return self._count_differs(slot, process, at, details, pair, went_on=False)

    def _digests(self, pair: Pair) -> list[array[int]]:
        """Without those of choices among as many records or objects that are not the same ones.

        Their fields hold counters and the like, so a pick that looks different may well be the same.
        """
        offered = [{self._site(slot): slot.population for slot in reversed(s.drawn_slots)} for s in pair]
        vague = {
            site
            for site, first in offered[0].items()
            if first and (second := offered[1].get(site)) and first[0] != second[0]
            if first[2] == second[2] and first[2].endswith("records")
        }
        digests = []
        for stream in pair:
            skipped = {slot.id for slot in stream.drawn_slots if self._site(slot) in vague}
            order, own = (stream.series.order, stream.series.digests) if stream.series else (array("I"), array("H"))
            digests.append(
                array("H", (d * (n not in skipped) for n, d in zip(order, own, strict=True))) if skipped else own
            )
        return digests

    @staticmethod
    def _is_shared(pair: Pair) -> bool:
        return any(len({slot.thread for slot in stream.drawn_slots}) > 1 for stream in pair)

    def _divergence(
        self,
        code: str,
        slot: Slot,
        process: Process,
        at: int,
        streams: tuple[Stream, ...],
        texts: tuple[str, str, str],
        details: list[Detail],
        evidence: Hashable | None = None,
    ) -> Divergence:
        depth = blame.acting_depth(slot.stack)
        message, label, help = texts

        def describe(same: list[Divergence]) -> Finding:
            scope = process.scope_at(at, slot.thread)
            lines = [*details, Detail("scope", None, " / ".join(scope))]
            processes = [divergence.process for divergence in same]
            advice = ASYNCHRONOUS_HELP if is_asynchronous(self._traces[0]) else help
            return blame.new_finding(code, "error", message, advice, slot.stack, depth, processes, lines, label, scope)

        return Divergence(code, process, at, self._site(slot), describe, evidence, streams=streams)

    def _count_differs(
        self, slot: Slot, process: Process, at: int, details: list[Detail], streams: tuple[Stream, ...], went_on: bool
    ) -> Divergence:
        site = self._site(slot)
        counts = [total[site] for total in self._totals]
        if counts[0] == counts[1] and len(streams) == 2:  # the streams shared the draws out differently
            counts = [self._counts([stream])[site] for stream in streams]
        message = (
            f"with the same seeds, this line drew {times(counts[0])} in one run and {times(counts[1])} in the other"
        )
        timer = _timer(slot)
        help = _TIME_HELP if timer else _COUNT_HELP
        if went_on and not timer:
            help = f"something decides anew in each run how long this goes on; {_TIME_HELP}"
        if process.pooled and not timer:
            help = "a pool hands its tasks to whichever worker is free: give each task a seed, not each worker"
        if timer and timer.timer:
            details = [*details, Detail("time check", Location(timer.file, timer.timer, timer.function))]
        texts = message, f"{slot.method}: {counts[0]:,} against {counts[1]:,}", help
        evidence = timer and (timer.file, timer.timer)
        return self._divergence("draw-count", slot, process, at, streams, texts, details, evidence)

    def _order_differs(self, slots: list[Slot], process: Process, at: int, index: int, pair: Pair) -> Divergence:
        racing = self._is_shared(pair)
        who = "threads" if racing else "lines"
        message = f"{who} that share {pair[0].title} took their turns in another order, from draw {index + 1:,} on"
        details = []
        for run, slot in enumerate(slots, 1):
            # Where both runs reach one line, the callers show the difference.
            other = {frame[:2] for frame in slots[2 - run].stack}
            frame = next((f for f in slot.stack if f.user and f[:2] not in other), blame.acting_frame(slot.stack))
            thread = f", in {slot.thread or 'the main thread'}" if racing else ""
            details.append(Detail(f"run {run} drew", blame.locate(frame), slot.method + thread))
        if racing:
            names = (slot.thread or "the main thread" for stream in pair for slot in stream.drawn_slots)
            details.append(Detail("threads", None, listing(names)))
        slot = next((slot for slot in slots if _timer(slot)), slots[0])
        timer = _timer(slot)
        evidence = ("threads", pair[0].name or pair[0].stack) if racing else timer and (timer.file, timer.timer)
        texts = message, "gets other numbers in each run", threads.HELP if racing else _ORDER_HELP
        return self._divergence("draw-order", slot, process, at, pair, texts, details, evidence)

    def _input_differs(self, slots: list[Slot], process: Process, at: int, index: int, pair: Pair) -> Divergence:
        first, second = slots[0].population, slots[1].population
        reordered = bool(first and second and first[0] == second[0] and first[1] != second[1])
        what = "the same items in another order" if reordered else "other arguments"
        message = f"with the same state, {slots[0].method} was given {what} in each run"
        details = [Detail("runs part", None, f"at draw {index + 1:,} of {pair[0].title}")]
        texts = message, f"gets {what}", _INPUT_HELP
        evidence = self._site(slots[0]) if reordered else None
        return self._divergence("draw-input", slots[0], process, at, pair, texts, details, evidence)

    def _moved_by_others(self, pair: Pair) -> Divergence | None:
        """The program's draws are the same, but they met different states."""
        if len(pair[0].drawn_slots) != len(pair[1].drawn_slots):  # described at other moments
            return None
        for slots in zip(pair[0].drawn_slots, pair[1].drawn_slots, strict=True):
            if slots[0].state == slots[1].state or slots[0].thread or slots[1].thread:
                continue
            counts = [Counter[str | None]() for _ in pair]
            for count, stream in zip(counts, pair, strict=True):
                for slot in stream.slots:
                    count[slot.bookkeeping] += slot.count
            uneven = (
                s for stream in pair for s in stream.slots if counts[0][s.bookkeeping] != counts[1][s.bookkeeping]
            )
            if culprit := next(uneven, None):
                message = f"a library's own draws ({culprit.bookkeeping}) moved {pair[0].title} unevenly"
                texts = message, "draws here", "seed after this has run, or draw from a generator of your own"
                details = [blame.first_draw(slots[0])._replace(label="shifts")]
                return self._divergence("draw-count", culprit, pair[0].process, slots[0].at, pair, texts, details)
            message = f"{pair[0].title} had moved on unevenly by this draw, although the draws before it look alike"
            texts = message, "meets another state", "look for C code that draws from it, or arguments that differ"
            divergence = self._divergence("draw-input", slots[0], pair[0].process, slots[0].at, pair, texts, [])
            divergence.last_resort = True
            return divergence
        return None
