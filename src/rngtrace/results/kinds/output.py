"""Standard output that nobody named. It is compared less its noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xxhash import xxh3_64_hexdigest

from rngtrace.format.notes import A_LIBRARY
from rngtrace.model.produced import Printed, Printer
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference, Remark, Sides
from rngtrace.results.kinds._printed import PrintedKind
from rngtrace.results.observation import Observation
from rngtrace.usercode.notebooks import place_in_output


def _stored(trace: Trace) -> Printed | None:
    """Return the output that a run with sketches has in its trace."""
    if not (trace.processes and trace.header.sketches):
        return None
    pieces: dict[Printer, list[str]] = defaultdict(list)
    for process in trace.processes:
        for each in process.output:
            pieces[Printer(process.name, A_LIBRARY if each.is_a_librarys else "")].append(each.text)
    texts = {printer: "".join(each) for printer, each in pieces.items()}
    return Printed(xxh3_64_hexdigest(repr(sorted(texts.items())).encode()), texts)


class StandardOutput(PrintedKind):
    title, noun, rank = "standard output", "the output", 50
    ends_with_the_result = True

    def printed(self, trace: Trace) -> Printed | None:
        return (trace.ending and trace.ending.stdout) or _stored(trace)

    def is_in(self, trace: Trace) -> bool:
        if trace.processes and trace.header.sketches:
            return True
        return trace.ending is not None and trace.ending.output is not None and not trace.ending.returned

    def unread(self, trace: Trace) -> Iterator[str]:
        return (name for name in trace.unread_results if name.endswith(" of the output"))

    def can_compare(self, sides: Sides) -> bool:
        """A stored run has only a digest of its output. That says nothing of its end, which a resume is about."""
        return not sides.earlier_legs or all(map(self.printed, sides.runs.traces))

    def _in_a_notebook(self, difference: Difference, printed: Printed) -> Difference:
        cell = place_in_output((printed.texts or {}).get(Printer(), ""), difference.observation.step or 0)
        if not cell:
            return difference
        one, other = (
            each and each._replace(name=f"line {cell[1]:,} of cell {cell[0]}'s output") for each in difference.pair
        )
        return difference._replace(pair=(one or None, other or None))

    def compare(self, sides: Sides) -> Iterator[Remark]:
        ours, theirs = map(self.printed, sides.runs.traces)
        if ours and theirs:
            for remark in super().compare(sides):
                yield self._in_a_notebook(remark, ours) if isinstance(remark, Difference) else remark
            return
        one, other = (Observation("", trace.ending and trace.ending.output) for trace in sides.runs.traces)
        if one != other:
            yield Difference(self, (one, other))

    def describe(self, difference: Difference) -> Description:
        if difference.observation.name:
            return super().describe(difference)
        return Description(
            "the output, of which only a digest was kept, so it may be noise",
            next_step="the output differs, perhaps only in its noise; `rngtrace check` has the text, and can tell",
        )


KIND = StandardOutput()
