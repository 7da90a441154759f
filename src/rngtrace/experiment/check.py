"""The main job: run a program, hand its entropy to a second run, and see what still differs."""

from __future__ import annotations

from dataclasses import dataclass

from rngtrace.analysis import causes, reports
from rngtrace.analysis.findings import Finding, Report, plural
from rngtrace.analysis.model import Stream, Trace
from rngtrace.experiment import pinning
from rngtrace.experiment.runners import Runner


@dataclass
class Search:
    traces: list[Trace]  # the first is free; the last has every known cause pinned
    findings: list[Finding]
    comparison: causes.Comparison

    def report(self) -> Report:
        report = reports.finish_comparison(self.findings, self.comparison, self.traces)
        if any(trace.command and trace.command.get("lines") == [] for trace in self.traces):
            report.reasons.append("no line of the output matched --result")
        return report


def pinnable(finding: Finding, trace: Trace) -> list[Stream]:
    """The streams of `trace` that a pin can hold still for this finding."""
    if finding.code not in ("unseeded", "unstable-seed"):
        return []
    processes = set(map(id, trace.processes))
    return [stream for stream in finding._streams if id(stream.process) in processes and pinning.can_pin(stream)]


def find_causes(runner: Runner, rounds: int = 1, hash_seed: str | None = None) -> Search:
    """Two runs, then up to `rounds` more for as long as new unstable seeds turn up."""
    fixed = ", with the hash seed fixed" if hash_seed else ""
    first = runner.run(f"recording{fixed}", hash_seed=hash_seed)
    known = reports.single_run_findings(first)
    search = Search([first], known, causes.Comparison())
    if not first.processes:
        return search
    pinned = pinning.from_outside(first)
    purpose = "again, with the first run's entropy"
    for _ in range(rounds + 1):
        search.traces.append(runner.run(purpose + fixed, pinning.build(first, pinned), hash_seed))
        search.findings, search.comparison = reports.compared_findings(first, search.traces[-1], known)
        unstable = [f for f in search.comparison.findings if f.code == "unstable-seed" and pinnable(f, first)]
        if not unstable:
            break
        # What else differed may have been their echo, and gets another chance to show. A race may not recur.
        known = [
            f for f in search.findings if f in unstable or f.code == "draw-order" or f not in search.comparison.findings
        ]
        pinned += [stream for finding in unstable for stream in pinnable(finding, first)]
        purpose = f"again, with {plural(sum(f.code == 'unstable-seed' for f in known), 'unstable seed')} pinned too"
    return search
