"""`rngtrace.Report`."""

from __future__ import annotations

from rngtrace.report.findings import ReportData
from rngtrace.report.markup import paint_html, preformatted
from rngtrace.report.terminal import render_report


class Report(ReportData):
    """What `audit`, `diff` and `check` return. It prints as the command does."""

    def __str__(self) -> str:
        return render_report(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return preformatted(render_report(self, paint_html))
