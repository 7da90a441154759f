"""The seed lineage, with like siblings folded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from rngtrace.format.codec import encode_path_part, encode_seed
from rngtrace.format.events import Origin
from rngtrace.format.frames import Frame, Location, Stack
from rngtrace.libraries.bookkeeping import reason_for_draw
from rngtrace.model import blame
from rngtrace.model.trace import Derivation, Stream, Trace
from rngtrace.report.markup import paint_html, preformatted
from rngtrace.report.terminal import Paint, no_colour
from rngtrace.report.text import file_line, short_path
from rngtrace.words import listing, plural

_FOLD_FROM = 7
_MAX_DEPTH = 40
_MAX_HTML_LINES = 400
_LINKS = {"value": "seeded by a draw", "fork": "forked", "copy": "copy", "restore": "restored", "jump": "jumped"}


def seeding_frame(stack: Stack) -> Frame | None:
    """Who asked for the seeding: past the machinery, and past a library's own seeding helpers."""
    depth = blame.acting(stack).depth
    while depth + 1 < len(stack) and not stack[depth].user and "seed" in stack[depth].module.rpartition(".")[2]:
        depth += 1
    return stack[depth] if stack else None


def seed_text(stream: Stream) -> str:
    if stream.source is Origin.NEVER_SEEDED:
        return "never seeded"
    if stream.source is Origin.UNKNOWN:
        return "origin unknown"
    if stream.seed is None:
        return ""
    if stream.source is Origin.ENTROPY or (stream.derived and stream.unseeded):
        return "OS entropy"
    return f"{'default ' * (stream.source is Origin.CONSTANT)}seed {stream.shown_seed}"


def path_text(path: tuple[int, ...]) -> str:
    return str(path) if path else ""


def _is_incidental(unused: Stream) -> bool:
    """Whether a stream that the program never drew from is also no part of how its seeds flow."""
    by_library = reason_for_draw(unused.stack)
    return unused.unseeded or by_library is not None or (unused.inherited and bool(unused.slots))


@dataclass
class Node:
    streams: list[Stream]  # more than one if they are folded
    draws: int
    children: list[Node]
    beyond: int = 0  # descendants past the depth that is shown

    @property
    def first(self) -> Stream:
        return self.streams[0]

    @property
    def made_at(self) -> Location | None:
        return blame.locate(seeding_frame(self.first.stack))

    @property
    def title(self) -> str:
        count = len(self.streams)
        return self.first.title if count == 1 else f"{count:,} x {self.first.title}"

    @property
    def seed(self) -> str:
        first, last = (f"{seed_text(s)} {path_text(s.path)}".strip() for s in (self.first, self.streams[-1]))
        return first if first == last else f"{first} ... {last.removeprefix(seed_text(self.first) + ' ')}"

    def facts(self, counted: bool) -> list[str]:
        place = self.made_at
        facts = [_LINKS.get(self.first.link or "", ""), file_line(place.file, place.line) if place else ""]
        if any(stream.process.is_one_of_several for stream in self.streams):
            facts.append(f"in {listing((stream.process.name for stream in self.streams), 2)}")
        if self.draws:
            facts.append(plural(self.draws, "draw") if counted else "drawn from")
        if self.beyond:
            facts.append(f"{plural(self.beyond, 'more descendant')}")
        return [fact for fact in facts if fact]

    def to_dict(self, counted: bool) -> dict[str, Any]:
        first, place = self.first, self.made_at
        return {
            "name": first.title,
            "count": len(self.streams),
            "library": first.library,
            "source": first.source.value,
            "seed": None if first.seed is None else encode_seed(first.seed),
            "path": list(map(encode_path_part, first.path)),
            "link": first.link.value if first.link else None,
            "from_entropy": first.unseeded,
            "made_at": place and place._asdict(),
            "process": first.process.name,
            "draws": self.draws if counted else None,
            "children": [child.to_dict(counted) for child in self.children],
        }


