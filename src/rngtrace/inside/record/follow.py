"""During a replay, break into the debugger at the first draw that differs from the recording."""

from __future__ import annotations

import sys
from typing import Any

from rngtrace.format.codec import unpack
from rngtrace.format.pins import ExpectedDraws
from rngtrace.inside.record.draws import LiveSlot
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.stacks import program_frames
from rngtrace.inside.record.system import say
from rngtrace.isolation.stdlib import inspect, os


class Follower:
    def __init__(self, expected: ExpectedDraws | None) -> None:
        self._sites = expected.sites if expected else []
        self._count = expected.count if expected else 0
        self._order = unpack(expected.order, "I", self._count) if expected else []
        self._digests = unpack(expected.digests, "H", self._count) if expected else []
        self._index = 0

    def __call__(self, slot: LiveSlot, digest: int) -> None:
        if slot.stack.bookkeeping:
            return
        index = self._index
        self._index += 1
        recorded = self._sites[self._order[index]] if index < self._count else None
        if recorded == slot.stack.signature and self._digests[index] == digest & 0xFFFF:
            return
        recorder.on_draw = None
        if recorded is None:
            what = "the recording ends before it"
        elif recorded == slot.stack.signature:
            what = "the recording had other arguments"
        else:
            what = f"the recording drew in {recorded.rpartition('<')[2]}"
        say(f"draw {index + 1} leaves the recording: {what}")
        _break()


def _break() -> None:
    frames = list(program_frames())
    frame: Any = next((frame for frame, code in frames if code.user), inspect.currentframe())
    if sys.breakpointhook is not sys.__breakpointhook__ or os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook()
        return
    import pdb

    # Opens the prompt on the user's frame as it stands; `set_trace` would stop in the tracer's own.
    debugger = pdb.Pdb()
    debugger.reset()
    debugger.botframe = frames[-1][0] if frames else frame
    debugger.interaction(frame, None)
    if debugger.quitting:
        raise SystemExit(1)
