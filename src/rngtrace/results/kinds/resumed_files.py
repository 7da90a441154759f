"""The arrays in the files that both a whole run and the last leg of its resume have written, such as the last checkpoint.

The rest of those files differs in any resume: a log starts or goes on elsewhere, and a checkpoint holds the arguments.
"""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

from rngtrace.contents.entries import DIGEST, Entry
from rngtrace.model.produced import WrittenFile
from rngtrace.model.trace import Trace
from rngtrace.results.kind import Sides
from rngtrace.results.kinds import files
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.noise import Judge
from rngtrace.results.text.texts import Text
from rngtrace.results.text.tokens import split

# A generator may rightly be in another state, if nothing draws from it any more. The streams are compared apart.
_GENERATOR = re.compile(r"rng|random|generator_state", re.IGNORECASE)
_PROGRESS = re.compile(r"key `(global_)?(step|epoch|iter|iteration)s?(_num)?`")


def _arrays(entries: Sequence[Entry]) -> dict[Hashable, Entry]:
    """Return each array under its place, and its shape where that is known: a history may rightly start anew."""
    arrays = (entry for entry in entries if DIGEST in entry[1] and re.search(r"(array|[)\]]) " + DIGEST, entry[1]))
    return {
        (entry[0], entry[1].partition(DIGEST)[0]): entry for entry in arrays if not _GENERATOR.search(str(entry[0]))
    }


def _progress(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if _PROGRESS.fullmatch(str(entry[0]))]


def _below_its_folder(name: str) -> str:
    """The two commands may each have a folder of their own."""
    return name.partition(os.sep)[2] or name


def _paired(whole: Trace, resumed: Trace) -> Iterator[tuple[str, WrittenFile, WrittenFile]]:
    ours: Mapping[str, WrittenFile | None] = files.files_of(whole)
    moved = {_below_its_folder(name): file for name, file in ours.items() if name not in files.files_of(resumed)}
    for name, theirs in files.files_of(resumed).items():
        twin = ours.get(name) or moved.get(_below_its_folder(name))
        if twin and theirs and theirs.modified >= resumed.header.time and not _GENERATOR.search(os.path.basename(name)):
            yield name, twin, theirs


class ResumedFiles(TextKind):
    title, rank, shares_noise_with = "the arrays in the written files", 56, files.KIND.title

    def is_in(self, trace: Trace) -> bool:
        return bool(files.files_of(trace))

    def can_compare(self, sides: Sides) -> bool:
        return bool(sides.earlier_legs) and any(_paired(*sides.runs.traces))

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        return {}

    def aligned(self, sides: Sides, judge: Judge) -> Iterator[tuple[Hashable, Sequence[Text]]]:
        for name, one, other in _paired(*sides.runs.traces):
            # A checkpoint that is written every so many steps of a leg may last have been written at another step.
            if one.digest != other.digest and _progress(one.entries()) == _progress(other.entries()):
                ours, theirs = _arrays(one.entries()), _arrays(other.entries())
                shared = [key for key in ours if key in theirs]
                texts = [Text(name, [each[key] for key in shared]) for each in (ours, theirs)]
                yield split(os.path.basename(name)).shape, texts


KIND = ResumedFiles()
