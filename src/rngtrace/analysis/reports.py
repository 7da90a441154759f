"""`audit` and `diff`: run the rules, and say how much was seen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rngtrace.analysis import causes, coverage
from rngtrace.analysis.findings import SEVERITIES, Finding, Report
from rngtrace.analysis.model import Trace
from rngtrace.analysis.rules import inherited, repeats, results, threads, unseeded, unstable


def identity(finding: Finding) -> tuple[object, ...]:
    """The same for one cause as two runs show it."""
    place = finding.origin and (finding.origin.file.rpartition("/")[2], *finding.origin[1:])
    if finding.code == "unseeded" and finding._streams and finding._streams[0].source == "never-seeded":
        return finding.code, unseeded.cause_of(finding._streams[0])
    return finding.code, place, finding.label if finding.code == "unseeded" else finding.severity == "note"


def merge(*lists: Iterable[Finding]) -> list[Finding]:
    """The first list whole, then what is new in each of the others."""
    merged: list[Finding] = []
    for findings in lists:
        seen = set(map(identity, merged))
        merged += [finding for finding in findings if identity(finding) not in seen]
    return merged


def single_run_findings(trace: Trace) -> list[Finding]:
    return [*unseeded.find(trace), *threads.find(trace), *repeats.find(trace), *inherited.find(trace)]


def build_report(findings: list[Finding], traces: Sequence[Trace]) -> Report:
    first = traces[0]
    warned = {
        finding.origin for finding in findings if finding.code == "inherited-state" and finding.severity != "note"
    }
    findings = [
        f for f in findings if not (f.code == "inherited-state" and f.severity == "note" and f.origin in warned)
    ]
    return Report(
        sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        reasons=_gather([coverage.reasons(trace) for trace in traces]),
        caveats=_gather([coverage.caveats(trace) for trace in traces]),
        runs=[trace.path for trace in traces],
        streams=sum(bool(stream.series) for stream in first.streams),
        draws=min(trace.draws for trace in traces) if first.stopped else first.draws,
        processes=sum(any(stream.series for stream in p.streams.values()) for p in first.processes),
        _counted=all(trace.level == "draws" for trace in traces),
        _sources=first.sources,
    )


def _gather(texts: list[list[str]]) -> list[str]:
    gathered: dict[str, None] = {}
    for run, of_run in enumerate(texts, 1):
        for text in of_run:
            gathered[text if all(text in others for others in texts) else f"in run {run}, {text}"] = None
    return list(gathered)


def audit(trace: Trace) -> Report:
    return build_report([*single_run_findings(trace), *unstable.find_in_one_run(trace)], [trace])


def compared_findings(first: Trace, second: Trace, known: list[Finding]) -> tuple[list[Finding], causes.Comparison]:
    """`known`, and what the second run adds to it."""
    known = merge(known, unseeded.find(second), threads.find(second))
    comparison = causes.compare(first, second, known)
    return merge(known, comparison.findings), comparison


def finish_comparison(findings: list[Finding], comparison: causes.Comparison, traces: Sequence[Trace]) -> Report:
    """`comparison` is of the first and the last of `traces`."""
    # A seed from the date or the minute is the same in two quick runs, and no less unstable.
    named = {id(stream) for finding in findings for stream in finding._streams}
    dated = [f for f in unstable.find_in_one_run(traces[0]) if id(f._streams[0]) not in named]
    findings = [*findings, *(f for f in dated if any(frame.reads for frame in f._streams[0].stack))]
    nothing_else = not comparison.divergences and all(finding.severity == "note" for finding in findings)
    if nothing_else and (note := results.output_note((traces[0], traces[-1]))):
        findings = [*findings, note]
    report = build_report(findings, traces)
    if after := comparison.unknown_after:
        code = after.known.code if after.known else after.code
        report.caveats.append(f"one `{code}` cause was not held still, so other causes may hide behind it")
    return report


def diff(first: Trace, second: Trace) -> Report:
    findings, comparison = compared_findings(first, second, single_run_findings(first))
    return finish_comparison(findings, comparison, [first, second])
