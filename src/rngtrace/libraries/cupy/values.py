import sys
from typing import Any

from rngtrace.libraries.reading import HowToRead, Unread


def read(value: Any, how: HowToRead) -> Any:
    if not isinstance(value, sys.modules["cupy"].ndarray):
        return value
    return value.get() if how.may_wait else Unread.NO_VALUES
