"""What the kinds of result share that are text, and so may hold noise."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from rngtrace.contents.entries import CELL, DIGEST, UNKNOWN_BYTES, Entry
from rngtrace.format.events import SourceKind
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, Learnt, NoisyLine, Remark, ResultKind, Sides, Uncompared
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.text.comparing import TextComparer
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.texts import Circumstances, Compared, Text

_DIGESTS = re.compile(rf"[{DIGEST}{UNKNOWN_BYTES}](\w{{0,8}})\w*")


def readable(text: str) -> str:
    return _DIGESTS.sub(r"with digest \1", text.replace(CELL, ", ")).removeprefix("with ")


def _observed(text: Text, entry: Entry, cell: int | None = None) -> Observation:
    """Return a line as the report shows it. Of a row, that is the one cell."""
    place, line = entry
    where = [f"line {place:,}" if isinstance(place, int) else place]
    if cell is not None and (CELL in line or str(place).startswith("row ")):
        column, _, line = [*line.split(CELL), *[""] * cell][cell].partition(": ")
        noun = "column" if str(place).startswith("row ") else "key"
        where.insert(0, f"{noun} {column if column.isdigit() else f'`{column}`'}" if column else "")
    name = " of ".join(filter(None, (" in ".join(filter(None, where)), text.title)))
    return Observation(name, line, readable(line), place if isinstance(place, int) else None)


def _circumstances_of(sides: Sides) -> Circumstances:
    first, second = traces = sides.runs.traces
    return Circumstances(
        any(trace.stopped for trace in traces),
        sides.in_any_order,
        any(site.kind is SourceKind.COMPLETION_ORDER for site in first.sites),
        second.notes.reordered_users_set,
    )


class TextKind(ResultKind):
    """A new one needs `title` and `texts`."""

    has_noise = True
    shares_noise_with: str | None = None  # the title of a kind whose texts these are parts of

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        """Return the run's texts, under keys that are the same in another run."""
        raise NotImplementedError

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        def timeline(text: Text) -> Timeline:
            return Timeline(text.entries, lambda index: _observed(text, text.entries[index]))

        return {key: timeline(text) for key, text in self.texts(trace).items()}

    def aligned(self, sides: Sides, judge: Judge) -> Iterator[tuple[Hashable, Sequence[Text]]]:
        """Yield each text as the runs have it, with the third run's if there is one."""
        of_each = [self.texts(trace) for trace in sides.with_third]
        for key, text in {**of_each[1], **of_each[0]}.items():
            yield key, [texts.get(key, text._replace(entries=())) for texts in of_each]

    def _remarks(self, key: Hashable, text: Text, found: Compared) -> Iterator[Remark]:
        if mismatch := found.mismatch:
            one, other = (entry and _observed(text, entry, mismatch.cell) for entry in mismatch.pair)
            yield Difference(
                self, (one or None, other or None), key, is_steered=mismatch.is_steered, token=mismatch.token
            )
        for kinds, (ours, theirs), is_proven, has_a_digest in found.passed:
            yield NoisyLine(
                kinds, (_observed(text, ours), _observed(text, theirs)), text.title, is_proven, has_a_digest
            )
        if found.is_unknown:
            yield Uncompared(text.title, "its bytes differ in every run, and rngtrace can't read its format")
        if found.spots:
            yield Learnt(found.spots)

    def compare(self, sides: Sides) -> Iterator[Remark]:
        judge, circumstances = Judge(*sides.runs.traces, sides.noise), _circumstances_of(sides)
        for key, texts in self.aligned(sides, judge):
            if texts[0].entries != texts[1].entries:
                found = TextComparer((self.shares_noise_with or self.title, key), texts, judge, circumstances).compare()
                yield from self._remarks(key, texts[0], found)
                if found.mismatch and not sides.noise.third:
                    return

    def describe(self, difference: Difference) -> Description:
        return Description(difference.observation.name, difference.texts, may_be="noise")
