"""`check --diff` and `--fix`: find a patch, and prove it by checking the patched program.

A patch stands only if that check lacks the findings that it was for and has no new one, the program ends as it did, and
no new seed gives a stream the numbers of another. The likeliest edits for all causes are tried together. If that fails,
the causes are taken one by one, each on top of what has been proved. An edit may bring out a cause that lay behind the
first, as an env that at last takes a seed and is given none. It stands only if a further edit mends that too.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rngtrace.diagnosis.evidence import Mending
from rngtrace.diagnosis.ignores import Settings, faults_among
from rngtrace.diagnosis.reporting import build_report, finding_for
from rngtrace.mending.comparing import LineMap, are_one, gives_one_seed_twice
from rngtrace.mending.patches import patched_files
from rngtrace.mending.program import Proposal, UserCode
from rngtrace.mending.proposals import proposals_for, scripts_with, why_none
from rngtrace.report.findings import Patch
from rngtrace.rules._rule import Cause
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step, take_steps
from rngtrace.steps.commands import CHECK
from rngtrace.usercode.patched import reading_copies
from rngtrace.words import plural


class _Revision(NamedTuple):
    """The program with some edits, and its check."""

    contents: Mapping[str, bytes]  # of the files that were edited
    evidence: Progress
    program: UserCode
    faults: Sequence[Cause]

    def lines_in(self, later: _Revision) -> LineMap:
        return LineMap(self.program.texts, later.program.texts)

    def like(self, cause: Cause, later: _Revision) -> list[Cause]:
        """Return what a later version has of one of this one's causes."""
        lines = self.lines_in(later)
        return [each for each in later.faults if are_one(cause, each, lines)]

    def new_in(self, later: _Revision) -> list[Cause]:
        old = {each for cause in self.faults for each in self.like(cause, later)}
        return [each for each in later.faults if each not in old]


class _Failed(Exception):
    """Its text ends the sentence: an edit was tried, but..."""


def _version(
    contents: Mapping[str, bytes], evidence: Progress, settings: Settings, files: Iterable[str] = ()
) -> _Revision:
    faults = faults_among(evidence.causes, settings)
    return _Revision(contents, evidence, UserCode(evidence.traces[0], faults, files), faults)


@contextmanager
def _patched(contents: Mapping[str, bytes]) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="rngtrace-") as folder:
        copies = {os.path.realpath(file): os.path.join(folder, f"{number}.py") for number, file in enumerate(contents)}
        for copy, data in zip(copies.values(), contents.values(), strict=False):
            Path(copy).write_bytes(data)
        with reading_copies(copies):
            yield copies


def _judge_the_first_run(before: _Revision, after: _Revision, targets: Collection[Cause]) -> None:
    old, new = before.evidence.traces[0], after.evidence.traces[0]
    statuses = [trace.ending.status if trace.ending and not trace.stopped else 0 for trace in (old, new)]
    if new.hung or not new.processes or statuses[1] not in (0, statuses[0]):
        raise _Failed("the program then failed")
    if any(before.like(cause, after) for cause in targets):
        raise _Failed("the finding stayed")
    if gives_one_seed_twice(new, before.lines_in(after)):
        raise _Failed("two streams then had the same numbers")


def _judge_the_check(before: _Revision, after: _Revision, targets: Collection[Cause]) -> None:
    evidence = after.evidence
    _judge_the_first_run(before, after, targets)
    doubts = {doubt.text for doubt in evidence.all_doubts} - {doubt.text for doubt in before.evidence.all_doubts}
    if doubts:
        raise _Failed(f"then {min(doubts)}")
    if evidence.traces[0].broke_off:
        raise _Failed("the program fails, with it as without, so that proves nothing")
    if not evidence.was_repeated or (evidence.outcome.differs and not evidence.comparison.faults):
        raise _Failed("the result still differed")
    if any(cause.takes_a_source or cause.sources for cause in targets) and not evidence.settled:
        raise _Failed("another cause, which can't be held still, hides whether it helps")


