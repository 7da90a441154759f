"""The one recorder of this process: its open files, its draw log, and what to do when it fails."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import count
from threading import enumerate as live_threads
from threading import main_thread
from typing import Any, ParamSpec, TypeVar

from xxhash import xxh3_64_hexdigest

from rngtrace.errors import UnseededError
from rngtrace.format import FORMAT, events
from rngtrace.format.codec import plain
from rngtrace.format.short_lines import Pattern
from rngtrace.format.tail import BLOCK_DRAWS, COUNT, FAULT, FIRST, HEADER_BYTES, IDLE, SHORT_BLOCK_DRAWS
from rngtrace.inside.record import live
from rngtrace.inside.record.context import Context, program_name
from rngtrace.inside.record.drawlog import DrawLog
from rngtrace.inside.record.interruptions import Passing, PatientLock, is_from_signal_handler
from rngtrace.inside.record.pins import PinLookup
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.stacks import LiveStack, current_stack, registered_thread
from rngtrace.inside.record.system import absolute, read_file, say
from rngtrace.inside.record.writer import Pipeline, TraceFile
from rngtrace.isolation.stdlib import functools, os, time
from rngtrace.libraries.known import role_named
from rngtrace.libraries.profile import RANK
from rngtrace.usercode.notebooks import cell_source
from rngtrace.usercode.patched import as_patched
from rngtrace.version import __version__

P = ParamSpec("P")
T = TypeVar("T")


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.entropy: int | None = None  # for the seeding under way
        self.deferred: LiveStack | None = None  # who asked for a seeding that a library put off
        self.launch: Context | None = None  # for the child process being started
        self.watching = False  # inside an env's step or reset
        self.sampling = False  # inside a function that takes a JAX key
        self.waiting = False  # for a message from another process


thread_state = ThreadState()
# Not in the thread's state: each asyncio task has its own.
open_scopes: ContextVar[tuple[Any, ...]] = ContextVar("rngtrace_scopes", default=())


def thread_name() -> str | None:
    """None in the main thread."""
    thread = registered_thread()
    if thread is main_thread():
        return None
    return plain(thread.name) if thread else "native"


def scope_path() -> list[str]:
    return [scope.label for scope in open_scopes.get()]


class Recorder:
    def __init__(self) -> None:
        self.on = False
        self.failed = False
        self.ran_out_of_stack = False  # so something was not recorded
        self.lock = PatientLock()
        self.context = Context()
        self.files: list[TraceFile] = []
        self.log = DrawLog([], 0)
        self.pins = PinLookup()
        self.pid = os.getpid()
        self.process_id = os.urandom(8).hex()
        self.joined_as: str | None = None  # its id when it joined other ranks; a forked child has another
        self.ids = count(1)
        self.launches: Counter[str] = Counter()
        self.generation = 0  # grows whenever a file opens, which then knows nothing declared earlier
        self.facts: dict[tuple[str, str], events.Fact] = {}  # by kind and name
        self.on_change: list[Callable[[], None]] = []  # called when the log or the generation changes
        self.on_fork: Callable[[], None] = lambda: None
        self.on_draw: Callable[[Any, int], None] | None = None
        self.totals: dict[str, str] = {}  # for each watch, a wide digest of all its values so far
        self.next_tick = 0.0
        self._first_id = 0
        self._started = time.time()
        self._sources: set[str] = set()
        self._pipeline = Pipeline()
        self._share_log(self.log.memory)  # the hooks can be on before any file is open

    @property
    def is_a_rank(self) -> bool:
        return self.context.role == RANK.name or self.joined_as == self.process_id

    @property
    def _block_draws(self) -> int:
        return SHORT_BLOCK_DRAWS if self.context.short_blocks else BLOCK_DRAWS

    def emit(self, event: events.Event, to: Sequence[TraceFile] | None = None) -> None:
        with self.lock:
            event.at, event.time = self.log.position, time.time()
            line = self._pipeline.write(self.files if to is None else to, event)
        if self.context.log and self.files:
            live.hold_back(event, line)

    def emit_like(self, pattern: Pattern, id: int, rest: bytes) -> None:
        """The lock must be held."""
        header = self.log.header
        line = pattern.line(id, header[FIRST] + header[COUNT], time.time_ns() // 1000, rest)
        for file in self.files:
            file.write(line)

    def state_fact(self, fact: events.Fact) -> None:
        """Write an event to the open files and to all that open later."""
        stated = self.facts.get((fact.kind, fact.name))
        if stated is None or not vars(fact).items() <= vars(stated).items():
            self.facts[fact.kind, fact.name] = fact
            self.emit(fact)

    def stack_id(self, stack: LiveStack) -> int:
        if stack.generation != self.generation:
            stack.id = next(self.ids)
            for code in stack.codes:
                if code.user and code.file not in self._sources:
                    self._declare_source(code.file)
            started = self.stack_id(stack.started) if stack.started else None
            self.emit(events.StackEvent(id=stack.id, frames=stack.frames, started=started))
            stack.generation = self.generation
        return stack.id

    def _declare_source(self, file: str) -> None:
        self._sources.add(file)
        digest = None
        with Passing(OSError, ValueError):
            digest = xxh3_64_hexdigest(cell_source(file).encode(errors="replace") or read_file(as_patched(file)))
        if digest:
            self.emit(events.SourceFileEvent(file=plain(file), digest=digest))

    def log_draw(self, slot: int, digest: int) -> None:
        with self.lock:
            if slot < self._first_id:  # another thread changed the files while this one was drawing
                return
            if (now := time.time()) > self.next_tick:
                self.tick(now)
            log = self.log
            index = log.header[COUNT]
            if index >= self._block_draws:
                self.flush()
                index = 0
            log.slots[index] = slot
            log.digests[index] = digest & 0xFFFF
            log.header[COUNT] = index + 1

    def tick(self, now: float) -> None:
        """Date the draws well enough to order them across processes, in ever fewer lines as the run goes on."""
        in_company = self.context.parent or self.context.role or self.launches
        self.next_tick = now + max(0.005 if in_company else 0.05, (now - self._started) / 4000)
        speedups.set_next_tick(self.next_tick)
        self.emit(events.TickEvent())

    def _log_for_speedups(self, slot: int, digest: int) -> None:
        try:
            if self.on:
                self.log_draw(slot, digest)
        except Exception as error:
            self.fail(error)

    def _share_log(self, memory: memoryview | None) -> None:
        speedups.use_log(memory, 8 * COUNT, HEADER_BYTES, self._block_draws, self._first_id, self._log_for_speedups)

    def _start_log(self, first: int) -> None:
        """Nothing that was declared before is known to the open files."""
        self.log = DrawLog([file.stem for file in self.files if file.stores], first)
        self._first_id, self.totals = next(self.ids), {}
        self._share_log(self.log.memory)
        for changed in self.on_change:
            changed()

    def flush(self) -> None:
        if block := self.log.block():
            self.emit(block)
            self.log.clear()

    def set_idle(self, idle: bool) -> None:
        """A process that is killed while it waits for work has lost nothing."""
        self.log.header[IDLE] = idle

    def set_files(
        self, keep: list[TraceFile], folders: Sequence[str], context: Context, block: bool = False, failed: bool = False
    ) -> None:
        """End the files that are not in `keep`, and start one in each of `folders`."""
        with self.lock:
            self._share_log(None)
            self.flush()
            for file in self.files:
                if file not in keep:
                    running = [plain(thread.name) for thread in live_threads() if thread.daemon]
                    self.emit(
                        events.EndEvent(
                            failed=failed or None, running=running[:1000] or None, totals=self.totals or None
                        ),
                        [file],
                    )
                    file.close()
            self.log.remove_files()
            self.generation += 1
            self._sources.clear()
            self.files = list(keep)
            opened = [TraceFile(folder, context.name or "main", self.generation, context.stores) for folder in folders]
            self.files += opened
            self._start_log(self.log.position)
            self.context = context
            self._share_log(self.log.memory)  # again, since the size of a block goes by the context
            if opened:
                self.set_idle(role_named(context.role).serves)  # until its first task
                self.pins = PinLookup(context.pins, opened[-1].name)
                self.launches = Counter()
            for file in opened:
                self._write_header(file, block or None)
            if block:
                self.emit(events.BlockEvent(stack=self.stack_id(current_stack())), opened)

    def _write_header(self, file: TraceFile, block: bool | None) -> None:
        context = self.context
        script = sys.argv[0] if getattr(sys, "argv", None) else ""
        header = events.ProcessEvent(
            format=FORMAT,
            rngtrace=__version__,
            run=xxh3_64_hexdigest(plain(file.folder).encode()),
            id=self.process_id,
            name=plain(file.name),
            role=context.role,
            parent=context.parent,
            launch=context.launch,
            level=context.level,
            opens_objects=True,
            block=block,
            results=context.results or None,
            tail=file.stem in self.log.kept,
            pid=self.pid,
            python=sys.version.split()[0],
            program=plain(program_name(sys.orig_argv)),
            script=plain(absolute(script)) if script.endswith(".py") else None,
            hash_seed=hash_seed(),
            seed=None if context.seed is None or context.seed_is_a_pin else hex(context.seed),
            states=context.states or None,
            sketches=(context.sketches and not context.notes) or None,
        )
        for event in (header, *self.facts.values()):
            self.emit(event, [file])

    def become_child(self) -> None:
        """After a fork: let go of the parent's files and log without writing to them."""
        self.lock = PatientLock()
        self.pid = os.getpid()
        self.process_id = os.urandom(8).hex()
        for file in self.files:
            file.close()
        self.files = []
        self.generation += 1
        self._start_log(0)

    def absorb(self, error: BaseException) -> None:
        """What `guarded` does with an error."""
        if isinstance(error, UnseededError) or not isinstance(error, Exception):
            raise error
        self.fail(error)

    def fail(self, error: BaseException) -> None:
        """A fault in the tracer costs the trace and one warning, never the program's run."""
        if is_from_signal_handler(error):  # the program's own, which only happened to land here
            raise error
        if self.failed:
            return
        self.on, self.failed = False, True
        self._share_log(None)
        self.log.header[FAULT] = 1
        reason = plain(f"{type(error).__name__}: {error}")
        say(f"tracing has stopped, and the program runs on ({reason})")
        for file in self.files:
            with Passing(Exception):
                # Without the lock, which may be the very trouble.
                self._pipeline.write([file], events.FaultEvent(reason=reason, at=self.log.position, time=time.time()))


