"""How reports, trees and runs show in Jupyter. The HTML report uses the same fragments."""

from __future__ import annotations

from html import escape

from rngtrace.analysis.findings import Report, plural
from rngtrace.analysis.model import Trace
from rngtrace.views.terminal import render_report
from rngtrace.views.text import safe, short_path
from rngtrace.views.tree import Tree

# Mid tones, which read on a light and on a dark page.
_STYLES = {
    "error": "color:#d6392f;font-weight:bold",
    "warning": "color:#b7791f;font-weight:bold",
    "note": "color:#1b8a9b;font-weight:bold",
    "good": "color:#2a8c4a;font-weight:bold",
    "frame": "color:#3f76d4",
    "bold": "font-weight:bold",
    "dim": "opacity:.7",
}
_MAX_TREE_LINES = 400


def paint_html(style: str, text: str) -> str:
    text = escape(safe(text))
    return f'<span style="{_STYLES[style]}">{text}</span>' if style and text else text


def _block(html: str) -> str:
    # The classes keep a notebook from reading a user's dollar signs as mathematics.
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;line-height:1.35">{html}</pre>'


def report_html(report: Report) -> str:
    return _block(render_report(report, paint_html))


def tree_html(tree: Tree) -> str:
    return _block(tree.render(paint_html, _MAX_TREE_LINES))


def run_html(trace: Trace) -> str:
    counts = [plural(sum(bool(stream.series) for stream in trace.streams), "stream") + " drawn from"]
    counts += [plural(trace.draws, "draw")] * (trace.level == "draws")
    counts.append(plural(len(trace.processes), "process", "processes"))
    heading = f"{paint_html('bold', short_path(trace.path))}: {', '.join(counts)}"
    return _block(f"{heading}\n\n{Tree(trace).render(paint_html, 30)}")
