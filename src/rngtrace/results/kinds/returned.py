"""The value that a checked function returned. It is compared part by part, less its noise."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping

from rngtrace.model.trace import Trace
from rngtrace.results.kind import Description, Difference
from rngtrace.results.kinds._text import TextKind
from rngtrace.results.text.texts import Text

_NAMED_PART = re.compile(r"`.*[a-zA-Z]")


class ReturnedValue(TextKind):
    title, rank = "the returned value", 60

    def is_in(self, trace: Trace) -> bool:
        return trace.ending is not None and trace.ending.returned is not None

    def texts(self, trace: Trace) -> Mapping[Hashable, Text]:
        entries = (trace.ending and trace.ending.returned) or ()
        return {
            None: Text(
                self.title, entries, may_name_the_run=any(_NAMED_PART.search(str(place)) for place, _ in entries)
            )
        }

    def unread(self, trace: Trace) -> Iterator[str]:
        return (name for name in trace.unread_results if name.endswith(self.title))

    def describe(self, difference: Difference) -> Description:
        return super().describe(difference)._replace(may_be="a timing")


KIND = ReturnedValue()
