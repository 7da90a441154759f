"""A report as a compiler would print it.

Plain escape codes, not rich: reports are printed inside traced programs, and importing rich draws from `random`.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from rngtrace.folders import from_here
from rngtrace.format.frames import Location
from rngtrace.report.findings import (
    DetailKind,
    Finding,
    Patch,
    Proof,
    Reach,
    ReportData,
    Result,
    SeedRow,
    Severity,
    Verdict,
)
from rngtrace.report.text import place, safe, short_path
from rngtrace.usercode.files import is_edited, source_line
from rngtrace.words import listing, plural

Paint = Callable[[str, str], str]  # a style and a text
_CODES = {"error": "1;31", "warning": "1;33", "note": "1;36", "good": "1;32", "frame": "1;34", "bold": "1", "dim": "2"}
_MAX_SOURCE = 160
_AS_FAR_AS = ", as far as it could be compared"
_MAX_NOISE_ROWS = 5
_MAX_SEED_ROWS = 30
_DIFF_STYLES = {"+": "good", "-": "error", "@": "dim"}
_VERDICT_STYLES = {Verdict.CLEAN: "good", Verdict.FAULTY: "error", Verdict.INCONCLUSIVE: "warning"}


def no_colour(style: str, text: str) -> str:
    return safe(text)


def colour(style: str, text: str) -> str:
    return f"\x1b[{_CODES[style]}m{safe(text)}\x1b[0m" if style else safe(text)


def paint_for(file: IO[str]) -> Paint:
    if os.environ.get("NO_COLOR"):
        return no_colour
    return (
        colour if os.environ.get("FORCE_COLOR") or (file.isatty() and os.environ.get("TERM") != "dumb") else no_colour
    )


def _margin(location: Location, paint: Paint) -> str:
    return f"  {' ' * len(str(location.line))} {paint('frame', '|')} "


def _quote(location: Location, file_digests: dict[str, str], paint: Paint) -> list[str]:
    if is_edited(location.file, file_digests):
        return [_margin(location, paint) + paint("dim", "(the file has been edited since)")]
    code = (source_line(location) or "").expandtabs(4).strip()
    shown = code if len(code) <= _MAX_SOURCE else f"{code[:_MAX_SOURCE]}..."
    return [f"  {paint('frame', f'{location.line} |')} {paint('', shown)}"] if code else []


def _excerpt(finding: Finding, file_digests: dict[str, str], paint: Paint) -> list[str]:
    origin = finding.origin
    if origin is None:
        return []
    lines = [f"  {paint('frame', '-->')} {paint('', place(origin))}", *_quote(origin, file_digests, paint)]
    if finding.label:
        lines.append(_margin(origin, paint) + paint(finding.severity, finding.label))
    return lines


def _row(label: str, text: str, paint: Paint) -> str:
    return f"  {paint('dim', label.ljust(11))} {paint('', text)}"


def render_finding(finding: Finding, file_digests: dict[str, str], paint: Paint = no_colour) -> str:
    lines = [paint(finding.severity, f"{finding.severity}[{finding.code}]") + paint("bold", f": {finding.message}")]
    lines += _excerpt(finding, file_digests, paint)
    for label, location, text, kind in finding.details:
        lines.append(_row(label, ": ".join(filter(None, (location and place(location), text))), paint))
        if location and location != finding.origin and kind is DetailKind.QUOTED:
            lines += (f"{'':12}{line}" for line in _quote(location, file_digests, paint))
    rows = []
    if finding.consequences:
        rows.append(("followed by", f"{plural(finding.consequences, 'later difference')}, taken to be its echo"))
    if finding.changes_result is not None:
        no_effect = "did not change this result; a longer run may still feel it"
        rows.append(("proof", "changes the result" if finding.changes_result else no_effect))
    lines += [_row(label, text, paint) for label, text in rows]
    lines.append(f"  {paint('good', 'help:')} {paint('', finding.help)}")
    if finding.why_no_patch:
        lines.append(f"  {paint('warning', 'no patch:')} {paint('', finding.why_no_patch)}")
    return "\n".join(lines)


def _noise_rows(result: Result, in_full: bool) -> Iterator[tuple[str, str]]:
    shown = result.noise if in_full else result.noise[:_MAX_NOISE_ROWS]
    for noise in shown:
        numbers = list(map(str, noise.lines[:4]))
        if len(noise.lines) > 4:
            numbers.append(f"{noise.count - 4:,} more")
        lines = f"{'line' if len(numbers) == 1 else 'lines'} {listing(numbers, 5)} of " if numbers else ""
        yield "noise", f"{noise.kind} in {lines}{noise.within}"
        if in_full:
            yield from ((f"  run {run}", text) for run, text in enumerate(noise.example, 1))
    if more := len(result.noise) - len(shown):
        yield "noise", f"in {plural(more, 'more place')}, which --notes shows"


def render_result(result: Result, names: Sequence[str], paint: Paint = no_colour, notes: bool = False) -> str:
    rows = [("compared", listing(result.compared, 9))]
    if result.first_difference:
        rows.append(("first at", result.first_difference))
    if result.values_at and result.values_at != result.first_difference:
        rows.append(("then at", result.values_at))
    rows += zip(names, result.values, strict=False)
    for label, texts in (("size", result.size.rows if result.size else []), ("around them", result.surroundings)):
        rows += [("" if number else label, text) for number, text in enumerate(texts)]
    rows += _noise_rows(result, notes)
    agreement = (
        "the results differ by rounding alone" if result.only_by_rounding else "the result was the same in two runs"
    )
    title = (
        paint("error", "the result differs between two runs")
        if result.differs
        else paint("good", agreement + ("" if result.is_complete else _AS_FAR_AS))
    )
    return "\n".join([title, *(_row(label, text, paint) for label, text in rows)])


def render_seeds(rows: Sequence[SeedRow], paint: Paint) -> str:
    table = [("stream", "seeded at", "draws", "")]
    for row in sorted(rows, key=lambda row: row.status == Reach.FOLLOWS)[:_MAX_SEED_ROWS]:
        name = safe(row.stream) + (f" ({row.streams:,})" if row.streams > 1 else "")
        draws = "" if row.draws is None else f"{row.draws:,}"
        table.append((name, safe(place(row.location)) if row.location else "", draws, row.status))
    widths = [max(len(row[column]) for row in table) for column in range(3)]
    lines = []
    for name, where, draws, status in table:
        text = f"  {name:{widths[0]}}  {where:{widths[1]}}  {draws:>{widths[2]}}"
        mark = paint("good" if status == Reach.FOLLOWS else "warning", status)
        lines.append(f"{paint('', text)}  {mark}" if status else paint("dim", text))
    if len(rows) > _MAX_SEED_ROWS:
        lines.append(f"  and {len(rows) - _MAX_SEED_ROWS:,} more; --json has them all")
    return "\n".join([paint("bold", "the streams that are drawn from"), *lines])


def render_proof(proof: Proof, paint: Paint) -> str:
    rows = list(proof.rows)
    if not proof.differed:
        rows[-1] = (rows[-1][0], "identical: the result never differed, so there was nothing to explain")
    elif proof.complete and proof.causes:
        causes = "this cause explains" if proof.causes == 1 else f"these {proof.causes} causes explain"
        rows[-1] = (rows[-1][0], f"identical: {causes} everything")
    width = max(len(pinned) for pinned, _ in [("pinned", ""), *rows]) + 4
    lines = [paint("bold", f"proof from {plural(proof.runs, 'run')}, comparing {proof.compared}")]
    lines.append("  " + paint("dim", f"{'pinned':{width}}result"))
    lines += ["  " + paint("", f"{pinned:{width}}{result}") for pinned, result in rows]
    if not proof.complete:
        lines.append(f"  {paint('warning', 'incomplete:')} {paint('', f'could not pin {listing(proof.unexplained)}')}")
    return "\n".join(lines)


def render_edits(patch: Patch, paint: Paint) -> str:
    """Return the diff, and for a notebook the new text of each cell."""
    lines = []
    for file in patch.files:
        text = file.diff if file.cell is None else file.cell
        if file.cell is not None:
            lines.append(paint("bold", f"# {short_path(file.file)} should read:"))
        for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n")):
            style = "" if file.cell is not None else "bold" if number < 2 else _DIFF_STYLES.get(line[:1], "")
            lines.append(paint(style, line.expandtabs(4).rstrip()))
    return "\n".join(lines)


def _mended(finding: Finding, paint: Paint) -> str:
    title = paint("good", f"fixed[{finding.code}]") + paint("bold", f": {finding.message}")
    return f"{title}\n  {paint('frame', '-->')} {paint('', place(finding.site))}" if finding.site else title


def render_patch(patch: Patch, paint: Paint, with_edits: bool = True) -> str:
    proof = f"in {plural(len(patch.runs), 'run')} with it, "
    proof += "the program was clean" if patch.verdict == Verdict.CLEAN else "that was gone, and nothing was new"
    title = f"{'applied a patch for' if patch.is_applied else 'a patch mends'} {plural(len(patch.mends), 'finding')}"
    parts = [_mended(finding, paint) for finding in patch.mends if patch.is_applied]
    lines = [paint("good", title) + paint("", f": {proof}")]
    if patch.obstacle:
        lines.append(f"{paint('warning', 'not applied:')} {paint('', patch.obstacle)}")
    return "\n\n".join([*parts, "\n".join([*lines, render_edits(patch, paint)] if with_edits else lines)])


def _seen(report: ReportData) -> str:
    draws = f" and {plural(report.draws, 'draw')}" if report._counted else ""
    processes = f" in {report.processes} processes" if report.processes > 1 else ""
    return plural(report.streams, "stream") + draws + processes


def summary(report: ReportData, hidden: int = 0) -> str:
    """Return what follows the verdict's word."""
    counts = Counter(finding.severity for finding in report.findings)
    found = [plural(counts[severity], severity) for severity in (Severity.ERROR, Severity.WARNING) if counts[severity]]
    seen = _seen(report)
    if report._verdict is Verdict.INCONCLUSIVE:
        why = "the result differs" if report.result and report.result.differs else "that proves nothing"
        text = f"{listing(found) or 'no finding'}, but {why}"
    elif found:
        text = f"{listing(found)}, from {seen}"
    elif report._all_clear and not report.ignored:
        text = f"{report._all_clear}, in {seen}"
    elif len(report.runs) > 1 and not (report.ignored or any(not f._on_request for f in report.findings)):
        text = f"{seen} were the same in both runs"
    else:
        text = f"no {'other ' if report.ignored else ''}fault in {seen}"
        if len(report.runs) == 1:
            text += "; counts, order and most unstable seeds show only against a second run"
    extras = [f"{len(report.ignored)} ignored"] if report.ignored else []
    if hidden:
        extras.append(f"{plural(hidden, 'note')} not shown without --notes")
    return f"{text} ({', '.join(extras)})" if extras else text


