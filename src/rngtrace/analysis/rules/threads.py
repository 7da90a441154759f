"""`draw-order` that one run alone shows: threads that reseed a generator under each other."""

from __future__ import annotations

from rngtrace import events
from rngtrace.analysis import blame
from rngtrace.analysis.findings import Detail, Finding
from rngtrace.analysis.model import Stream, Trace

HELP = "threads take turns differently in every run, and no seed will fix that: give each thread its own generator"


def find(trace: Trace) -> list[Finding]:
    findings: dict[object, Finding] = {}
    for process in trace.processes:
        seeders: dict[tuple[int, str], Stream] = {}
        for stream in process.streams.values():
            if stream.thread is None or stream.source != events.SEED:
                continue
            seeders[stream.generator, stream.thread] = stream
            for slot in stream.drawn_slots:
                if slot.thread not in (None, stream.thread) and (stream.generator, slot.thread) in seeders:
                    message = f"threads reseed {stream.title} while others are drawing from it"
                    details = [
                        Detail("reseeded at", blame.made_at(stream).location, f"by {stream.thread}"),
                        Detail("drawn by", None, f"{slot.thread}, which had seeded it earlier"),
                    ]
                    depth, label = blame.acting_depth(slot.stack), "draws from another thread's seed"
                    finding = blame.new_finding(
                        "draw-order", "error", message, HELP, slot.stack, depth, [process], details, label, slot.scope
                    )
                    findings.setdefault(stream.name or finding.origin, finding)._streams.append(stream)
    return list(findings.values())
