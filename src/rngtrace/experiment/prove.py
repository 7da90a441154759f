"""`check --prove`: show that the causes found are all the causes, and which of them change the result."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass

from rngtrace.analysis import reports
from rngtrace.analysis.findings import Finding, Proof, Report, listing, plural
from rngtrace.analysis.model import Stream, Trace
from rngtrace.experiment import pinning
from rngtrace.experiment.check import Search, find_causes, pinnable
from rngtrace.experiment.launch import choose_hash_seed
from rngtrace.experiment.runners import Runner

MAX_RUNS = 40
_ROUNDS = 3
_ONE_BY_ONE = 4
_REPEATS = ("duplicate-stream", "repeated-seed")  # the same in every run, so no part of the proof


@dataclass(eq=False)
class _Cause:
    name: str
    findings: list[Finding]
    streams: list[Stream]  # none for the hash seed


def _result(trace: Trace) -> tuple[str, object]:
    """What counts as the result, in words, and its value."""
    command = trace.command or {}
    status = command.get("status")
    probes = Counter(
        (leaf, probe.scope, value[0])
        for p in trace.processes
        for probe in p.probes
        for leaf, value in probe.values.items()
    )
    if "lines" in command:
        return "the --result lines", (status, command["lines"], probes)
    if probes:
        return "the probed values", (status, probes)
    watched = {
        (process.name, name): series.digests
        for process in trace.processes
        for (name, thread), series in process.watches.items()
        if thread is None and not process.pooled
    }
    if watched:
        return "what optimizers and envs produced", (status, watched)
    return "the output", (status, command.get("output"))


def _name(finding: Finding) -> str:
    place = finding.origin
    return f"{finding.code} at {os.path.basename(place.file)}:{place.line}" if place else finding.code


def _matters(finding: Finding) -> bool:
    return finding.severity != "note" and finding.code not in _REPEATS


def _unpinnable(search: Search) -> list[Finding]:
    return [f for f in search.findings if _matters(f) and not pinnable(f, search.traces[0])]


def _settled(search: Search) -> bool:
    return _result(search.traces[0]) == _result(search.traces[-1])


def _hash_seed_finding() -> Finding:
    message = "the result depends on the hash seed, although the randomness was identical"
    return Finding("result-differs", "error", message, "put sets of strings through sorted() before using their order")


class _Prover:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._search = find_causes(runner, _ROUNDS)
        self._hash_seed: str | None = None
        self._causes: list[_Cause] = []
        self._rows: list[tuple[str, str]] = []

    def _try_hash_seed(self) -> None:
        """The first run's hash seed is unknown, so trying it as a cause means starting again with one fixed."""
        free = self._search
        if (_settled(free) and not _unpinnable(free)) or free.traces[0].processes[0].header.get("hash_seed"):
            return
        hash_seed = choose_hash_seed()
        fixed = find_causes(self._runner, _ROUNDS, hash_seed)
        remaining = set(map(reports.identity, fixed.findings))
        gone = [f for f in free.findings if _matters(f) and reports.identity(f) not in remaining]
        # A timer or a race can fail to show by chance; that is not the hash seed's doing.
        gone = [f for f in gone if not any(detail.label in ("time check", "threads") for detail in f.details)]
        if _settled(fixed) and (gone or not (_settled(free) or _unpinnable(free))):
            self._search, self._hash_seed = fixed, hash_seed
            self._causes.append(_Cause("the hash seed", gone or [_hash_seed_finding()], []))

    def _differs_without(self, freed: list[_Cause]) -> bool:
        first = self._search.traces[0]
        kept = [cause for cause in self._causes if cause not in freed]
        loose = {id(stream) for cause in freed for stream in cause.streams}
        streams = [stream for stream in pinning.from_outside(first) if id(stream) not in loose]
        streams += [stream for cause in kept for stream in cause.streams]
        if not kept:
            label = "nothing"
        elif len(kept) == 1:
            label = f"{kept[0].name} only"
        else:
            label = f"all but {listing(cause.name for cause in freed)}"
        hash_seed = self._hash_seed if any(not cause.streams for cause in kept) else None
        trace = self._runner.run(f"pinning {label}", pinning.build(first, streams), hash_seed)
        differs = _result(trace) != _result(first)
        self._rows.append((label, "differs" if differs else "identical"))
        return differs

    def _test(self, group: list[_Cause]) -> None:
        """Free a group of causes. If the result changes, find out which of them did it."""
        if self._runner.runs >= MAX_RUNS:
            return
        differs = self._differs_without(group)
        if len(group) == 1 or not differs:
            for finding in (finding for cause in group for finding in cause.findings):
                finding.changes_result = differs
            return
        half = len(group) // 2
        for part in [[cause] for cause in group] if len(group) <= _ONE_BY_ONE else [group[:half], group[half:]]:
            self._test(part)

    def prove(self) -> Report:
        if not self._search.traces[0].processes:
            report = self._search.report()
            report.proof = Proof(False, self._runner.runs, [], ["nothing was traced"], "nothing")
            return report
        self._try_hash_seed()
        search, first = self._search, self._search.traces[0]
        by_hash_seed = [finding for cause in self._causes for finding in cause.findings]
        self._causes += [_Cause(_name(f), [f], streams) for f in search.findings if (streams := pinnable(f, first))]
        count, settled = len(self._causes), _settled(search)
        if settled and count:
            more = min(2 * count - 1, MAX_RUNS - self._runner.runs)
            self._runner.tell(f"freeing {plural(count, 'cause')} in turn takes at most {plural(more, 'more run')}")
            self._test(self._causes)

        report = search.report()
        report.findings = reports.merge(by_hash_seed, report.findings)
        unexplained = [_name(finding) for finding in _unpinnable(search)]
        if not settled and not unexplained:
            unexplained.append("something that the trace does not show")
        # A crash that the pins bring back is a result like any other.
        unexplained += [reason for reason in report.reasons if "exited with status" not in reason]
        if not settled:
            report.reasons.append(f"{_result(first)[0]} still differed with every cause pinned")
        everything = ("nothing", self._causes[0].name if count else "", "both")[count] if count < 3 else f"all {count}"
        self._rows.append((everything, "identical" if settled else "differs"))
        report.proof = Proof(not unexplained, self._runner.runs, self._rows, unexplained, _result(first)[0], count)
        return report


def prove(runner: Runner) -> Report:
    runner.tell(f"proving takes at most {MAX_RUNS} runs, and usually 3 plus one for each cause")
    return _Prover(runner).prove()
