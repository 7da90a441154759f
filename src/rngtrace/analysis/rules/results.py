"""`result-differs`: a value differs although the randomness up to it was the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from rngtrace.analysis import blame
from rngtrace.analysis.alignment import first_unequal
from rngtrace.analysis.divergence import Divergence
from rngtrace.analysis.findings import Detail, Finding, times
from rngtrace.analysis.model import Probe, Process, Stack, Trace
from rngtrace.analysis.rules.draws import ASYNCHRONOUS_HELP, DrawRules, is_asynchronous

Traces = tuple[Trace, Trace]
_HELP = "the cause is not a random generator that was traced; probe earlier values to close in on it"


def suspects(traces: Traces) -> list[Detail]:
    """What the traces show that is known to change results."""
    found = []
    for kind in ("library", "setting"):
        facts = [trace.facts(kind) for trace in traces]
        for name in sorted(facts[0].keys() & facts[1].keys()):
            if facts[0][name] != facts[1][name]:
                found.append(f"{name} is {facts[0][name]} in one run and {facts[1][name]} in the other")
    settings = traces[0].facts("setting")
    if settings.get("torch.threads") not in (None, 1):
        found.append(f"torch uses {settings['torch.threads']} threads, which can reorder sums")
    if settings.get("torch.deterministic") is False:
        found.append("torch.use_deterministic_algorithms is off")
    hash_seeds = {process.header.get("hash_seed") for trace in traces for process in trace.processes}
    one_process = len({process.header["id"] for trace in traces for process in trace.processes}) == 1
    if (None in hash_seeds or len(hash_seeds) > 1) and not one_process:
        found.append("PYTHONHASHSEED is not fixed, so sets of strings change their order")
    found += [f"{name} was loaded, and is not traced" for name in traces[0].facts("unseen")]
    return [Detail("suspect", None, text) for text in (*found, "the clock, or files that changed between the runs")]


def _divergence(
    traces: Traces, process: Process, at: int, stack: Stack, what: str, label: str, scope: tuple[str, ...]
) -> Divergence:
    def describe(same: list[Divergence]) -> Finding:
        message = f"{what}{blame.in_scope(scope)}, although the randomness was identical up to there"
        depth = blame.user_depth(stack)
        help = ASYNCHRONOUS_HELP if is_asynchronous(traces[0]) else _HELP
        processes = [divergence.process for divergence in same]
        return blame.new_finding(
            "result-differs", "error", message, help, stack, depth, processes, suspects(traces), label, scope
        )

    return Divergence("result-differs", process, at, "result", describe)


def _watched(traces: Traces, rules: DrawRules) -> Iterator[Divergence]:
    for process in traces[0].processes:
        other = traces[1].by_name.get(process.name)
        for (name, thread), series in process.watches.items():
            twin = other.watches.get((name, thread)) if other and not process.pooled and thread is None else None
            if not twin or not series:
                continue
            index = first_unequal(series.digests, twin.digests)
            if index is not None:
                at = series.position(index)
                what = f"step {index + 1:,} is the first to differ in {name}"
                yield _divergence(traces, process, at, series.slot(index).stack, what, "", process.scope_at(at, None))
            elif len(series) != len(twin) and not rules.ends_early(
                *((0, process) if len(series) < len(twin) else (1, other))
            ):
                what = f"one run has {len(series):,} steps of {name} and the other {len(twin):,}"
                divergence = _divergence(
                    traces, process, series.position(len(twin)), series.slot(0).stack, what, "", ()
                )
                divergence.last_resort = True
                yield divergence


def _in_order(probe: Probe) -> bool:
    return probe.thread is None and not probe.process.pooled


def _probe_differs(traces: Traces, first: Probe, second: Probe | None, step: int) -> Divergence:
    theirs = second.values if second else {}
    leaves = [leaf for leaf in {**first.values, **theirs} if first.values.get(leaf, " ")[0] != theirs.get(leaf, " ")[0]]
    leaf = leaves[0] if leaves else first.name
    texts = [values.get(leaf, ["", "missing"])[1] for values in (first.values, theirs)]
    what = f"`{leaf}` first differs at step {step:,}" if step else f"`{leaf}` differs"
    label = f"{texts[0]}, then {texts[1]}" if second and texts[0] != texts[1] else ""
    return _divergence(traces, first.process, first.at, first.stack, what, label, first.scope)


def _content(probe: Probe) -> tuple[object, ...]:
    return probe.name, *sorted((leaf, value[0]) for leaf, value in probe.values.items())


def _probed(traces: Traces, rules: DrawRules) -> Iterator[Divergence]:
    ordered: dict[tuple[str, str], tuple[list[Probe], list[Probe]]] = defaultdict(lambda: ([], []))
    loose: tuple[list[Probe], list[Probe]] = [], []
    for run, trace in enumerate(traces):
        for process in trace.processes:
            for probe in process.probes:
                (ordered[process.name, probe.name] if _in_order(probe) else loose)[run].append(probe)
    for (name, _), probes in ordered.items():
        for step, (first, second) in enumerate(zip_longest(*probes), 1):
            if first is None or second is None:
                short, probe = int(second is None), first or second
                if not rules.ends_early(short, traces[short].by_name.get(name)):
                    what = f"`{probe.name}` was probed {times(len(probes[0]))}, then {times(len(probes[1]))}"
                    divergence = _divergence(traces, probe.process, probe.at, probe.stack, what, "", ())
                    divergence.last_resort = True
                    yield divergence
                break
            if _content(first) != _content(second):
                yield _probe_differs(traces, first, second, step)
                break
    # Tasks reach a pool's workers in any order, so only the collection of their values counts.
    if not (rules.ends_early(0, None) or rules.ends_early(1, None)):
        for run in (0, 1):
            surplus = Counter(map(_content, loose[run])) - Counter(map(_content, loose[1 - run]))
            if odd := next((probe for probe in loose[run] if _content(probe) in surplus), None):
                yield _probe_differs(traces, odd, None, 0)
                break


def _printed(traces: Traces) -> Iterator[Divergence]:
    lines = [trace.command.get("lines") if trace.command else None for trace in traces]
    if lines[0] is None or lines[1] is None or not traces[0].processes:
        return
    cut = any(trace.interrupted for trace in traces)
    pairs = zip(lines[0], lines[1], strict=False) if cut else zip_longest(lines[0], lines[1], fillvalue="nothing")
    for number, (first, second) in enumerate(pairs, 1):
        if first != second:

            def describe(
                same: list[Divergence], number: int = number, texts: tuple[str, str] = (first, second)
            ) -> Finding:
                message = f"result line {number} of the output differs, although the randomness was identical"
                details = [Detail(f"run {run}", None, text) for run, text in enumerate(texts, 1)] + suspects(traces)
                return Finding("result-differs", "error", message, _HELP, details=details)

            yield Divergence("result-differs", traces[0].processes[0], 1 << 62, "result", describe, last_resort=True)
            return


def find(traces: Traces, rules: DrawRules) -> list[Divergence]:
    probed = list(_probed(traces, rules))
    # What the user chose to compare replaces what would be compared by default.
    chosen = any(probe.values for p in traces[0].processes for probe in p.probes) or "lines" in (
        traces[0].command or {}
    )
    return [*probed, *_printed(traces), *(() if chosen else _watched(traces, rules))]


def output_note(traces: Traces) -> Finding | None:
    """Output that differs, with nothing else to go on, may be only a timing."""
    commands = [trace.command or {} for trace in traces]
    if "lines" in commands[0] or any(trace.interrupted or "output" not in (trace.command or {}) for trace in traces):
        return None
    if commands[0]["output"] == commands[1]["output"]:
        return None
    if commands[0].get("returned"):
        message = "the two calls returned different values; it may be only a timing"
        return Finding("result-differs", "note", message, "give the values that must match to rngtrace.probe")
    message = "the two runs printed different output; it may be only a timing, or it may be the order of a set"
    help = "pass --result REGEX to name the lines that must match; --prove also tries the hash seed"
    compared = any(process.probes or process.watches for process in traces[0].processes)
    return Finding("result-differs", "note", message, help, _quiet=compared)
