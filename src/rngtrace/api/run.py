"""`rngtrace.Run`: a handle on a stored run. It imports the analysis only when it is asked something."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from rngtrace.folders import from_here

if TYPE_CHECKING:
    from rngtrace.model.trace import Trace
    from rngtrace.views.tree import Tree


class Run:
    """A stored run. The tables need pandas and the plots matplotlib: `pip install 'rngtrace[notebook]'`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._finished: Trace | None = None

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"Run({from_here(self.path)!r})"

    def _read(self) -> Trace:
        from rngtrace.model.reader import read_trace

        trace = self._finished or read_trace(self.path)
        if all(process.ended for process in trace.processes):
            self._finished = trace
        return trace

    def _table(self, name: str) -> Any:
        from rngtrace.views.tables import data_frame

        return data_frame(name, self._read())

    @property
    def streams(self) -> Any:
        """A data frame with a row for each stream."""
        return self._table("streams")

    @property
    def draws(self) -> Any:
        """A data frame of draw counts, with a row for each stream and call site."""
        return self._table("draws")

    @property
    def events(self) -> Any:
        """A data frame with a row for each line of `rngtrace log`."""
        return self._table("events")

    @property
    def probes(self) -> Any:
        """A data frame with a row for each probed value."""
        return self._table("probes")

    def tree(self) -> Tree:
        """The seed lineage. It prints as `rngtrace tree` does."""
        from rngtrace.views.tree import Tree

        return Tree(self._read())

    def plot_tree(self) -> Any:
        """A matplotlib figure of the seed lineage."""
        from rngtrace.views.plots import plot_tree

        return plot_tree(self.tree())

    def plot_draws(self) -> Any:
        """A matplotlib figure of each stream's draws over time."""
        from rngtrace.views.plots import plot_draws

        return plot_draws(self._read())

    def plot_diff(self, other: str | os.PathLike[str]) -> Any:
        """A matplotlib figure of this run beside `other`, with the first divergence marked."""
        from rngtrace.diagnosis.stored_runs import diff
        from rngtrace.views.plots import plot_diff

        first, second = self._read(), (other if isinstance(other, Run) else Run(other))._read()
        return plot_diff(first, second, diff(first, second).comparison.divergences)

    def _repr_html_(self) -> str:
        from rngtrace.views.tree import run_html

        return run_html(self._read())
