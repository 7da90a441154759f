"""Build a `Process` from its events."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rngtrace.errors import RngtraceError
from rngtrace.format import events, tail
from rngtrace.format.codec import decode_path_part, decode_seed, pack
from rngtrace.format.events import Level
from rngtrace.format.frames import Frame
from rngtrace.format.sketches import ROUNDING, Sketch
from rngtrace.libraries.bookkeeping import reason_for_draw
from rngtrace.libraries.known import PROFILES
from rngtrace.model.numerics import CalledModule, UnsteadyOp
from rngtrace.model.ranks import Feed, Optimizer
from rngtrace.model.trace import (
    Chain,
    DrawnValue,
    Launch,
    Probe,
    Process,
    SavedState,
    ScopeChange,
    Series,
    Slot,
    SourceSite,
    Stream,
    Trace,
    Watch,
    unpack_block,
)

MAX_DRAWS = 2_000_000_000
_STREAM_FACTS = frozenset(events.StreamFacts.__annotations__)


class ProcessReader:
    """One method for each kind of event. They raise LookupError or ValueError for one that does not fit the rest."""

    def __init__(self, trace: Trace, header: events.ProcessEvent, path: Path, keep_draws: bool) -> None:
        self._trace, self._keep_draws = trace, keep_draws
        self.process = Process(header, header.name, str(path))
        self._stacks = self.process.numerics.stacks
        self._bookkeeping: dict[int, str | None] = {}
        self._position = header.at
        self._last_block = (-1, 0)  # its `first` and `count`
        self._about_to_exec = False

    def take(self, event: events.Event) -> None:
        process = self.process
        if not isinstance(event, events.DrawsEvent) and (not process.positions or event.at >= process.positions[-1]):
            process.positions.append(event.at)
            process.times.append(event.time)
        self._about_to_exec = isinstance(event, events.LaunchEvent) and event.how == events.EXEC
        handler: Callable[[events.Event], None] | None = getattr(self, f"_on_{event.kind}", None)
        if handler:
            handler(event)

    def _on_library(self, event: events.LibraryEvent) -> None:
        self.process.versions[event.name] = event.version

    def _on_setting(self, event: events.SettingEvent) -> None:
        self.process.settings[event.name] = event.value

    def _on_blind(self, event: events.BlindEvent) -> None:
        self.process.blind[event.name] = event.reason

    def _on_unseen(self, event: events.UnseenEvent) -> None:
        if event.is_a_result:
            self.process.unread_results.append(event.name)
            return
        self.process.unseen[event.name] = event.name if event.name in PROFILES else event.library

    def _as_in_the_parent(self, frame: Frame) -> Frame:
        """A spawned worker renames the main module, and cloudpickle drops the script's file name."""
        if frame.file == "<dynamic-code>":
            script = next((p.header.script for p in self._trace.processes if p.header.parent is None), None)
            frame = frame._replace(file=script or frame.file)
        if "__mp_main__" in frame.module:
            frame = frame._replace(module=frame.module.replace("__mp_main__", "__main__"))
        return frame

    def _on_stack(self, event: events.StackEvent) -> None:
        stack = self._stacks[event.id] = Chain(map(self._as_in_the_parent, event.frames))
        stack.process, stack.thread_start = self.process, () if event.started is None else self._stacks[event.started]
        self._bookkeeping[event.id] = reason_for_draw(stack)

    def _on_source(self, event: events.SourceFileEvent) -> None:
        self._trace.file_digests[event.file] = event.digest

    def _on_block(self, event: events.BlockEvent) -> None:
        self.process.entry = self._stacks[event.stack]

    def _on_stream(self, event: events.StreamEvent) -> None:
        # Within a process the order of events is certain, even if the clock steps back.
        last = next(reversed(self.process.streams.values()), None)
        self.process.streams[event.id] = Stream(
            **{name: value for name, value in vars(event).items() if name in _STREAM_FACTS},
            process=self.process,
            at=event.at,
            time=max(event.time, last.time if last else 0),
            slots=[],
            stack=() if event.stack is None else self._stacks[event.stack],
            stack_id=event.stack,
            seed=None if event.seed is None else decode_seed(event.seed),
            path=tuple(map(decode_path_part, event.path)),
            parent_address=event.parent,
        )

    def _on_label(self, event: events.LabelEvent) -> None:
        if stream := self.process.streams.get(event.stream):  # an inherited stream brings its label along
            stream.label, stream.role, stream.owner = event.label, event.role, event.owner
            stream.holder, stream.owner_stack = event.holder, () if event.built is None else self._stacks[event.built]

    def _on_slot(self, event: events.SlotEvent) -> None:
        stream = self.process.streams[event.stream]
        slot = self._new_slot(event, stream, event.method)
        slot.bookkeeping = self._bookkeeping[event.stack]
        slot.evaluation, slot.state = bool(event.evaluation), event.state
        slot.population, slot.scope = event.population, event.scope or ()
        if stream.slots:
            stream.slots.append(slot)
        else:  # often the only one, so no room is kept for more, and an equal number is kept once
            stream.slots, slot.at = [slot], stream.at if stream.at == slot.at else slot.at
        if not slot.bookkeeping:
            if stream.series is None:
                stream.series = Series(self.process)
            slot.series = stream.series

    def _on_watch(self, event: events.WatchEvent) -> None:
        slot = self._new_slot(event, None, event.name)
        slot.series = self.process.watches.setdefault(Watch(event.name, event.thread), Series(self.process))
        slot.series.chained = event.chained

    def _on_site(self, event: events.SiteEvent) -> None:
        if event.depth >= len(self._stacks[event.stack]):
            raise ValueError("a site is not in its stack")
        slot = self._new_slot(event, None, event.call)
        slot.series = Series(self.process)
        self.process.sites[event.id] = SourceSite(event.source, event.call, event.key, slot, event.depth)

    def _on_sample(self, event: events.SampleEvent) -> None:
        self.process.sites[event.site].samples[event.items] = event.basis

    def _new_slot(
        self, event: events.SlotEvent | events.WatchEvent | events.SiteEvent, stream: Stream | None, method: str
    ) -> Slot:
        stack = self._stacks[event.stack]
        if event.id in self.process.slots:
            raise ValueError("a slot is declared twice")
        slot = Slot(self.process, event.id, stream, method, stack, event.stack, event.at, event.time, event.thread)
        self.process.slots[slot.id] = slot
        return slot

    def _on_draws(self, block: events.DrawsEvent) -> None:
        if block.first + block.count - self.process.header.at > MAX_DRAWS:
            raise RngtraceError(f"{self.process.path} holds more than the limit of {MAX_DRAWS:,} draws for a process")
        if (block.first, block.count) == self._last_block and block.count >= tail.SHORT_BLOCK_DRAWS:
            return  # a signal handler raised after this block was written, and before the log was cleared
        if block.first < self._position:
            raise ValueError("these draws were already given")
        gap, self._position = block.first > self._position, block.first + block.count
        self._add_draws(block)
        if gap:
            raise ValueError("draws are missing before this line")

    def _add_draws(self, block: events.DrawsEvent) -> None:
        order, digests = unpack_block(block)
        slots, counts = self.process.slots, Counter(order)
        series_of = {number: slots[number].series for number in counts}
        shares: dict[Series, int] = {}
        self._last_block = block.first, block.count
        if (first_step_at := self.process.training.first_step_at) is not None:
            self.process.training.later_draws.update(order[max(first_step_at - block.first, 0) :])
        for number, count in counts.items():
            slots[number].count += count
            if (series := series_of[number]) is None:
                continue
            if self._keep_draws or slots[number].stream is None:
                shares[series] = shares.get(series, 0) + count
                continue
            series_of[number] = None
            series.unkept += count - (not series.order)
            if not series.order:
                series.order.append(number)
        if self._keep_draws:
            self.process.blocks.append(block)
        for series, share in shares.items():
            if series.order or share > 1:  # a first draw's position is its slot's
                series.continues_in(block)
            if share == block.count:
                series.order += order
                series.digests += digests
                return
        for number, digest in zip(order, digests, strict=True) if shares else ():
            if (series := series_of[number]) is not None:
                series.order.append(number)
                series.digests.append(digest)
        for series in shares:
            if len(series.digests) == 1:
                series.share_digests()

    def _on_save(self, event: events.SaveEvent) -> None:
        self.process.saves.append(SavedState(event.state, event.time, self.process.streams[event.stream], event.at))

    def _on_values(self, event: events.ValuesEvent) -> None:
        stream = self.process.streams[event.stream]
        self.process.values += [DrawnValue(int(value, 16), event.at, event.time, stream) for value in event.values]

    def _on_scope(self, event: events.ScopeEvent) -> None:
        self.process.scopes.append(ScopeChange(event.at, event.thread, event.path))

    def _on_probe(self, event: events.ProbeEvent) -> None:
        stack, unread, scope = self._stacks[event.stack], event.unread or (), event.scope or ()
        self.process.probes.append(
            Probe(
                self.process,
                event.name,
                event.values,
                unread,
                stack,
                event.at,
                event.time,
                event.thread,
                scope,
                event.may_be_noise or {},
            )
        )

    def _on_launch(self, event: events.LaunchEvent) -> None:
        launches, stack = self.process.launches, self._stacks[event.stack]
        if not event.void:
            launches[event.id] = Launch(event.how, event.name, stack, event.stack, event.time, bool(event.foreign))
        elif event.id in launches:  # or else it was launched before this file was opened
            launches[event.id].void = True

    def _on_rank(self, event: events.RankEvent) -> None:
        self.process.training.joined = event

    def _on_size(self, event: events.SizeEvent) -> None:
        self.process.slots[event.slot].size = event.size

    def _on_group(self, event: events.GroupEvent) -> None:
        self.process.training.groups.add((event.exchange, frozenset(event.ranks)))

    def _on_optimizer(self, event: events.OptimizerEvent) -> None:
        training = self.process.training
        training.optimizers[event.id] = Optimizer(event.name, self._stacks[event.stack], event.time, event.parameters)
        if training.first_step_at is None:
            training.first_step_at = event.at

    def _on_step(self, event: events.StepEvent) -> None:
        self.process.training.optimizers[event.optimizer].add(event)

    def _on_feed(self, event: events.FeedEvent) -> None:
        self.process.training.feeds[event.id] = Feed(event, self._stacks[event.stack])

    def _on_batch(self, event: events.BatchEvent) -> None:
        self.process.training.feeds[event.feed].add(event)

    def _on_module(self, event: events.ModuleEvent) -> None:
        self.process.numerics.modules[event.name] = CalledModule(event, self._stacks[event.stack])

    def _on_weight(self, event: events.WeightEvent) -> None:
        self.process.numerics.weights[event.name] = event

    def _on_sketches(self, event: events.SketchesEvent) -> None:
        for each in event.arrays:
            Sketch.parse(each.sketch)
        if not ROUNDING.keys() >= set(event.types):
            raise ValueError("an unknown type of number")
        self.process.numerics.sketches.append(event)

    def _on_output(self, event: events.OutputEvent) -> None:
        self.process.output.append(event)

    def _on_kernel(self, event: events.KernelEvent) -> None:
        self.process.numerics.kernels.append(UnsteadyOp(event, self._stacks[event.stack]))

    def _on_fault(self, event: events.FaultEvent) -> None:
        self.process.fault = event.reason

    def _on_end(self, event: events.EndEvent) -> None:
        process = self.process
        process.ended, process.failed, process.running = True, bool(event.failed), event.running or ()
        for slot, total in (event.totals or {}).items():
            if (series := process.slots[int(slot)].series) is not None:
                series.total = total
        if event.at != self._position:
            raise ValueError("draws are missing before this line")

    def finish(self, tail_path: Path | None) -> None:
        process = self.process
        if not process.ended and tail_path is not None:
            self._read_tail(tail_path)
        process.ended = process.ended or (self._about_to_exec and process.has_tail)
        # Where the log says nothing, a slot still stands for its first draw.
        if process.header.level is Level.SEEDS or not (process.ended or process.has_tail):
            for slot in process.slots.values():
                if not slot.count and slot.stream:
                    slot.count = 1
                    if slot.series is not None:
                        slot.series.own_digests()
                        slot.series.order.append(slot.id)
                        slot.series.digests.append(0)

    def _read_tail(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                data = file.read(tail.TAIL_BYTES + 1)
        except OSError:
            return
        if len(data) != tail.TAIL_BYTES:
            return
        stored = tail.Tail(memoryview(data))
        first, count = stored.header[tail.FIRST], stored.header[tail.COUNT]
        if stored.header[tail.FAULT]:
            self.process.fault = self.process.fault or "a write failed, as on a full disk"
        if count > tail.BLOCK_DRAWS or first > self._position:
            return
        if first == self._position:  # otherwise these reached a block just before the kill
            order, digests = array("I", stored.slots[:count]), array("H", stored.digests[:count])
            if not self.process.slots.keys() >= set(order):  # still running, or the file was cut short
                return
            self._add_draws(
                events.DrawsEvent(first=first, count=count, counts={}, order=pack(order), digests=pack(digests))
            )
        self.process.has_tail, self.process.idle = True, bool(stored.header[tail.IDLE])