class Tree:
    """A run's streams under their parents. With `everything`, nothing is left out or folded."""

    def __init__(self, trace: Trace, everything: bool = False) -> None:
        self.counted = trace.counts_draws
        self._everything = everything
        self._children: dict[Stream | None, list[Stream]] = defaultdict(list)
        for stream in trace.streams:
            self._children[stream.parent].append(stream)
        roots = self._children[None]
        shown = [root for root in roots if everything or root.first_use or not _is_incidental(root)]
        self.left_out = len(roots) - len(shown)
        self.roots = self._nodes(shown, 0)

    def _nodes(self, streams: list[Stream], depth: int) -> list[Node]:
        alike: dict[Hashable, list[Stream]] = defaultdict(list)
        for stream in streams:
            alike[
                stream.title, stream.source, stream.link, stream.unseeded, blame.locate(seeding_frame(stream.stack))
            ].append(stream)
        groups = []
        for group in alike.values():
            groups += [group] if len(group) >= _FOLD_FROM and not self._everything else [[stream] for stream in group]
        return [self._node(group, depth) for group in sorted(groups, key=lambda group: group[0].time)]

    def _node(self, streams: list[Stream], depth: int) -> Node:
        children = [child for stream in streams for child in self._children[stream]]
        # A SeedSequence and the one generator made from it read as one thing.
        built = [child for child in children if child.link is Derivation.SEQUENCE]
        if built and not self._everything and [child.parent for child in built] == streams:
            node = self._node(built, depth)
            below = [child for child in children if child.link is not Derivation.SEQUENCE]
            node.children += self._nodes(below, depth + 1) if depth < _MAX_DEPTH else []
            return node
        draws = sum(stream.draws for stream in streams)
        if depth < _MAX_DEPTH:
            return Node(streams, draws, self._nodes(children, depth + 1))
        beyond = 0
        while children:
            beyond += len(children)
            children = [child for stream in children for child in self._children[stream]]
        return Node(streams, draws, [], beyond)

    def walk(self) -> Iterator[tuple[str, int, Node]]:
        """Each node in reading order, with the lines that lead to it and its depth."""

        def below(node: Node, margin: str, depth: int) -> Iterator[tuple[str, int, Node]]:
            for child in node.children:
                last = child is node.children[-1]
                yield margin + ("└─ " if last else "├─ "), depth, child
                yield from below(child, margin + ("   " if last else "│  "), depth + 1)

        for root in self.roots:
            yield "", 0, root
            yield from below(root, "", 1)

    def render(self, paint: Paint = no_colour, most: int | None = None) -> str:
        lines = []
        for margin, _, node in self.walk():
            mark = paint("error", "! ") if node.first.unseeded else ""
            parts = (
                paint("bold", node.title),
                node.seed and paint("", node.seed),
                paint("dim", ", ".join(node.facts(self.counted))),
            )
            lines.append(paint("dim", margin) + mark + "  ".join(filter(None, parts)))
        if most is not None and len(lines) > most:
            lines[most:] = [f"... and {plural(len(lines) - most, 'more line')}; see `rngtrace tree`"]
        notes = ["! descends from OS entropy"] if any(node.first.unseeded for node in self.roots) else []
        if self.left_out:
            notes.append(
                f"{plural(self.left_out, 'stream')} that the program never drew from, or only a library did, left out"
            )
        return "\n".join(
            [*(lines or ["no streams"]), *([""] if notes else []), *(paint("dim", note) for note in notes)]
        )

    def to_dict(self) -> dict[str, Any]:
        return {"streams": [root.to_dict(self.counted) for root in self.roots], "left_out": self.left_out}

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return preformatted(self.render(paint_html, _MAX_HTML_LINES))


def run_html(trace: Trace) -> str:
    """How a run shows in Jupyter: its counts, and the top of its tree."""
    counts = [plural(sum(bool(stream.series) for stream in trace.streams), "stream") + " drawn from"]
    if trace.counts_draws:
        counts.append(plural(trace.draws, "draw"))
    counts.append(plural(len(trace.processes), "process", "processes"))
    heading = f"{paint_html('bold', short_path(trace.path))}: {', '.join(counts)}"
    return preformatted(f"{heading}\n\n{Tree(trace).render(paint_html, 30)}")
