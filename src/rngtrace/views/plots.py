"""Plots of a run. They are bare figures, so they touch neither pyplot's state nor a display."""

from __future__ import annotations

import functools
import io
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from rngtrace.diagnosis.rulebook import code_of
from rngtrace.extras import require
from rngtrace.model.trace import Stream, Trace, unpack_block
from rngtrace.report.findings import Size
from rngtrace.report.text import file_line, safe, short_path
from rngtrace.streams.divergence import Divergence
from rngtrace.views.tree import Tree, seeding_frame
from rngtrace.words import plural

_RED, _BLUE, _GREY = "#d6392f", "#3f76d4", "#8a8f98"
_PALETTE = ("#3f76d4", "#e08a1e", "#2a8c4a", "#9157c9", "#1b8a9b", "#a0643c", "#d463a8")
_QUANTITY_COLOURS = {"outputs": _PALETTE[0], "gradients": _PALETTE[1], "weights": _PALETTE[2]}
_MAX_NODES = 40
_POINTS = 300
_OTHERS = "all other streams"


def to_svg(figure: Any) -> str:
    text = io.StringIO()
    with require("matplotlib", "report").rc_context({"svg.hashsalt": "rngtrace"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return text.getvalue()[text.getvalue().index("<svg") :]


@functools.cache
def _figure_class() -> Any:
    def png(figure: Any) -> bytes:
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
        return image.getvalue()

    # A notebook shows a bare figure only if pyplot happens to be loaded.
    return type("Figure", (require("matplotlib.figure", "report").Figure,), {"_repr_png_": png})


def _figure(height: float) -> Any:
    return _figure_class()(figsize=(10, height), layout="constrained")


def _literal(text: str, most: int = 70) -> str:
    """A pair of dollar signs would start mathematics, and a leading underscore hide a legend entry."""
    text = safe(text if len(text) <= most else f"{text[: most - 3]}...").replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def plot_tree(tree: Tree) -> Any:
    rows = list(islice(tree.walk(), _MAX_NODES + 1))
    figure = _figure(0.6 + 0.27 * max(min(len(rows), _MAX_NODES), 1))
    axes = figure.subplots()
    parents: dict[int, int] = {}
    for row, (_, depth, node) in enumerate(rows[:_MAX_NODES]):
        parents[depth] = row
        if depth:
            axes.plot(
                [depth - 1, depth - 1, depth], [parents[depth - 1], row, row], color=_GREY, linewidth=0.8, zorder=1
            )
        colour = _RED if node.first.unseeded else _BLUE
        axes.plot(depth, row, "o", color=colour, markerfacecolor=colour if node.draws else "white", zorder=2)
        text = "   ".join(filter(None, (node.title, node.seed, ", ".join(node.facts(tree.counted)))))
        axes.text(depth + 0.5, row, _literal(text, 125), verticalalignment="center", fontsize=9, clip_on=True)
    more = f"; the first {_MAX_NODES} lines" if len(rows) > _MAX_NODES else ""
    axes.set_title(f"Seed lineage (red: from OS entropy; hollow: never drawn from{more})", loc="left", fontsize=10)
    axes.set(xlim=(-0.5, 40), ylim=(max(min(len(rows), _MAX_NODES), 1) - 0.4, -0.6))
    axes.set_axis_off()
    return figure


def _name(stream: Stream) -> str:
    """Streams from one place share a curve."""
    frame = None if stream.name or stream.label else seeding_frame(stream.stack)
    return stream.title + (f" at {file_line(frame.file, frame.line)}" if frame else "")


def _curves(trace: Trace, names: list[str]) -> dict[str, tuple[list[float], list[int]]]:
    """Draws so far against seconds, for each of `names` and for the rest together."""
    start = trace.header.time if trace.processes else 0
    counts: dict[str, Counter[float]] = {}
    for process in trace.processes:
        named = {s.id: _name(s.stream) for s in process.slots.values() if s.stream and not s.bookkeeping}
        named = {number: name if name in names else _OTHERS for number, name in named.items()}
        step = max(sum(block.count for block in process.blocks) // _POINTS, 1)
        for block in process.blocks:
            order = unpack_block(block)[0]
            for offset in range(0, block.count, step):
                seconds = process.time_at(block.first + min(offset + step, block.count) - 1) - start
                for number, count in Counter(order[offset : offset + step]).items():
                    if number in named:
                        counts.setdefault(named[number], Counter())[seconds] += count
    curves = {}
    for name in (name for name in (*names, _OTHERS) if name in counts):
        seconds_so_far, totals = [min(counts[name])], [0]
        for seconds, count in sorted(counts[name].items()):
            seconds_so_far.append(seconds)
            totals.append(totals[-1] + count)
        curves[name] = (seconds_so_far, totals)
    return curves


def _busiest(*traces: Trace) -> list[str]:
    """Unseeded streams come first: they are what a reader is looking for, however little they draw."""
    draws: Counter[tuple[bool, str]] = Counter()
    for stream in (stream for trace in traces for stream in trace.streams if stream.series):
        draws[stream.unseeded, _name(stream)] += stream.draws
    ranked = sorted(draws, key=lambda key: (not key[0], -draws[key]))
    return list(dict.fromkeys(name for _, name in ranked))[: len(_PALETTE)]


def _draw(axes: Any, trace: Trace, names: list[str], title: str) -> None:
    unseeded = {_name(stream) for stream in trace.streams if stream.unseeded and stream.series}
    curves = _curves(trace, names)
    for name, (seconds, totals) in curves.items():
        colour = _PALETTE[names.index(name)] if name in names else _GREY
        label = _literal(name) + (" (unseeded)" if name in unseeded else "")
        style = "--" if name in unseeded else "-"
        axes.step(
            seconds, totals, style, where="post", color=colour, label=label, marker="o", markersize=4, markevery=[-1]
        )
    if not curves:
        why = "no draws" if trace.counts_draws else "level `seeds` does not count draws"
        axes.text(0.5, 0.5, why, transform=axes.transAxes, horizontalalignment="center")
    axes.set_title(_literal(title), loc="left", fontsize=10)
    axes.set_xlabel("seconds since the start")
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _legend(figure: Any) -> None:
    handles = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    figure.axes[0].set_ylabel("draws so far")
    figure.axes[0].set_ylim(bottom=0)


def _log_scale(axes: Any, errors: Sequence[float], rounding: float | None) -> float:
    """Return where to draw an error of zero, which a logarithmic scale lacks."""
    least = min([*filter(None, errors), rounding or 1]) / 10
    axes.set_yscale("log")
    axes.set_ylim(least / 2, max([*errors, rounding or 0, least]) * 10)
    if rounding:
        axes.axhline(rounding, color=_GREY, linestyle=":", label="one layer's rounding")
    axes.set_ylabel("difference, as a share of the size")
    axes.spines[["top", "right"]].set_visible(False)
    return least


def _by_step(axes: Any, size: Size) -> None:
    series = {name: [(row.step, getattr(row, name)) for row in size.by_step] for name in _QUANTITY_COLOURS}
    series = {name: [point for point in points if point[1] is not None] for name, points in series.items()}
    zero = _log_scale(axes, [error for points in series.values() for _, error in points], size.rounding)
    for name, points in (each for each in series.items() if each[1]):
        steps, errors = zip(*points, strict=True)
        axes.plot(steps, [error or zero for error in errors], ".-", color=_QUANTITY_COLOURS[name], label=name)
    axes.set_title("By step (a point at the very bottom is no difference)", loc="left", fontsize=10)
    axes.set_xlabel("step")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False, fontsize=9, loc="center left", bbox_to_anchor=(1, 0.5))


def _by_module(axes: Any, size: Size) -> None:
    rows = size.by_module
    zero = _log_scale(axes, [row.error for row in rows], size.rounding)
    colours = [_QUANTITY_COLOURS.get(f"{row.quantity}s", _GREY) for row in rows]
    axes.scatter(range(len(rows)), [row.error or zero for row in rows], c=colours, s=14)
    named = range(0, len(rows), -(-len(rows) // _MAX_NODES))
    names = [_literal(rows[at].name if len(rows[at].name) <= 36 else f"...{rows[at].name[-33:]}") for at in named]
    axes.set_xticks(named, names, rotation=90, fontsize=8)
    axes.set_title(f"By module at step {size.module_step:,}, forward and then backward", loc="left", fontsize=10)


def plot_size(size: Size) -> Any:
    figure = _figure(7.5 if size.by_module else 3.2)
    panels = figure.subplots(2 if size.by_module else 1, squeeze=False)[:, 0]
    _by_step(panels[0], size)
    if size.by_module:
        _by_module(panels[1], size)
    return figure


def plot_draws(trace: Trace) -> Any:
    figure = _figure(4.2)
    _draw(figure.subplots(), trace, _busiest(trace), "Draws over time")
    _legend(figure)
    return figure


def plot_diff(first: Trace, second: Trace, divergences: Sequence[Divergence]) -> Any:
    """The first of `divergences` is marked."""
    figure, names = _figure(4.6), _busiest(first, second)
    for axes, trace in zip(figure.subplots(1, 2, sharey=True), (first, second), strict=True):
        counted = f": {plural(trace.draws, 'draw')}" if trace.counts_draws else ""
        _draw(axes, trace, names, short_path(trace.path)[-40:] + counted)
        if divergences and (process := trace.by_name.get(divergences[0].process.name)):
            at = divergences[0].at - divergences[0].process.header.at + process.header.at
            seconds = process.time_at(at) - trace.header.time
            axes.axvline(seconds, color=_RED, linestyle=":", label=f"first divergence: {code_of(divergences[0])}")
    _legend(figure)
    return figure
