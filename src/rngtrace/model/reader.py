"""Build a `Trace` from a run's events."""

from __future__ import annotations

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rngtrace.errors import RngtraceError
from rngtrace.format.events import CommandEvent, ProcessEvent
from rngtrace.model import lineage
from rngtrace.model.files import Damage, Line, find_run, read_lines
from rngtrace.model.process_reader import ProcessReader
from rngtrace.model.trace import Ending, Process, Trace

_MAX_DAMAGE = 1000


def _take_file(trace: Trace, path: Path, lines: Iterable[Line | Damage], keep_draws: bool) -> Ending | None:
    """Add a file's processes to the trace. Return how the command ended, if this is the file that says so."""
    readers: list[ProcessReader] = []
    ending = None
    for line in lines:
        if isinstance(line, Damage):
            (trace.cut_lines if line.cut else trace.damage).append(f"{line.where}: {line.reason}")
        elif isinstance(event := line.event, CommandEvent):
            fields = event.status, event.stopped, event.output, event.lines, event.files, event.left, event.time
            ending = Ending(*fields, early=bool(event.early), steps=event.steps, behind=event.behind)
        else:
            if isinstance(event, ProcessEvent):
                readers.append(ProcessReader(trace, event, path, keep_draws))
                trace.processes.append(readers[-1].process)
            try:
                readers[-1].take(event)
            except LookupError:
                trace.damage.append(f"{path}:{line.number}: it refers to a line that is missing")
            except ValueError as error:
                trace.damage.append(f"{path}:{line.number}: {error}")
        if len(trace.damage) > _MAX_DAMAGE:
            raise RngtraceError(f"{path} has more than {_MAX_DAMAGE} damaged lines; the first is {trace.damage[0]}")
    tail = path.with_name(path.name.removesuffix(".gz").removesuffix(".jsonl") + ".tail")
    for reader in readers:
        reader.finish(tail if len(readers) == 1 else None)
    return ending


def _link_processes(trace: Trace) -> None:
    trace.processes.sort(key=lambda process: process.header.time)
    by_id: dict[str | None, list[Process]] = {}
    names: Counter[str] = Counter()
    for process in trace.processes:
        by_id.setdefault(process.header.id, []).append(process)
        names[process.name] += 1
        if names[process.name] > 1:  # from another host
            process.name += f"#{names[process.name]}"
    for process in trace.processes:
        launch = -1 if process.header.launch is None else process.header.launch
        for parent in by_id.get(process.header.parent, []):
            if parent is not process and process.launch is None:
                process.parent, process.launch = parent, parent.launches.get(launch)
        if process.launch and not process.role.only_forks:
            process.launch.joined = True


@contextmanager
def _nothing_collected() -> Iterator[None]:
    """Reading makes no garbage, and the collector would walk the growing trace again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def build_trace(folder: Path, files: Iterable[tuple[Path, Iterable[Line | Damage]]], keep_draws: bool = True) -> Trace:
    trace = Trace(str(folder))
    with _nothing_collected():
        endings = [_take_file(trace, path, lines, keep_draws) for path, lines in files]
        trace = replace(trace, ending=next(filter(None, endings), None))
        if not (trace.processes or trace.ending or trace.damage or trace.cut_lines):
            raise RngtraceError(f"{folder} is empty")
        _link_processes(trace)
        lineage.link_streams(trace)
    return trace


def read_trace(
    path: str | os.PathLike[str], progress: Callable[[float], None] | None = None, keep_draws: bool = True
) -> Trace:
    """`progress` is told now and then what share has been read.

    Without `keep_draws`, draws are only counted, so memory does not grow with them; such a trace can't be compared.
    """
    folder, files = find_run(path)
    total, done, told = sum(file.stat().st_size for file in files) or 1, 0, 0

    def count(size: int) -> None:
        nonlocal done, told
        done += size
        if progress and done - told > 1 << 18:
            told = done
            progress(min(done / total, 1.0))

    leaders_first = sorted(files, key=lambda file: not file.name.startswith(("main.", "rank-")))
    lines = ((file, read_lines(file, count if progress else None)) for file in leaders_first)
    return build_trace(folder, lines, keep_draws)
