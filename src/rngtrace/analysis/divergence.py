"""One place where two runs part. Whether it is a cause or an echo is decided later, in `causes`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from rngtrace.analysis.findings import Finding
from rngtrace.analysis.model import Process, Stream


@dataclass(eq=False)
class Divergence:
    code: str
    process: Process
    at: int  # how many draws that process had made
    cause: Hashable  # divergences with the same one are one finding
    describe: Callable[[list[Divergence]], Finding] | None = None
    evidence: Hashable | None = None  # what shows that it is no echo of something earlier
    known: Finding | None = None  # the finding that already explains it
    streams: tuple[Stream, ...] = ()
    harmless: bool = False  # a pin has undone it, so nothing follows from it
    last_resort: bool = False  # a cause only if nothing else differs
