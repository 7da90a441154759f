"""The lines that read a source. Each has a record in the draw log, and may be handed an earlier run's."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from sys import _getframe
from types import CodeType, FrameType

from xxhash import xxh3_64_hexdigest

from rngtrace.format.codec import plain, unpack
from rngtrace.format.events import SampleEvent, SiteEvent, SourceKind
from rngtrace.format.pins import reading_key
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.stacks import CODES, Code, code_of, current_stack, this_thread
from rngtrace.isolation.stdlib import linecache
from rngtrace.libraries.known import BOOKKEEPING, READ_FOR_THEIR_CALLER, TIMED_FOR_THEIR_CALLER, lookup

PASSING_ON: set[CodeType] = set()  # wrappers that the program's own work runs inside
_SAMPLES = 8
_MAX_CALLERS = 20_000
_append = speedups.append or recorder.log_draw


class LiveSite:
    def __init__(self, kind: SourceKind, key: str, function: Hashable, is_users: bool) -> None:
        self.id, self.key, self.is_users = next(recorder.ids), key, is_users
        self.function = function  # the same for the sites of one function, called from one line, in one thread
        self.pins = pins = recorder.pins.sources
        self.free = key in pins.free or kind in pins.free_kinds
        count, packed = recorder.pins.readings.get(reading_key(key, thread_name()), (0, ""))
        self.recorded = deque(unpack(packed, "q", count) if count and not self.free else ())
        self.calls = 0
        self._sampled: set[str] = set()

    def log(self, number: int) -> None:
        for shift in (0, 16, 32, 48):
            _append(self.id, number >> shift & 0xFFFF)

    def recall(self, natural: int) -> int:
        """The recording's next number, or else the one that came up; either goes on record."""
        number = self.recorded.popleft() if self.recorded else natural
        self.log(number)
        return number

    @property
    def wants_sample(self) -> bool:
        return len(self._sampled) < _SAMPLES and self.calls < 1000

    def sample(self, items: object, basis: object) -> None:
        digests = [xxh3_64_hexdigest(ascii(each).encode()) for each in (items, basis)]
        if digests[0] not in self._sampled:
            self._sampled.add(digests[0])
            recorder.emit(SampleEvent(site=self.id, items=digests[0], basis=digests[1]))


_by_caller: dict[Hashable, LiveSite | None] = {}
_by_key: dict[Hashable, LiveSite] = {}
recorder.on_change += [_by_caller.clear, _by_key.clear]


def _reader(frame: FrameType | None, kind: SourceKind) -> tuple[FrameType, Code] | None:
    """The frame that the source is read for. None for the tracer's reads, and the standard library's own."""
    while frame is not None:
        code = CODES.get(id(frame.f_code)) or code_of(frame)
        if not (code.ours or code.system):
            return frame, code
        passes_on = code.package in READ_FOR_THEIR_CALLER or (
            kind is SourceKind.CLOCK and code.package in TIMED_FOR_THEIR_CALLER
        )
        if not (code.wrapper or code.code in PASSING_ON or (code.system and passes_on)):
            break
        frame = frame.f_back
    return None


def is_read_for_the_program(kind: SourceKind, depth: int) -> bool:
    """Return False for a reading by the tracer, the compiler or the standard library. The wrapper is `depth` frames up."""
    return _reader(_getframe(depth).f_back, kind) is not None


def site_here(kind: SourceKind, call: str, on_record: bool = True, depth: int = 1) -> LiveSite | None:
    """Return the site of a reading, or None if it is to be left alone. The wrapper is `depth` frames up.

    A site that is not `on_record` stays out of the trace, and so is no candidate in a search.
    """
    if not recorder.on or recorder.lock.is_held():
        return None
    try:
        reader = _reader(_getframe(depth).f_back, kind)
    except Exception as error:
        recorder.fail(error)
        return None
    return _site_of(kind, call, on_record, *reader) if reader else None


@guarded
def _site_of(kind: SourceKind, call: str, on_record: bool, frame: FrameType, code: Code) -> LiveSite | None:
    user: FrameType | None = frame
    # A library may start a stopwatch as it is imported. That matters to telling noise, and not to a search.
    sees_imports = kind is SourceKind.CLOCK and not recorder.context.hooks_all_sources
    while user is not None and not (above := CODES.get(id(user.f_code)) or code_of(user)).user:
        if user.f_code.co_name == "<module>" and not above.module.endswith("main__") and not sees_imports:
            return None  # a library is being imported
        user = user.f_back
    caller = (call, code, frame.f_lasti, user and (above, user.f_lasti), this_thread.number)
    if caller not in _by_caller:
        if len(_by_caller) >= _MAX_CALLERS:
            _by_caller.clear()
        _by_caller[caller] = _declare(kind, call, on_record, frame, user)
    if site := _by_caller[caller]:
        site.calls += 1
    return site


def _name_of_line(frame: FrameType) -> str:
    """The user's lines go by their text, so that a replay finds them after a print was added above."""
    code, number = code_of(frame), frame.f_lineno or 0
    lines = [line.strip() for line in linecache.getlines(code.text_file)[:number]] if code.user else []
    line = f"{lines[-1]} #{lines.count(lines[-1])}" if 0 < number == len(lines) else number
    return f"{code.module.replace('__mp_main__', '__main__')} {frame.f_code.co_name} {line}"


def _declare(kind: SourceKind, call: str, on_record: bool, frame: FrameType, user: FrameType | None) -> LiveSite | None:
    code, thread = code_of(frame), thread_name()
    is_a_helper = user is None and thread is not None  # a library's thread, such as one that sends heartbeats
    if is_a_helper or not recorder.files or (not code.user and lookup(BOOKKEEPING, code.module, frame.f_code.co_name)):
        return None
    above = _name_of_line(user) if user and user is not frame else ""
    key = xxh3_64_hexdigest(plain(f"{call}|{_name_of_line(frame)}|{above}").encode())
    if (key, thread) not in _by_key:
        site = _by_key[key, thread] = LiveSite(kind, key, (frame.f_code, above, thread), code.user)
        if not on_record:
            return site
        stack = current_stack()
        depth = stack.codes.index(code) if code in stack.codes else 0
        recorder.emit(
            SiteEvent(
                id=site.id, source=kind, call=call, key=key, stack=recorder.stack_id(stack), depth=depth, thread=thread
            )
        )
    return _by_key[key, thread]
