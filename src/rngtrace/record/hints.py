"""Read from a function's bytecode where it takes in the clock, the pid, a hash or OS entropy.

Hints never make a finding. They tell a second cause from an echo of the first, and sharpen the help.
"""

from __future__ import annotations

import dis
import linecache
import re
from dataclasses import dataclass, field
from types import CodeType

_CLOCKS = ("time", "time_ns", "datetime", "perf_counter", "perf_counter_ns", "monotonic", "process_time", "timeit")
_GLOBALS = {**dict.fromkeys(_CLOCKS, "clock"), "hash": "hash", "id": "address", "secrets": "entropy"}
_ANYWHERE = {"getpid": "pid", **dict.fromkeys(("urandom", "uuid1", "uuid4", "SystemRandom", "token_bytes"), "entropy")}
_TEST = re.compile(r"\s*(if|elif|while)\b")
_LOOP = re.compile(r"\s*(async for|for|while)\b")
_LEAVES = re.compile(r"(^|:)\s*(break|continue|return|raise)\b")


@dataclass
class Hints:
    sources: dict[int, tuple[str, int]] = field(default_factory=dict)  # line -> kind, the line that took it in
    timers: dict[int, range] = field(default_factory=dict)  # the line of a time check -> the lines that it guards

    def timer_at(self, line: int) -> int | None:
        return next((check for check, guarded in reversed(self.timers.items()) if line in guarded), None)


def read_hints(code: CodeType) -> Hints:
    hints = Hints()
    if not any(name in _GLOBALS or name in _ANYWHERE for name in code.co_names):
        return hints
    lines = dict(dis.findlinestarts(code))
    tainted: dict[str, tuple[str, int]] = {}
    line = 0
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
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
        elif operation == "COMPARE_OP" and source and source[0] == "clock":
            hints.timers[line] = _guarded_lines(linecache.getlines(code.co_filename), line)
    return hints


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _block(source: list[str], header: int) -> range:
    """The numbers of the lines from `header` to the end of the block that it opens."""
    last = header
    for number, text in enumerate(source[header:], header + 1):
        if text.strip() and not text.lstrip().startswith(("#", ")")):
            if _indent(text) <= _indent(source[header - 1]):
                break
            last = number
    return range(header, last + 1)


def _enclosing(source: list[str], line: int, opener: re.Pattern[str]) -> range:
    """The innermost block around `line`, or from it, whose header matches."""
    blocks = (_block(source, number) for number in range(line, 0, -1) if opener.match(source[number - 1]))
    return next((block for block in blocks if line in block), range(0))


def _guarded_lines(source: list[str], line: int) -> range:
    """The lines whose number of runs a time check decides. Indentation tells; jumps differ in every Python."""
    if line > len(source):
        return range(0)
    block = _enclosing(source, line, _TEST)
    if block and _LEAVES.search(source[block[-1] - 1]) and not _LOOP.match(source[block[0] - 1]):
        return _enclosing(source, line, _LOOP)
    return block
