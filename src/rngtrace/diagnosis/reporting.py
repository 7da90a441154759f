"""The last step: causes become findings, and a diagnosis a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rngtrace.diagnosis.diagnose import Diagnosis
from rngtrace.diagnosis.ignores import Settings, is_ignored
from rngtrace.diagnosis.outcomes import result_for
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.results import Part
from rngtrace.model.sources import Inlet
from rngtrace.model.trace import Process
from rngtrace.report.findings import Detail, Finding, Proof, Result, SourceLine
from rngtrace.report.printable import Report
from rngtrace.results.outcome import OtherOutput, OtherReturn, Outcome
from rngtrace.rules._rule import Cause
from rngtrace.streams.excuses import Excused
from rngtrace.words import listing, natural_order


def _whereabouts(place: blame.Place, processes: list[Process]) -> Iterator[Detail]:
    if any(process.is_one_of_several for process in processes):
        names = sorted((process.name for process in processes), key=natural_order)
        yield Detail("process" if len(names) == 1 else "processes", None, listing(names))
    starts = (*blame.thread_frames(place.stack), *(blame.launch_frames(processes[0]) if processes else ()))
    if started := blame.user_frame(starts):
        yield Detail("started at", started.location)


def _source_line(inlet: Inlet, site: Frame | None) -> SourceLine:
    """Inside a library it is the user's call that leads there, if the finding's site is another line of theirs."""
    frame, caller = inlet.place.frame, inlet.place.own_site
    if site and site.user and caller and caller.file_line != site.file_line:
        frame = caller
    return SourceLine(inlet.kind.value, *(frame.location if frame else (None, None, None)))


def finding_for(cause: Cause) -> Finding:
    wording, place, processes = cause.wording(), cause.place, list(dict.fromkeys(cause.processes))
    details = [detail for detail in wording.details if detail.location or detail.text]
    if place.own_site is not place.frame:
        details.append(Detail("your code", blame.locate(place.own_site)))
    return Finding(
        cause.code,
        cause.severity.value,
        wording.message,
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
        changes_result=cause.changes_result,
        _on_request=cause.on_request,
        source=_source_line(cause.inlets[0], place.own_site) if cause.inlets else None,
    )


def _worded(excused: Iterable[Excused]) -> list[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for excuse, process in excused:
        by_reason[excuse.reason].append(process)
    return [f"a difference in {listing(names)} was let pass: {reason}" for reason, names in by_reason.items()]


def _unexplained(diagnosis: Diagnosis, outcome: Outcome, report: Report) -> str:
    """Why a result that differs, with no finding to show for it, is not clean; and what to try next."""
    name = (
        "give what must match to rngtrace.probe"
        if Part.RETURNED in outcome.parts
        else "name the lines that must match with --result REGEX"
    )
    if report.ignored:
        return f"the result differs, perhaps for a cause that is ignored; {name}"
    if outcome.differences[0] == OtherOutput(None):
        return "the output differs, perhaps only in its noise; `rngtrace check` has the text, and can tell"
    if diagnosis.unexplained and not report.reasons:
        return f"{diagnosis.unexplained}; if it is meant, {name}"
    if isinstance(outcome.differences[0], OtherOutput):
        return f"no cause was found for the difference; if it is noise, {name}"
    if isinstance(outcome.differences[0], OtherReturn):
        return f"no cause was found for the difference; if it is a timing, {name}"
    return "the result differs"


def _result(diagnosis: Diagnosis) -> Result | None:
    outcome, ending = diagnosis.outcome, diagnosis.traces[0].ending
    return result_for(outcome, (ending and ending.text) or "") if outcome and outcome.parts else None


def build_report(diagnosis: Diagnosis, settings: Settings, proof: Proof | None = None) -> Report:
    traces, first = diagnosis.traces, diagnosis.traces[0]
    ignored = [cause for cause in diagnosis.causes if is_ignored(cause, settings)]
    report = Report(
        [finding_for(cause) for cause in diagnosis.causes if cause not in ignored],
        reasons=list(map(str, diagnosis.doubts)),
        caveats=[*diagnosis.caveats, *_worded(diagnosis.comparison.excused)],
        runs=[*(trace.path for trace in traces), *diagnosis.experiments],
        streams=sum(bool(stream.series) for stream in first.streams),
        draws=min(trace.draws for trace in traces) if first.stopped else first.draws,
        processes=sum(any(stream.series for stream in p.streams.values()) for p in first.processes),
        ignored=list(map(finding_for, ignored)),
        proof=proof,
        result=_result(diagnosis),
        seeds=diagnosis.seed_rows,
        _names=diagnosis.names,
        _all_clear=diagnosis.all_clear,
        _on_purpose=diagnosis.all_clear is not None,
        _script=first.header.script if first.processes else None,
        _fail_on=settings.fail_on,
        _counted=all(trace.counts_draws for trace in traces),
        _file_digests={file: digest for trace in reversed(traces) for file, digest in trace.file_digests.items()},
    )
    if diagnosis.outcome and diagnosis.outcome.differs and report.verdict != "faulty":
        return replace(report, reasons=[*report.reasons, _unexplained(diagnosis, diagnosis.outcome, report)])
    return report
