"""The rules, found from their folder."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Sequence

from rngtrace import rules
from rngtrace.rules._rule import Cause, Rule
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.runs import RunPair

_FOUND: list[Rule] = [
    importlib.import_module(f"{rules.__name__}.{module.name}").RULE
    for module in pkgutil.iter_modules(rules.__path__)
    if not module.name.startswith("_")
]
RULES = {rule.code: rule for rule in sorted(_FOUND, key=lambda rule: rule.rank)}
_NAMED_BY = {kind: rule for rule in _FOUND for kind in rule.names}


def cause_of(divergences: Sequence[Divergence], runs: RunPair) -> Cause:
    """`divergences` are of one type, and were folded into one cause."""
    kind = type(divergences[0])
    return _NAMED_BY[kind].names[kind](divergences, runs)


def code_of(divergence: Divergence) -> str:
    return divergence.explained_by.code if divergence.explained_by else _NAMED_BY[type(divergence)].code
