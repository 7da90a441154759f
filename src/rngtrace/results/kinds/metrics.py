"""The numbers that a run logged to an experiment tracker. Those of one name are a text, which may hold noise."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Sides
from rngtrace.results.kinds._printed import takes_turns_by_chance
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.texts import Order, Text

_NAMES = "the names of the logged metrics"


class Metrics(TextKind):
    title, rank = "the logged metrics", 53

    def is_in(self, trace: Trace) -> bool:
        return bool(trace.notes.metrics)

    def can_compare(self, sides: Sides) -> bool:
        """A resumed run may log its last step again, or a mean of only its own steps."""
        return not sides.earlier_legs

    def texts(self, trace: Trace, left_out: Collection[str] = ()) -> Mapping[Hashable, Text]:
        texts: dict[Hashable, Text] = {}
        for name, by_writer in trace.notes.metrics.items():
            writers = sorted(writer for writer in by_writer if writer.process not in left_out)
            numbers = (number for writer in writers for number in by_writer[writer])
            entries = [(f"value {count:,}", f"{name}: {number}") for count, number in enumerate(numbers, 1)]
            order = Order.ANY if any(takes_turns_by_chance(writer, trace) for writer in writers) else Order.IF_TIMED
            texts[name] = Text(f"the logged `{name}`", entries, order, is_exact=True)
        return texts

    def aligned(self, sides: Sides, judge: Judge) -> Iterator[tuple[Hashable, Sequence[Text]]]:
        """A program may log more while its tracker is on. Only other names in their place are a difference."""
        names = [trace.notes.metrics.keys() for trace in sides.with_third]
        shared = names[0] & names[1]
        yield from ((name, texts) for name, texts in super().aligned(sides, judge) if name in shared)
        was_stopped = any(trace.stopped for trace in sides.runs.traces)
        if names[0] - shared and names[1] - shared and not (sides.on_purpose or was_stopped):
            yield _NAMES, [Text(_NAMES, [("", name) for name in sorted(each - shared)]) for each in names]


KIND = Metrics()
