"""Read from a function's bytecode where it takes in the clock, the pid, a hash or OS entropy.

This is a guess about unstable seeds, for `audit` and `diff`, which can run nothing. `check` tests it instead.
"""

from __future__ import annotations

from types import CodeType

from rngtrace.format.frames import Reading
from rngtrace.isolation.stdlib import dis

_CLOCKS = ("time", "time_ns", "datetime", "perf_counter", "perf_counter_ns", "monotonic", "process_time", "timeit")
_GLOBALS = {**dict.fromkeys(_CLOCKS, "clock"), "hash": "hash", "id": "address", "secrets": "entropy"}
_ANYWHERE = {"getpid": "pid", **dict.fromkeys(("urandom", "uuid1", "uuid4", "SystemRandom", "token_bytes"), "entropy")}


def read_hints(code: CodeType) -> dict[int, Reading]:
    """For each line that depends on such a thing, directly or through the function's variables."""
    by_line: dict[int, Reading] = {}
    by_variable: dict[str, Reading | None] = {}
    if not any(name in _GLOBALS or name in _ANYWHERE for name in code.co_names):
        return by_line
    lines = dict(dis.findlinestarts(code))
    line = 0
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        operation, value = instruction.opname, instruction.argval
        names = [name for name in (value if isinstance(value, tuple) else (value,)) if isinstance(name, str)]
        if operation.startswith("STORE_") and names:
            by_variable[names[0]] = by_line.get(line)
        elif operation.startswith("LOAD_") and operation != "LOAD_CONST":
            for name in names:
                if kind := _ANYWHERE.get(name) or (operation in ("LOAD_GLOBAL", "LOAD_NAME") and _GLOBALS.get(name)):
                    by_line[line] = Reading(kind, line)
                elif reading := by_variable.get(name):
                    by_line.setdefault(line, reading)
    return by_line
