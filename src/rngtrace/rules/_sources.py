"""How to word each kind of source, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rngtrace.format.events import SourceKind
from rngtrace.libraries.known import DETERMINISTIC_HELP
from rngtrace.model.blame import locate
from rngtrace.model.sources import OneThread, OtherValue, Source
from rngtrace.report.findings import Detail, DetailKind
from rngtrace.report.text import file_line
from rngtrace.rules import _kernels
from rngtrace.words import listing


class _Words(NamedTuple):
    noun: str
    label: str  # `{}` stands for the call
    help: str


STABLE_HASH_HELP = "use a stable hash, such as zlib.crc32(str(value).encode())"
_WORDS = {
    SourceKind.CLOCK: _Words(
        "the clock",
        "{} is read here",
        "keep the clock out of the result: use a fixed time or a setting here, and count steps, not seconds",
    ),
    SourceKind.SET_ORDER: _Words(
        "the order of a set",
        "a set's order is used here",
        "put the set through sorted() before using its order, with a key if it holds objects; "
        "dict.fromkeys(items) drops repeats and keeps the order",
    ),
    SourceKind.DIRECTORY_ORDER: _Words(
        "the order of a directory listing", "the file system chooses the order here", "put the listing through sorted()"
    ),
    SourceKind.COMPLETION_ORDER: _Words(
        "the order in which tasks complete",
        "{} gives tasks as they happen to finish",
        "take the results in the order in which the tasks were started, as map does, or sort them first",
    ),
    SourceKind.ENTROPY: _Words(
        "OS entropy", "{} is read here", "use a fixed value here, or draw one from a seeded generator"
    ),
    SourceKind.PID: _Words(
        "the process id", "{} is read here", "use the worker's or the task's index, not the process id"
    ),
    SourceKind.HASH: _Words(
        "hash(), which changes for strings in every run",
        "text is hashed here",
        STABLE_HASH_HELP,
    ),
    SourceKind.THREADS: _Words(
        "the timing of threads",
        "threads take turns differently in each run",
        "have each thread return its part, and put the parts together in a fixed order",
    ),
    SourceKind.KERNELS: _Words("a kernel that is not deterministic", "", DETERMINISTIC_HELP),
    SourceKind.ENV: _Words(
        "an env that has no seed",
        "its first reset has no seed",
        "pass a seed to the env's first reset: env.reset(seed=seed)",
    ),
    SourceKind.UNKNOWN: _Words(
        "something that can't be pinned",
        "",
        "look at what this line calls or reads: a native library that has a seed or an order of its own, "
        "memory that is read before it is written, or a file that changes",
    ),
}
_IN_A_LIBRARY = "this is inside {}: look for an argument of your call that fixes it, such as a name, a seed or a count"
_HASH_SEED_HELP = "until that is fixed there, set PYTHONHASHSEED=0, which holds the hashes of text still"


def noun_for(source: Source) -> str:
    return _WORDS[source.kind].noun


def _one_thread_help(how: OneThread) -> str:
    if how.parameter:
        return (
            f"it repeats if the pool has one thread: pass {how.parameter}=1. With more, their parts must be put "
            "together in a fixed order"
        )
    variables = "set " + listing(f"{name}=1" for name in how.variables)
    lines = listing(file_line(line.file, line.line) for line in how.lines)
    return f"it repeats on one thread: {f'change the number at {lines} to 1, and ' if lines else ''}{variables}"


def help_for(source: Source) -> str:
    frame, one_thread = source.place.frame, source.one_thread and _one_thread_help(source.one_thread)
    if source.kernels:
        return _kernels.help_for(source.kernels, one_thread or None)
    if one_thread or source.switch_help:
        return one_thread or source.switch_help
    if frame is None or frame.user:
        return _WORDS[source.kind].help
    if source.kind is SourceKind.HASH:
        return f"if you passed {frame.package} `hash`, {STABLE_HASH_HELP}. If the call is its own, {_HASH_SEED_HELP}"
    if source.kind is SourceKind.SET_ORDER:
        return f"if you passed {frame.package} a set, pass sorted() of it. If the set is its own, {_HASH_SEED_HELP}"
    return _IN_A_LIBRARY.format(frame.package)


def _of_value(value: OtherValue) -> str:
    if value.is_operation:
        return f"{value.name} gave other outputs from the same inputs"
    if not value.name:
        return "the runs take different ways from here"
    return f"{value.name if ' ' in value.name else f'`{value.name}`'} is the first value to differ"


def label_for(source: Source) -> str:
    if source.kernels:
        return _kernels.label_for(source.kernels)
    if source.is_in_a_pool:
        return "each task gets the numbers of whichever worker runs it"
    return _of_value(source.value) if source.value else _WORDS[source.kind].label.format(source.call)


def context_of(source: Source) -> Iterator[Detail]:
    if source.kernels:
        yield from _kernels.details_of(source.kernels, source.place.location)
    if value := source.value:
        if value.texts[0] != value.texts[1]:
            yield from (Detail(f"value {run + 1}", None, value.texts[run], DetailKind.PRIVATE) for run in (0, 1))
        elif value.name:
            yield Detail(
                "value 1", None, f"{value.texts[0]}; the runs differ in a part that is not shown", DetailKind.PRIVATE
            )
        if value.may_be_late:
            yield Detail("or earlier", None, "a long loop before this line was followed only for its first turns")
    yield from (Detail("same set", location) for location in source.also[:3])


def source_details(source: Source, label: str = "source") -> Iterator[Detail]:
    """Yield the lines that show the source, for a finding that points at another line first."""
    text = label_for(source) if source.place.frame else noun_for(source)
    yield Detail(label, source.place.location, text, DetailKind.QUOTED)
    if source.place.site is not source.place.frame:
        yield Detail("your call", locate(source.place.site), kind=DetailKind.QUOTED)
    yield from context_of(source)
