"""One offline page about one run or two."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources

from rngtrace.extras import require
from rngtrace.model.trace import Trace
from rngtrace.report.markup import paint_html
from rngtrace.report.printable import Report
from rngtrace.report.terminal import (
    render_finding,
    render_patch,
    render_proof,
    render_result,
    render_seeds,
    summary,
    whereabouts_of_files,
)
from rngtrace.report.text import safe, short_path
from rngtrace.streams.divergence import Divergence
from rngtrace.version import __version__
from rngtrace.views import plots, tables
from rngtrace.views.tree import Tree, path_text

_MAX_ROWS = 50_000


def _table_rows(trace: Trace) -> list[list[object]]:
    """Unseeded streams that were drawn from come first, then the busiest."""
    rows = [dict(zip(tables.STREAM_COLUMNS, row, strict=True)) for row in tables.stream_rows(trace)]
    rows.sort(key=lambda row: (not (row["from_entropy"] and row["drawn"]), -(row["draws"] or row["drawn"])))
    return [
        [
            safe(row["name"]),
            safe(row["process"]),
            safe(f"{row['seed'] or row['action']} {path_text(row['path'])}"),
            safe(f"{row['file']}:{row['line']}") if row["file"] else "",
            f"{row['draws']:,}" if row["draws"] is not None else "some" if row["drawn"] else "0",
            row["from_entropy"] and row["drawn"],
        ]
        for row in rows[:_MAX_ROWS]
    ]


def render_page(report: Report, traces: Sequence[Trace], divergences: Sequence[Divergence]) -> str:
    jinja2 = require("jinja2", "report")
    template = jinja2.Environment(autoescape=True).from_string(
        resources.files("rngtrace.views").joinpath("report.html").read_text(encoding="utf-8")
    )
    first, tree = traces[0], Tree(traces[0])
    versions = {"Python": first.header.python or "?"} if first.processes else {}
    size = report.result and report.result.size
    page: str = template.render(
        verdict=report.verdict,
        summary=summary(report),
        limits=[safe(text) for text in (*report.reasons, *report.caveats, *whereabouts_of_files(report))],
        runs=[safe(short_path(run)) for run in report.runs],
        versions=safe(", ".join(f"{name} {version}" for name, version in {**versions, **first.versions}.items())),
        result=report.result and render_result(report.result, report._names, paint_html, notes=True),
        seeds=report.seeds and render_seeds(report.seeds, paint_html),
        proof=report.proof and render_proof(report.proof, paint_html),
        patch=report.patch and render_patch(report.patch, paint_html),
        findings=[
            (f.severity, render_finding(f, report._file_digests, paint_html))
            for f in report.findings
            if not f._on_request
        ],
        notes=[render_finding(f, report._file_digests, paint_html) for f in report.findings if f._on_request],
        ignored=[render_finding(f, report._file_digests, paint_html) for f in report.ignored],
        tree=tree._repr_html_(),
        tree_plot=plots.to_svg(plots.plot_tree(tree)),
        draws_plot=plots.to_svg(
            plots.plot_diff(first, traces[1], divergences) if len(traces) == 2 else plots.plot_draws(first)
        ),
        size_plot=size and size.by_step and plots.to_svg(plots.plot_size(size)),
        rows=_table_rows(first),
        stream_count=len(first.streams),
        version=__version__,
    )
    return page
