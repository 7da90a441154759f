"""Read from a function's bytecode where it takes in the clock, the pid, a hash or OS entropy.

Hints never make a finding. They tell a second cause from an echo of the first, and sharpen the help.
"""

from __future__ import annotations

import dis
from dataclasses import dataclass, field
from types import CodeType

_CLOCKS = ("time", "time_ns", "datetime", "perf_counter", "perf_counter_ns", "monotonic", "process_time", "timeit")
_GLOBALS = {**dict.fromkeys(_CLOCKS, "clock"), "hash": "hash", "id": "address", "secrets": "entropy"}
_ANYWHERE = {"getpid": "pid", **dict.fromkeys(("urandom", "uuid1", "uuid4", "SystemRandom", "token_bytes"), "entropy")}


@dataclass
class Hints:
    sources: dict[int, tuple[str, int]] = field(default_factory=dict)  # line -> kind, the line that took it in
    timers: list[tuple[int, int, int]] = field(default_factory=list)  # offsets that a time check guards, its line

    def timer_at(self, offset: int) -> int | None:
        return next((line for start, end, line in reversed(self.timers) if start <= offset <= end), None)


def read_hints(code: CodeType) -> Hints:
    hints = Hints()
    if not any(name in _GLOBALS or name in _ANYWHERE for name in code.co_names):
        return hints
    lines = dict(dis.findlinestarts(code))
    instructions = list(dis.get_instructions(code))
    tainted: dict[str, tuple[str, int]] = {}
    line, compared = 0, False
    for instruction in instructions:
        if instruction.offset in lines:
            line, compared = lines[instruction.offset] or line, False
        operation, value = instruction.opname, instruction.argval
        names = [name for name in (value if isinstance(value, tuple) else (value,)) if isinstance(name, str)]
        source = hints.sources.get(line)
        if operation.startswith("STORE_") and names:
            if source:
                tainted[names[0]] = source
            else:
                tainted.pop(names[0], None)
        elif operation.startswith("LOAD_") and operation != "LOAD_CONST":
            for name in names:
                kind = _ANYWHERE.get(name) or (operation in ("LOAD_GLOBAL", "LOAD_NAME") and _GLOBALS.get(name))
                if kind:
                    hints.sources[line] = (kind, line)
                elif name in tainted:
                    hints.sources.setdefault(line, tainted[name])
        elif operation == "COMPARE_OP":
            compared = True
        elif operation.startswith("POP_JUMP") and compared and source and source[0] == "clock":
            hints.timers.append((*_guarded(instruction, instructions), line))
    return hints


def _guarded(test: dis.Instruction, instructions: list[dis.Instruction]) -> tuple[int, int]:
    """The offsets whose number of runs depends on a time check."""
    start, end = sorted((test.offset, test.argval))
    if any(start < other.offset < end and other.opname.startswith("CALL") for other in instructions):
        return start, end
    # A bare `break`, `continue` or `return`: the check guards the loop around it.
    loops = [(i.argval, i.offset) for i in instructions if "JUMP" in i.opname and i.argval <= start <= i.offset]
    return max(loops, default=(start, end))
