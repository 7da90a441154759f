"""`draw-input`: the same state at the same line, but other arguments."""

from __future__ import annotations

from rngtrace.report.findings import Detail
from rngtrace.rules._draws import DrawCause
from rngtrace.rules._rule import Explanation, Rule, Wording
from rngtrace.streams.divergence import OtherInput


class DrawInput(DrawCause[OtherInput]):
    code = "draw-input"

    def wording(self) -> Wording:
        first, title = self.first, self.first.stream.title
        if first.position is None:
            message = f"{title} had moved on unevenly by this draw, although the draws before it look alike"
            help = "look for C code that draws from it, or arguments that differ"
            return self.worded(message, help, "meets another state")
        what = "the same items in another order" if first.reordered else "other arguments"
        message = f"with the same state, {first.slot.method} was given {what} in each run"
        help = "if the items come from a set or a directory listing, put them through sorted() first"
        parting = Detail("runs part", None, f"at draw {first.position + 1:,} of {title}")
        return self.worded(message, help, f"gets {what}", [parting])


RULE = Rule(
    code=DrawInput.code,
    rank=50,
    names={OtherInput: DrawInput},
    explanation=Explanation(
        "The state and the line are the same, but the arguments are not.",
        "The generator picks the same positions each time. A set of strings or a directory listing holds other "
        "items at those positions.",
        """
        import random

        random.seed(0)
        letters = set("abcdefghijklmnopqrstuvwxyz")
        print(random.sample(list(letters), 5))
        """,
        ("list(letters)", "sorted(letters)"),
    ),
)
