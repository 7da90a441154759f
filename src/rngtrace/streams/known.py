"""Causes that are known before two runs are compared, and the streams that each accounts for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from typing import Protocol

from rngtrace.model import blame
from rngtrace.model.trace import Stream


class Varies(Enum):
    """What it is that changes from run to run, behind a cause."""

    ENTROPY = auto()
    SEED = auto()
    THREADS = auto()


class KnownCause(Protocol):
    @property
    def code(self) -> str: ...

    @property
    def varies(self) -> Varies | None: ...

    @property
    def streams(self) -> Sequence[Stream]: ...

    @property
    def thrown_away(self) -> bool:
        """Whether nothing follows from its streams' numbers."""


def _generator(stream: Stream) -> Hashable:
    return stream.process.name, stream.name or blame.seeding_chain(stream)


class KnownCauses:
    """A cause names streams of one run. Their twins in the other are recognised by where they come from."""

    def __init__(self, causes: Iterable[KnownCause]) -> None:
        self._by_root: dict[Stream, KnownCause] = {}
        self._by_missing_seed: dict[Hashable, KnownCause] = {}
        self._by_global_name: dict[str, KnownCause] = {}
        self._by_seeding: dict[Hashable, KnownCause] = {}
        self._by_generator: dict[Hashable, KnownCause] = {}
        for cause in causes:
            if cause.varies is Varies.ENTROPY:
                first = cause.streams[0]
                self._by_root.update(dict.fromkeys(cause.streams, cause))
                self._by_missing_seed.update(dict.fromkeys(map(blame.missing_seed_key, cause.streams), cause))
                if first.name:
                    self._by_global_name.setdefault(first.name, cause)
            elif cause.varies is Varies.SEED:
                self._by_seeding.update(dict.fromkeys(map(blame.seeding_chain, cause.streams), cause))
            elif cause.varies is Varies.THREADS:
                self._by_generator.update(dict.fromkeys(map(_generator, cause.streams), cause))

    def behind_seed(self, stream: Stream) -> KnownCause | None:
        """The cause that already names this stream's root."""
        root = stream.root
        if root.unseeded and root.first_use:
            return (
                self._by_root.get(root)
                or self._by_missing_seed.get(blame.missing_seed_key(root))
                or self._by_global_name.get(root.name or "")
            )
        return self._by_seeding.get(blame.seeding_chain(root)) if root.stack and self._by_seeding else None

    def race_over(self, stream: Stream) -> KnownCause | None:
        """A race over a generator also decides which of its seeds are ever drawn from."""
        return self._by_generator.get(_generator(stream)) if self._by_generator else None
