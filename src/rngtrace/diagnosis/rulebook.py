"""The rules, found from their folder."""

from __future__ import annotations

from collections.abc import Sequence

from rngtrace import rules
from rngtrace.plugins import load_all
from rngtrace.rules._rule import Cause, Rule
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.runs import RunPair

_FOUND: list[Rule] = load_all(rules, "RULE")
RULES = {rule.code: rule for rule in sorted(_FOUND, key=lambda rule: rule.rank)}
_NAMED_BY = {kind: rule for rule in _FOUND for kind in rule.names}


def cause_of(divergences: Sequence[Divergence], runs: RunPair) -> Cause:
    """Return the cause for divergences of one type that were folded into one."""
    kind = type(divergences[0])
    return _NAMED_BY[kind].names[kind](divergences, runs)


def code_of(divergence: Divergence) -> str:
    return divergence.explained_by.code if divergence.explained_by else _NAMED_BY[type(divergence)].code
