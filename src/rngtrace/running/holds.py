"""Things that vary between runs, and how to hold each still."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from rngtrace.format import SEED_VARIABLE
from rngtrace.format.pins import Pins, SourcePins
from rngtrace.model.trace import Stream, Trace
from rngtrace.rules._rule import Cause
from rngtrace.running import pinning
from rngtrace.streams.known import Varies


@dataclass
class Holds:
    """All that a run is handed."""

    streams: list[Stream] = field(default_factory=list)  # of the recording, which it is to start alike
    variables: dict[str, str] = field(default_factory=dict)
    sources: SourcePins | None = None  # with these, it is traced at level `sources`
    tracer: dict[str, Any] = field(default_factory=dict)  # fields of its context


class Source(Protocol):
    def hold(self, holds: Holds) -> None: ...


@dataclass(eq=False)
class Streams:
    """Entropy, or seeds: either is held by handing out what these streams of the recording started from."""

    streams: Sequence[Stream]

    def hold(self, holds: Holds) -> None:
        holds.streams += self.streams


def _choose_hash_seed(seed: int | None = None) -> str:
    given = os.environ.get("PYTHONHASHSEED", "")
    if given.isdigit():
        return given
    return str(1 + secrets.randbelow((1 << 32) - 1) if seed is None else seed % (1 << 32))


@dataclass(eq=False)
class HashSeed:
    value: str = field(default_factory=_choose_hash_seed)

    def hold(self, holds: Holds) -> None:
        holds.variables["PYTHONHASHSEED"] = self.value

    @staticmethod
    def for_a_run(seed: int | None, wanted: bool) -> dict[str, str]:
        """The variable, if the run has a `--seed` or is `wanted` on record. One that the user has set stands."""
        return {"PYTHONHASHSEED": _choose_hash_seed(seed)} if wanted or seed is not None else {}


@dataclass(eq=False)
class Variables:
    values: Mapping[str, str]

    def hold(self, holds: Holds) -> None:
        holds.variables.update(self.values)


@dataclass(eq=False)
class Readings:
    """Clocks, orders and the like: held as `recording` read them, but for what `pins` sets free."""

    recording: Trace
    pins: SourcePins

    def hold(self, holds: Holds) -> None:
        holds.sources = SourcePins(**vars(self.pins), readings=pinning.readings(self.recording))


@dataclass(eq=False)
class MadeUpEntropy:
    """The key from which one check's experiments derive what they get in place of OS entropy.

    The secret travels in a variable, which a program may log, and the salt in the pins' file, which a kill may leave
    behind. Neither is of any use alone.
    """

    secret: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    salt: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    def hold(self, holds: Holds) -> None:
        holds.tracer["secret"] = self.secret


@dataclass(eq=False)
class TracerSettings:
    """Hold all entropy still by deriving it from `seed`, unless the user has given a seed of their own."""

    seed: int
    others: Mapping[str, Any]

    def hold(self, holds: Holds) -> None:
        holds.tracer.update(self.others)
        if not os.environ.get(SEED_VARIABLE):
            holds.tracer.update(seed=self.seed, seed_is_a_pin=True)


def source_of(cause: Cause, recording: Trace) -> Streams | None:
    """What to hold so that this cause makes no difference, if `recording` shows how."""
    if cause.varies not in (Varies.ENTROPY, Varies.SEED):
        return None
    processes = set(recording.processes)
    streams = [stream for stream in cause.streams if stream.process in processes and pinning.can_pin(stream)]
    return Streams(streams) if streams else None


class Lookout(NamedTuple):
    """When to stop a run before its end."""

    until: Callable[[Trace], bool] | None  # asked now and then about what there is of it so far
    within: float  # seconds, after which it is about to end anyway
    limit: float | None = None  # after which it is taken to hang. With one, it is an experiment, and is not shown


class Variant(NamedTuple):
    """One way to run the program."""

    purpose: str
    held: Sequence[Source] = ()
    recording: Trace | None = None  # the run that the held streams are from
    lookout: Lookout | None = None
    program: Any = None  # a command or a function, in place of the runner's own
    leaves_files: bool = False  # the next run goes on with the files that this one has written

    def holds(self) -> Holds:
        holds = Holds()
        for source in self.held:
            source.hold(holds)
        return holds

    def pins(self, holds: Holds) -> Pins | None:
        pins = pinning.build(self.recording, holds.streams) if self.recording else None
        if pins and holds.sources:
            pins.sources = holds.sources
        return pins