class _Search:
    def __init__(self, runner: Runner, progress: Progress, settings: Settings) -> None:
        self._runner, self._settings = runner, settings
        self.first = self.best = _version({}, progress, settings)
        self.originals: dict[str, bytes] = {}
        self._failures: list[tuple[_Revision, Cause, str]] = []

    def _checked(self, before: _Revision, contents: Mapping[str, bytes], targets: Collection[Cause]) -> _Revision:
        runner, began, files = self._runner, len(self._runner.run_folders), before.program.texts
        with _patched(contents) as copies, runner.trying_a_patch(copies, before.evidence.traces[0]):
            evidence = take_steps(CHECK.steps[:1], CHECK.start, runner)
            _judge_the_first_run(before, _version(contents, evidence, self._settings, files), targets)
            evidence = take_steps(CHECK.steps[1:], evidence, runner)
            runner.require_that_none_was_left_out()
            after = _version(contents, replace(evidence, run_folders=runner.run_folders[began:]), self._settings, files)
            _judge_the_check(before, after, targets)
        return after

    def _with(self, before: _Revision, picks: Mapping[Cause, Proposal], may_go_on: bool) -> _Revision:
        """Return the program with these edits, once they are proved."""
        if (scripts := scripts_with(before.program, list(picks.values()))) is None:
            raise _Failed("it did not fit the code")
        for script in scripts:
            self.originals.setdefault(script.file, before.program.scripts[script.file].data)
        after = self._checked(before, {**before.contents, **{each.file: each.data for each in scripts}}, picks)
        if new := before.new_in(after):
            lines = before.lines_in(after)
            if may_go_on and not any(lines.is_changed(cause.place.site) for cause in new):
                after = self._better(after, new, may_go_on=False) or after
            if left := before.new_in(after):
                raise _Failed(f"it gave a new `{left[0].code}` finding")
        return after

    def _better(self, version: _Revision, causes: Sequence[Cause], may_go_on: bool = True) -> _Revision | None:
        """Return a version that lacks all of these causes, or at least the first."""
        together = {
            c: found[0] for at, c in enumerate(causes) if (found := proposals_for(version.program, c, causes[:at]))
        }
        alone = [{causes[0]: proposal} for proposal in proposals_for(version.program, causes[0])]
        failure = None
        for picks in [together, *alone] if len(together) > 1 else alone:
            self._runner.tell(f"trying a patch for {plural(len(picks), 'finding')}; your files stay as they are")
            try:
                return self._with(version, picks, may_go_on)
            except _Failed as failed:
                failure = failure or (f"an edit was tried, but {failed}" if len(picks) == 1 else None)
                self._runner.tell(f"that patch is dropped, since {failed}".replace("since then", "since"))
        if failure:
            self._failures.append((version, causes[0], failure))
        return None

    def _failure_of(self, cause: Cause) -> str | None:
        return next((why for version, each, why in self._failures if cause in version.like(each, self.best)), None)

    def _open_causes(self) -> list[Cause]:
        faults = self.best.faults
        return [each for each in faults if not self._failure_of(each) and proposals_for(self.best.program, each)]

    def run(self) -> None:
        with self._runner.until_stopped():
            while causes := self._open_causes():
                self.best = self._better(self.best, causes) or self.best

    def why_not_mended(self, cause: Cause) -> str:
        """`cause` is one of the best version's."""
        if cause in self._open_causes():
            return "--max-runs left no runs to prove one" if self._runner.ran_out else "the check was cut short"
        return self._failure_of(cause) or why_none(self.best.program, cause)


def mend(runner: Runner, progress: Progress) -> Progress:
    assert progress.mends_with
    search = _Search(runner, progress, progress.mends_with)
    search.run()
    first, best = search.first, search.best
    left = {cause: search.why_not_mended(cause) for cause in best.faults}
    unmended = {cause: left[later[0]] for cause in first.faults if (later := first.like(cause, best))}
    if best is first:
        return replace(progress, mending=Mending(unmended))
    with _patched(best.contents):
        after = build_report(replace(best.evidence, mending=Mending(left)), progress.mends_with)
    files = [each for file, data in best.contents.items() for each in patched_files(file, search.originals[file], data)]
    mends = [finding_for(cause) for cause in first.faults if cause not in unmended]
    return replace(progress, mending=Mending(unmended, Patch(files, mends, after.verdict, after.runs), after))


STEP = Step(mend, is_wanted=lambda progress: progress.traces[0].processes, is_required=True)
