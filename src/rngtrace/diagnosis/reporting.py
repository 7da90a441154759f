"""The last step: causes become findings, and the evidence a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from rngtrace.diagnosis.evidence import Evidence
from rngtrace.diagnosis.ignores import Settings, is_ignored
from rngtrace.diagnosis.outcomes import next_step, result_for
from rngtrace.diagnosis.verdict import verdict_of
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.model.trace import Process
from rngtrace.report.findings import Detail, DetailKind, Finding, SourceLine, Verdict
from rngtrace.report.printable import Report
from rngtrace.rules._rule import Cause
from rngtrace.streams.excuses import INTERRUPTED
from rngtrace.words import listing, natural_order


def _whereabouts(place: blame.Place, processes: list[Process]) -> Iterator[Detail]:
    if any(process.is_one_of_several for process in processes):
        names = sorted((process.name for process in processes), key=natural_order)
        yield Detail("process" if len(names) == 1 else "processes", None, listing(names))
    starts = (*blame.thread_frames(place.stack), *(blame.launch_frames(processes[0]) if processes else ()))
    if started := blame.user_frame(starts):
        yield Detail("started at", started.location, kind=DetailKind.QUOTED)


def _source_line(source: Source, site: Frame | None) -> SourceLine:
    """Return the source's line; inside a library, the user's call that leads there, unless that is the site already."""
    frame, caller = source.place.frame, source.place.own_site
    if site and site.user and caller and caller.file_line != site.file_line:
        frame = caller
    return SourceLine(source.kind.value, *(frame.location if frame else (None, None, None)))


def finding_for(cause: Cause, why_no_patch: str | None = None) -> Finding:
    wording, place, processes = cause.wording(), cause.place, list(dict.fromkeys(cause.processes))
    details = [detail for detail in wording.details if detail.location or detail.text]
    if place.own_site is not place.frame:
        details.append(Detail("your code", blame.locate(place.own_site), kind=DetailKind.QUOTED))
    return Finding(
        cause.code,
        cause.severity.value,
        f"{wording.message}: {wording.values}" if wording.values else wording.message,
        wording.help,
        site=blame.locate(place.site),
        origin=blame.locate(place.site if place.frame and blame.is_machinery(place.frame) else place.frame),
        stack=[frame.location for frame in place.stack],
        process=processes[0].name if processes else "main",
        processes=[process.name for process in processes],
        scope=list(cause.scope),
        label=wording.label,
        details=[*details, *_whereabouts(place, processes)],
        consequences=cause.echoes,
        why_no_patch=why_no_patch,
        changes_result=cause.changes_result,
        _message_to_store=wording.message if wording.values else None,
        _on_request=cause.on_request,
        source=_source_line(cause.sources[0], place.own_site) if cause.sources else None,
    )


def _what_was_let_pass(evidence: Evidence) -> list[str]:
    """A run that was stopped once its result differed has a caveat of its own, which says why it lacks draws."""
    was_stopped_early = any(trace.ending and trace.ending.early for trace in evidence.traces)
    by_reason: dict[str, list[str]] = defaultdict(list)
    for excuse, process in evidence.comparison.excused:
        if not (was_stopped_early and excuse is INTERRUPTED):
            by_reason[excuse.reason].append(process)
    return [f"a difference in {listing(names)} was let pass: {reason}" for reason, names in by_reason.items()]


def _findings(evidence: Evidence, ignored: Collection[Cause]) -> list[Finding]:
    return [finding_for(each, evidence.mending.unmended.get(each)) for each in evidence.causes if each not in ignored]


def build_report(evidence: Evidence, settings: Settings) -> Report:
    traces, first, outcome, question = evidence.traces, evidence.traces[0], evidence.outcome, evidence.question
    ignored = [cause for cause in evidence.causes if is_ignored(cause, settings)]
    verdict = verdict_of(evidence, ignored, settings.fail_on)
    reasons, judged = list(map(str, evidence.all_doubts)), [trace.path for trace in traces]
    if outcome.differs and verdict is Verdict.INCONCLUSIVE:
        reasons.append(next_step(evidence, bool(ignored)))
    return Report(
        _findings(evidence, ignored),
        reasons=reasons,
        caveats=[*evidence.all_caveats, *_what_was_let_pass(evidence)],
        runs=[*judged, *(folder for folder in evidence.run_folders if folder not in judged)],
        streams=sum(bool(stream.series) for stream in first.streams),
        draws=min(trace.draws for trace in traces) if first.stopped else first.draws,
        processes=sum(any(stream.series for stream in p.streams.values()) for p in first.processes),
        ignored=list(map(finding_for, ignored)),
        proof=evidence.proof,
        patch=evidence.mending.patch,
        result=result_for(evidence) if outcome.kinds else None,
        seeds=evidence.seed_rows,
        written=list(evidence.written),
        _verdict=verdict,
        _names=question.names,
        _all_clear=question.all_clear,
        _on_purpose=question.on_purpose,
        _script=first.header.script if first.processes else None,
        _counted=all(trace.counts_draws for trace in traces),
        _file_digests={file: digest for trace in reversed(traces) for file, digest in trace.file_digests.items()},
    )
