"""The one place where a verdict is reached."""

from __future__ import annotations

from collections.abc import Collection

from rngtrace.diagnosis.evidence import Evidence
from rngtrace.report.findings import Severity, Verdict
from rngtrace.rules._rule import Cause


def verdict_of(evidence: Evidence, ignored: Collection[Cause], fail_on: Severity) -> Verdict:
    """Return the verdict. Ignoring a cause, or not failing on it, never makes a result that differs clean."""
    if any(cause.severity.rank <= fail_on.rank for cause in evidence.causes if cause not in ignored):
        return Verdict.FAULTY
    is_beyond_rounding = evidence.closeness is not None and evidence.closeness.beyond is not None
    if evidence.outcome.differs or is_beyond_rounding or evidence.all_doubts:
        return Verdict.INCONCLUSIVE
    return Verdict.CLEAN
