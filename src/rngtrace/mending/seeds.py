"""Choose what to write as a new seed, so that its stream follows the program's seed and is like no other.

Where a line seeds many streams, a loop's counter or a worker's number is mixed in, or each seed is drawn. Numbers are
mixed in steps of a thousand: with `seed + rank`, the runs with seeds 0 and 1 would share a stream.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rngtrace.format.events import Origin
from rngtrace.libraries.known import PROFILES
from rngtrace.mending.imports import code
from rngtrace.mending.own_seed import constant_seed, named_seeds
from rngtrace.mending.program import UserCode
from rngtrace.mending.scopes import counter_of, enclosing_loops, parameters_of, scopes_around, unused_name
from rngtrace.mending.script import Edit, Script
from rngtrace.mending.starts import starts_before
from rngtrace.model.trace import Stream
from rngtrace.usercode.syntax import Function, name_of

_NUMBERS_ITS_CALL = re.compile(r"(?i)(?:\w+_)?(?:rank|i|idx|index|id|task|worker|shard|epoch|episode|trial|fold|run)")
_SEEDS_TRIED = 2


class NewSeed(NamedTuple):
    text: str
    needs: Sequence[Edit] = ()


class Need(NamedTuple):
    """A place that needs a seed."""

    script: Script
    node: ast.AST
    stream: Stream  # the one that it is for, as a run had it
    is_one_of_many: bool = False
    takes_a_list: bool = False  # of numbers, which the library then mixes
    base: str | None = None  # the seed that it has, if that only lacks a number of its own
    is_handed_on: bool = False  # to a library, which makes streams of its own from it
    but: str = ""  # a seed that has turned out to be None
    ran_once: bool = False  # though it is in a loop, which other arguments may make longer


def mixed(seed: str, parts: Sequence[str], takes_a_list: bool = False) -> str:
    if not parts:
        return seed
    if seed.isdigit() and parts[0].isdigit() and not parts[1:]:
        return str(int(seed) + int(parts[0]))
    if takes_a_list:
        return f"[{', '.join((seed.strip('[]') if seed.startswith('[') else seed, *parts))}]"
    steps = [1000 ** (len(parts) - at) for at in range(len(parts))]
    terms = [
        str(int(part) * step) if part.isdigit() else f"{step} * {part}" for part, step in zip(parts, steps, strict=True)
    ]
    constant = sum(int(term) for term in (seed, *terms) if term.isdigit())
    rest = [term for term in (seed, *terms) if not term.isdigit()]
    at = 0 if seed.isdigit() else 1
    return " + ".join((*rest[:at], *([str(constant)] if constant else []), *rest[at:]))


def counters_around(script: Script, node: ast.AST) -> tuple[list[str], list[Edit]]:
    """Return the counters of all the loops around it, and the edits that name those called `_`; or none at all."""
    counters = [counter_of(loop) for loop in enclosing_loops(script, node)]
    if None in counters or sum(bool(each and each.id == "_") for each in counters) > 1:
        return [], []
    name = unused_name(script, "i", "index", "number")
    named = [each for each in counters if each]
    return [name if each.id == "_" else each.id for each in named], [
        script.replace(c, name) for c in named if c.id == "_"
    ]


def _numbering_parameters(script: Script, node: ast.AST) -> Iterator[str]:
    functions = [scope for scope in scopes_around(script, node) if isinstance(scope, Function | ast.Lambda)]
    names = [name for function in functions for name in parameters_of(function)]
    yield from filter(_NUMBERS_ITS_CALL.fullmatch, names)


def _is_given_replicates(script: Script, function: Function) -> bool:
    """Return whether it is mapped over something like `[size] * repeats`, so that its argument tells no task apart."""
    for call in (each for each in script.all(ast.Call) if function.name in map(name_of, each.args)):
        for node in ast.walk(call):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
                return True
            if isinstance(node, ast.comprehension) and name_of(node.target) == "_":
                return True
    return False


class _Chooser:
    def __init__(self, program: UserCode, need: Need, earlier: Sequence[Stream]) -> None:
        self._program, self._need, in_a_worker = program, need, bool(need.stream.process.parent)
        named = [need.base] if need.base else named_seeds(program, need.script, need.node, in_a_worker)
        self._named = [seed for seed in named if seed != need.but][:_SEEDS_TRIED]
        self._constant = [] if need.base else list(filter(None, [constant_seed(program)]))
        seeded = [each for each in program.trace.streams if each.source is Origin.SEED and each.first_use]
        seeded = [each for each in seeded if not each.unseeded and each not in program.varying and self._is_alike(each)]
        self._taken = {str(each.seed) for each in seeded}
        others = (bool(seeded) and not need.base) + sum(
            map(self._is_alike, earlier)
        )  # how many may have the plain seed
        self._number = 0 if need.is_handed_on else others

    def _is_alike(self, other: Stream) -> bool:
        """Return whether one seed would give both the same numbers. An env and its spaces have one by custom."""
        stream = self._need.stream
        kinds = [(each.library, each.is_sequence or each.type) for each in (stream, other)]
        return kinds[0] == kinds[1] and stream.owner_kind in (None, other.owner_kind) and not stream.name

    def _mixed(self, seed: str, *parts: str, number: int = 0) -> str:
        number += self._number
        while seed.isdigit() and number and not parts and str(int(seed) + number) in self._taken:
            number += 1
        return mixed(seed, [str(number), *parts] if number else parts, self._need.takes_a_list)

    @property
    def _may_draw(self) -> bool:
        """Chance would decide which thread or task gets which number."""
        stream = self._need.stream
        return not (stream.in_a_pool or stream.thread or stream.name)

    def _drawn(self) -> Iterator[NewSeed]:
        stream = self._need.stream
        if not self._may_draw:
            return
        seeded = (each for each in stream.process.streams.values() if each.name and each.source is Origin.SEED)
        stable = [each for each in seeded if each.time < stream.time and each not in self._program.varying]
        for each in sorted(stable, key=lambda each: each.library != stream.library):
            if each.device == "cpu" and (draw := each.profile.spelling.draw_a_seed):
                yield NewSeed(code(draw))
                return

    def _drawn_once_seeded(self) -> Iterator[NewSeed]:
        stream = self._need.stream
        own = stream.profile.spelling
        spelling = own if own.draw_a_seed else PROFILES["random"].spelling
        if self._may_draw and not (stream.process.parent or any(self._drawn())):
            for start in starts_before(self._program, stream.stack, stream.process, stream.time):
                yield NewSeed(code(str(spelling.draw_a_seed)), [start.put(code(str(spelling.seed_global), start.seed))])

    def for_one(self) -> Iterator[NewSeed]:
        need = self._need
        yield from (NewSeed(self._mixed(seed)) for seed in self._named)
        if need.script.function_around(need.node):  # a number in there would not follow the program's seed
            yield from self._drawn()
        yield from (NewSeed(self._mixed(seed)) for seed in self._constant)
        yield from (NewSeed(self._mixed(seed, number=1)) for seed in (self._named or self._constant)[:1])
        yield from self.for_many()

    def for_many(self) -> Iterator[NewSeed]:
        need, seeds = self._need, [*self._named, *self._constant][:_SEEDS_TRIED]
        counters, renamings = counters_around(need.script, need.node)
        if counters and (need.takes_a_list or len(counters) + bool(self._number) <= 2):
            yield from (NewSeed(self._mixed(seed, *counters), renamings) for seed in seeds[:1])
        function = need.script.function_around(need.node)
        if function and not (counters or need.base or need.ran_once):  # each call may be given a seed of its own
            yield from (NewSeed(self._mixed(seed)) for seed in self._named[:1] if seed in parameters_of(function))
        yield from self._drawn()
        for number in _numbering_parameters(need.script, need.node):
            yield from (NewSeed(self._mixed(seed, number, *counters), renamings) for seed in seeds)
        yield from self._drawn_once_seeded()
        if function and seeds and (need.stream.process.parent or need.stream.thread):
            for task in () if _is_given_replicates(need.script, function) else parameters_of(function)[:1]:
                yield NewSeed(self._mixed(seeds[0], task))  # if that is a number
                yield NewSeed(code("`zlib.crc32`(repr(({}, {})).encode())", seeds[0], task))


def seeds_for(program: UserCode, need: Need, earlier: Sequence[Stream] = ()) -> Iterator[NewSeed]:
    """Yield seeds to try. `earlier` are the streams that get theirs from the same patch."""
    chooser = _Chooser(program, need, earlier)
    if need.ran_once:
        return chain(chooser.for_many(), chooser.for_one())
    return chooser.for_many() if need.is_one_of_many else chooser.for_one()