def whereabouts_of_files(report: ReportData) -> Iterator[str]:
    for number, kept in enumerate(report.written):
        run, folder = kept.run.replace("-", " "), from_here(kept.folder)
        if kept.files:
            files = plural(kept.files, "file")
            yield f"what {run} wrote {'differently ' if number else ''}was moved to {folder} ({files})"
        if kept.missing:
            yield f"{plural(kept.missing, 'file')} that {run} wrote could not be kept, for want of room or permission"


def render_report(report: ReportData, paint: Paint = no_colour, notes: bool = False, with_edits: bool = True) -> str:
    shown = [finding for finding in report.findings if notes or not finding._on_request]
    parts = [render_finding(finding, report._file_digests, paint) for finding in shown]
    if report.result:
        parts.insert(0, render_result(report.result, report._names, paint, notes))
    if report.seeds:
        parts.insert(0, render_seeds(report.seeds, paint))
    if report.proof:
        parts.append(render_proof(report.proof, paint))
    if patch := report.patch:  # once it is applied, the rest is about the patched program
        parts.insert(0 if patch.is_applied else len(parts), render_patch(patch, paint, with_edits))
    style = _VERDICT_STYLES[report._verdict]
    ending = [paint(style, report.verdict) + paint("", f": {summary(report, len(report.findings) - len(shown))}")]
    ending += [f"  - {paint('', text)}" for text in (*report.reasons, *report.caveats, *whereabouts_of_files(report))]
    return "\n\n".join([*parts, "\n".join(ending)])
