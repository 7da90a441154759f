"""Read from a function's bytecode where it takes in the clock, the pid, a hash or OS entropy.

Hints never make a finding. They tell a second cause from an echo of the first, and sharpen the help.
"""

from __future__ import annotations

import dis
from types import CodeType

from rngtrace.format.frames import Reading
from rngtrace.record.guards import lines_guarded_by

_CLOCKS = ("time", "time_ns", "datetime", "perf_counter", "perf_counter_ns", "monotonic", "process_time", "timeit")
_GLOBALS = {**dict.fromkeys(_CLOCKS, "clock"), "hash": "hash", "id": "address", "secrets": "entropy"}
_ANYWHERE = {"getpid": "pid", **dict.fromkeys(("urandom", "uuid1", "uuid4", "SystemRandom", "token_bytes"), "entropy")}


class Hints:
    def __init__(self) -> None:
        self.readings: dict[int, Reading] = {}  # by line
        self.timers: dict[int, range] = {}  # the line of a time check -> the lines that it guards
        self._tainted: dict[str, Reading] = {}  # by variable

    def timer_at(self, line: int) -> int | None:
        return next((check for check, guarded in reversed(self.timers.items()) if line in guarded), None)

    def store(self, line: int, name: str) -> None:
        if reading := self.readings.get(line):
            self._tainted[name] = reading
        else:
            self._tainted.pop(name, None)

    def load(self, line: int, name: str, is_global: bool) -> None:
        if kind := _ANYWHERE.get(name) or (_GLOBALS.get(name) if is_global else None):
            self.readings[line] = Reading(kind, line)
        elif name in self._tainted:
            self.readings.setdefault(line, self._tainted[name])

    def compare(self, line: int, file: str) -> None:
        if line in self.readings and self.readings[line].kind == "clock":
            self.timers[line] = lines_guarded_by(file, line)


def read_hints(code: CodeType) -> Hints:
    hints = Hints()
    if not any(name in _GLOBALS or name in _ANYWHERE for name in code.co_names):
        return hints
    lines = dict(dis.findlinestarts(code))
    line = 0
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        operation, value = instruction.opname, instruction.argval
        names = [name for name in (value if isinstance(value, tuple) else (value,)) if isinstance(name, str)]
        if operation.startswith("STORE_") and names:
            hints.store(line, names[0])
        elif operation.startswith("LOAD_") and operation != "LOAD_CONST":
            for name in names:
                hints.load(line, name, operation in ("LOAD_GLOBAL", "LOAD_NAME"))
        elif operation == "COMPARE_OP":
            hints.compare(line, code.co_filename)
    return hints
