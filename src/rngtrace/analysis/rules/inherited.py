"""`inherited-state`: a traced block draws from a stream that was set up outside it."""

from __future__ import annotations

from rngtrace import events
from rngtrace.analysis import blame
from rngtrace.analysis.findings import Detail, Finding
from rngtrace.analysis.model import Stream, Trace


def is_inherited(stream: Stream) -> bool:
    outside = stream.inherited or (stream.action == "fork" and stream.parent is None)
    return outside and not stream.unseeded and stream.first_use is not None


def describe(streams: list[Stream], differs: bool) -> Finding:
    stream = streams[0]
    draw = stream.first_use
    assert draw is not None
    details = [Detail("set up at", None, "unknown: before tracing began")]
    if stream.source != events.UNKNOWN and stream.stack:
        details = [Detail("set up at", blame.made_at(stream).location)]
    if differs:
        message = f"{stream.title} was set up outside the traced code, and the two runs found it in different states"
        help = "seed it inside the traced code, or draw from a generator made from the code's own seed"
    else:
        message = f"{stream.title} was set up outside the traced code, so its seeding was not seen"
        help = "nothing to do if it was seeded first; to have that checked, start tracing earlier"
    depth = blame.user_depth(draw.stack)
    severity, processes = "warning" if differs else "note", [each.process for each in streams]
    finding = blame.new_finding(
        "inherited-state",
        severity,
        message,
        help,
        draw.stack,
        depth,
        processes,
        details,
        "first drawn here",
        draw.scope,
    )
    finding._streams = streams
    return finding


def find(trace: Trace) -> list[Finding]:
    groups: dict[object, list[Stream]] = {}
    for stream in filter(is_inherited, trace.streams):
        assert stream.first_use is not None
        # A worker that changed its name has seen its own streams being set up.
        if stream.process.header.get("block") or stream.source == events.UNKNOWN:
            groups.setdefault(stream.name or blame.user_frame(stream.first_use.stack), []).append(stream)
    return [describe(streams, differs=False) for streams in groups.values()]
