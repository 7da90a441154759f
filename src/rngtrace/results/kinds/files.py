"""The files that a run wrote, if nobody named any. They are compared by what they hold, less its noise."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest

from rngtrace.contents.entries import Entry
from rngtrace.model.produced import WrittenFile
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Remark, Sides, Uncompared
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.lines import LineComparer
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.screen import shown
from rngtrace.results.text.texts import Order, Text
from rngtrace.results.text.tokens import split
from rngtrace.words import natural_order

_NAMES = "the names of the files"
_LOGS = (".log", ".out", ".err", "log.txt")
_TIME_OF_DAY = re.compile(r"^.{0,40}\d\d:\d\d:\d\d")


def files_of(trace: Trace) -> Mapping[str, WrittenFile | None]:
    return (trace.ending and trace.ending.written) or {}


def _text(name: str, entries: Sequence[Entry]) -> Text:
    """A log may have progress bars, and the lines of several workers in any order. In data, the order counts."""
    if not all(isinstance(place, int) for place, _ in entries):
        return Text(name, entries)
    lines, bars = shown("\n".join(line for _, line in entries))
    is_a_log = name.endswith(_LOGS) or 2 * sum(bool(_TIME_OF_DAY.search(line)) for _, line in lines) > len(lines)
    return Text(name, [*lines, *bars], Order.UNLESS_A_SETS if is_a_log else Order.FIXED)


def _is_in_a_tracker(file: WrittenFile | None) -> bool:
    return file is not None and file.is_in_a_tracker


def _twin_of(of_each: Sequence[Mapping[str, WrittenFile | None]]) -> Callable[[str, int], str]:
    """Return a function that gives the digest of a run's file if the other run has an equal one, and else ""."""
    digests = set.intersection(*({file.digest for file in files.values() if file} for files in of_each[:2]))
    return lambda name, run: file.digest if (file := of_each[run][name]) and file.digest in digests else ""


def _paired_names(sides: Sides, judge: Judge) -> list[list[str]]:
    """Return each run's names in one order: those that all runs have, and then the rest less their noise.

    Where that leaves a choice, as among files named by a UUID, equal files pair, and the others as they were written.
    """
    of_each = [
        {name: file for name, file in files_of(trace).items() if not _is_in_a_tracker(file)}
        for trace in sides.with_third
    ]
    shared = dict.fromkeys(sorted(set(of_each[0]).intersection(*of_each[1:]), key=natural_order))
    comparer, twin = LineComparer(None, Text(_NAMES, ()), judge), _twin_of(of_each)

    def rank(name: str, run: int) -> tuple[object, ...]:
        shape, values = comparer.steady_part(name, run)
        # The file's own name comes first, since its folder's may be one that was made up.
        return os.path.basename(shape), shape, list(map(natural_order, values)), twin(name, run)

    rests = ((name for name in files if name not in shared) for files in of_each)
    return [[*shared, *sorted(rest, key=partial(rank, run=run))] for run, rest in enumerate(rests)]


def _paired_in_trackers(sides: Sides, judge: Judge) -> Iterator[tuple[str, ...]]:
    """Yield the names of each file that the runs have saved in a tracker's folders.

    Only the first run has the real tracker. The others have another folder, and lack what the tracker adds there.
    So files pair by their own names alone, and one without a partner is no difference.
    """
    of_each = [files_of(trace) for trace in sides.with_third]
    comparer, twin = LineComparer(None, Text(_NAMES, ()), judge), _twin_of(of_each)
    alike: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in of_each])
    for run, files in enumerate(of_each):
        for name in sorted((name for name in files if _is_in_a_tracker(files[name])), key=lambda name: twin(name, run)):
            alike[repr(comparer.steady_part(os.path.basename(name), run))][run].append(name)
    for names in alike.values():
        yield from (each for each in zip_longest(*names, fillvalue="") if each[0] and each[1])


class Files(TextKind):
    title, rank = "the written files", 55

    def is_in(self, trace: Trace) -> bool:
        return trace.ending is not None and trace.ending.written is not None

    def is_worth_listing(self, trace: Trace) -> bool:
        return bool(files_of(trace))

    def can_compare(self, sides: Sides) -> bool:
        """A resume's are for `resumed_files.py`."""
        return not sides.earlier_legs

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        return {}  # they are whole only at the end, so no run can be stopped on their account

    def _that_differ(
        self, sides: Sides, judge: Judge, names: list[list[str]]
    ) -> Iterator[tuple[str, list[WrittenFile]]]:
        of_each = [files_of(trace) for trace in sides.with_third]
        for partners in (*zip_longest(*names, fillvalue=""), *_paired_in_trackers(sides, judge)):
            files = [files.get(name) for files, name in zip(of_each, partners, strict=True)]
            if files[0] and files[1] and files[0].digest != files[1].digest:
                yield partners[0], list(filter(None, files))

    def _names(self, sides: Sides, judge: Judge) -> list[list[str]]:
        """Return the names that are to be compared, in pairs.

        A stopped run may not have got to a file, and a function's second call skips what is set up only once.
        """
        names = _paired_names(sides, judge)
        may_lack_some = any(trace.stopped or (trace.ending and trace.ending.returned) for trace in sides.runs.traces)
        if may_lack_some and len(names[0]) != len(names[1]):
            shared = set(names[0]).intersection(*names[1:])
            return [[name for name in each if name in shared] for each in names]
        return names

    def aligned(self, sides: Sides, judge: Judge) -> Iterator[tuple[Hashable, Sequence[Text]]]:
        names, was_stopped = self._names(sides, judge), any(trace.stopped for trace in sides.runs.traces)
        listed = [Text(_NAMES, [("", name) for name in each]) for each in names]
        if len(names[0]) != len(names[1]):
            yield _NAMES, listed
        for name, files in self._that_differ(sides, judge, names):
            key = split(os.path.basename(name)).shape
            if not was_stopped:
                yield key, [_text(name, file.entries()) for file in files]
            elif all(file.has_only_grown for file in files):  # its last line may be half written
                yield key, [_text(name, file.entries()[:-1]) for file in files]
        if len(names[0]) == len(names[1]) and not (sides.on_purpose or was_stopped):
            yield _NAMES, listed

    def _cut_short(self, sides: Sides) -> Iterator[Uncompared]:
        """Name the files of which no part can be compared, since the runs were stopped at different places."""
        judge = Judge(*sides.runs.traces, sides.noise)
        for name, files in self._that_differ(sides, judge, self._names(sides, judge)):
            if not all(file.has_only_grown and len(file.entries()) > 1 for file in files):
                yield Uncompared(name, "the runs were stopped before it was final", is_a_doubt=False)

    def compare(self, sides: Sides) -> Iterator[Remark]:
        ours, theirs = map(files_of, sides.runs.traces)
        for name in (name for name, file in {**ours, **theirs}.items() if file is None):
            yield Uncompared(name, "it could not be read")
        if all(trace.stopped and not (trace.ending and trace.ending.early) for trace in sides.runs.traces):
            yield from self._cut_short(sides)
        yield from super().compare(sides)


KIND = Files()
