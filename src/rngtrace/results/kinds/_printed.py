"""What standard output and standard error share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from weakref import WeakKeyDictionary

from rngtrace.contents.entries import Entry
from rngtrace.format.notes import A_LIBRARY
from rngtrace.libraries.known import LINES_OF_ONE_LEG
from rngtrace.libraries.profile import RANK
from rngtrace.model.produced import Printed, Printer
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Remark, Sides, Uncompared
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.lines import LineComparer
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.screen import shown
from rngtrace.results.text.texts import Order, Text

_OF_ONE_LEG = re.compile("|".join(LINES_OF_ONE_LEG))
BARS = "bars"
_VALUES_AND_SPACES = re.compile(r"[-+]?[\w.]*\d[\w.+-]*|\s+")


def takes_turns_by_chance(writer: Printer, trace: Trace) -> bool:
    """Return whether it is a worker. The main thread of the program, of a rank or of a command that it runs is none."""
    process = trace.by_name.get(writer.process)
    if writer.thread not in ("", A_LIBRARY):
        return True
    if process is None:
        return False
    is_a_command = process.launch is not None and process.launch.how == "subprocess" and not process.role.name
    return not (process.is_top or process.role is RANK or is_a_command)


def _words(entry: Entry) -> str:
    return _VALUES_AND_SPACES.sub("", entry[1])


def _last_with_these_words(entries: Sequence[Entry], counts: Counter[str]) -> list[Entry]:
    left, kept = counts.copy(), []
    for entry in reversed(entries):
        left[_words(entry)] -= 1
        if left[_words(entry)] >= 0:
            kept.append(entry)
    return kept[::-1]


class PrintedKind(TextKind):
    """Each writer's lines are a text of their own, and those of all workers are one."""

    noun: str  # such as "the output"
    ends_with_the_result = False  # so that in a resume, the last lines must agree even if their words don't

    def __init__(self) -> None:
        self._texts: WeakKeyDictionary[Trace, Mapping[Hashable, Text]] = WeakKeyDictionary()

    def printed(self, trace: Trace) -> Printed | None:
        raise NotImplementedError

    def _title(self, writer: Printer, trace: Trace) -> str:
        process = trace.by_name.get(writer.process)
        return f"{self.noun} of {process.name}" if process and process.is_one_of_several else self.noun

    def _read(self, trace: Trace, by_writer: Mapping[Printer, str]) -> Iterator[tuple[Hashable, Text]]:
        of_workers: tuple[list[Entry], list[Entry]] = [], []
        for writer, text in sorted(by_writer.items()):
            lines, bars = shown(text, trace.stopped)
            if takes_turns_by_chance(writer, trace):
                of_workers[0].extend(lines)
                of_workers[1].extend(bars)
                continue
            if writer.thread == A_LIBRARY:
                title = f"libraries' messages in {self._title(writer, trace)}"
                yield (writer.process, A_LIBRARY), Text(title, [*lines, *bars], Order.A_LIBRARYS)
                continue
            order = Order.IF_TIMED if writer.process else Order.UNLESS_A_SETS
            yield (writer.process, None), Text(self._title(writer, trace), lines, order, not writer.process)
            yield (writer.process, BARS), Text(self._title(writer, trace), bars, order, not writer.process)
        yield (None, None), Text(f"{self.noun} of a worker", of_workers[0], Order.ANY)
        yield (None, BARS), Text(f"{self.noun} of a worker", of_workers[1], Order.ANY)

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        if trace not in self._texts:
            printed = self.printed(trace)
            self._texts[trace] = dict(self._read(trace, (printed and printed.texts) or {}))
        return self._texts[trace]

    def _after_resume(self, texts: Sequence[Text], first_leg: Text, judges: Sequence[Judge]) -> list[Text]:
        """Pair each line of the resumed run with the whole run's that has the same words, counted from the end."""
        whole, resumed = (
            [entry for entry in text.entries if not _OF_ONE_LEG.fullmatch(entry[1])] for text in texts[:2]
        )
        ours, theirs = (LineComparer(None, texts[0], judge) for judge in judges)
        pairs = enumerate(zip(whole, first_leg.entries, strict=False))
        parted = (at for at, (one, other) in pairs if ours.steady_part(one[1], 0) != theirs.steady_part(other[1], 0))
        shared = next(parted, len(first_leg.entries))
        rest = whole[min(shared, len(whole) - self.ends_with_the_result) :]
        counts = Counter(map(_words, rest)) & Counter(map(_words, resumed))
        paired = [_last_with_these_words(each, counts) for each in (rest, resumed)]
        if not counts and self.ends_with_the_result and whole and resumed:
            paired = [list(whole[-1:]), list(resumed[-1:])]
        return [text._replace(entries=entries) for text, entries in zip(texts, paired, strict=False)]

    def aligned(self, sides: Sides, judge: Judge) -> Iterator[tuple[Hashable, Sequence[Text]]]:
        for key, texts in super().aligned(sides, judge):
            if not sides.earlier_legs:
                yield key, texts
            elif isinstance(key, tuple) and key[1] != BARS:  # a resumed run's bars count from elsewhere
                first_leg = sides.earlier_legs[0]
                done = self.texts(first_leg).get(key, texts[0]._replace(entries=()))
                yield (
                    key,
                    self._after_resume(texts, done, (judge, Judge(first_leg, first_leg, sides.noise))),
                )

    def compare(self, sides: Sides) -> Iterator[Remark]:
        ours, theirs = map(self.printed, sides.runs.traces)
        if not (ours and theirs) or ours.digest == theirs.digest:
            return
        if ours.texts is not None and theirs.texts is not None:
            yield from super().compare(sides)
        elif not any(trace.ending and trace.ending.early for trace in sides.runs.traces):
            yield Uncompared(self.title, "it differs, perhaps only in its noise, and is too long to keep")