def hash_seed() -> str | None:
    value = os.environ.get("PYTHONHASHSEED", "")
    return value if value.isdigit() and not sys.flags.ignore_environment else None


recorder = Recorder()


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """For the tracer's entry points: do nothing while tracing is off, and never raise into the program."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        if not recorder.on:
            return None
        try:
            # `random` reseeds itself after a fork, possibly before the tracer's own handler has run.
            if recorder.pid != os.getpid():
                recorder.on_fork()
                if not recorder.on:
                    return None
            with recorder.lock:
                result = function(*args, **kwargs)
            if recorder.context.log and not recorder.lock.is_held():
                live.publish(recorder.context.log)
            return result
        except UnseededError:
            raise
        except RecursionError:  # there is no room for a call here, either
            recorder.ran_out_of_stack = True
            return None
        except Exception as error:
            recorder.fail(error)
            return None

    return call


def guarded_in_a_loop(function: Callable[P, T]) -> Callable[P, T | None]:
    """A quicker `guarded`, for a function that is no method and gets no keywords."""
    quickly = speedups.call_guarded
    return functools.partial(quickly, recorder, function, guarded(function)) if quickly else guarded(function)


def unlocked(function: Callable[P, T]) -> Callable[P, T | None]:
    """Like `guarded`, for work that may wait for a device or run the program's code, and writes nothing itself."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs) if recorder.on else None
        except UnseededError:
            raise
        except RecursionError:  # there is no room for a call here, either
            recorder.ran_out_of_stack = True
            return None
        except Exception as error:
            recorder.fail(error)
            return None

    return call
