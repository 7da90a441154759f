"""`rngtrace explain`: what a code means, with a program that has the fault and the same program without it."""

from __future__ import annotations

from textwrap import fill, indent

from rngtrace.diagnosis.rulebook import RULES


def explain(code: str) -> str:
    entry = RULES[code].explanation
    faulty, fixed = (indent(program, "    ") for program in entry.programs)
    parts = (
        fill(f"{code}: {entry.meaning}", 100),
        faulty,
        f"Found by: rngtrace {entry.command}",
        fill(entry.reason, 100),
        "The fix:",
        fixed,
    )
    return "\n\n".join(parts)
