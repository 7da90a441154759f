"""Tell from a command line whether it starts a Python that should join the run."""

from __future__ import annotations

from collections.abc import Sequence

from rngtrace.inside.record.context import is_rngtrace
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.system import read_file
from rngtrace.isolation.stdlib import os, re, shutil

_PYTHON = r"python[\d.]*t?(?:\.exe)?"
_NO_PROGRAM = r"-V+|--version|-h|--help|-m rngtrace"  # with these, Python runs nothing that is traced
# Python where a shell expects a command, which leaves out `which python` and `grep python`.
_IN_A_SHELL = re.compile(
    r"(?:^|[;&|(\n]|\bsh -\w*c |\bbash -\w*c |\bthen |\bdo )\s*"
    r"(?:(?:\w+=\S*|(?:\S*/)?(?:env|exec|nice|nohup|setsid|time|timeout)|-\w+|\d+[smh]?)\s+)*"
    rf"[\"']?(?:\S*/)?{_PYTHON}[\"']?(?=\s|$)(?! (?:{_NO_PROGRAM})\b)"
)


def is_python(words: Sequence[str]) -> bool:
    if not (words and re.fullmatch(_PYTHON, os.path.basename(words[0]))):
        return False
    return not is_rngtrace(words) and not re.fullmatch(_NO_PROGRAM, " ".join(words[1:]))


def starts_python(words: Sequence[str]) -> bool:
    """Directly, or through a shell or a command such as `env`."""
    return is_python(words) or _IN_A_SHELL.search(" ".join(words)[:2000]) is not None


def may_start_python(words: Sequence[str]) -> bool:
    """A script may do so too, and only running it would tell."""
    parts = " ".join(words).split()
    if any(part.strip("\"';").endswith((".py", ".sh")) for part in parts):
        return True
    with Passing(OSError, ValueError, IndexError):
        return read_file(shutil.which(parts[0]) or "", 2) == b"#!"
    return False
