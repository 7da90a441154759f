"""Have Python run the patched copies of the user's files, under the files' own names.

So `__file__`, `sys.path` and the children that the program starts are all as they will be once the patch is applied.
Python comes to a file in three ways: it imports it, `runpy` opens it, or it is the script on the command line.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType
from typing import Any

from rngtrace.inside.record.system import read_file
from rngtrace.isolation.stdlib import linecache, os
from rngtrace.usercode.patched import COPIES, as_patched


def _patched_source(path: str) -> bytes | None:
    """Return None for a file that has no patch. Tracebacks and `inspect` are given the same text."""
    if (copy := as_patched(path)) == path:
        return None
    source = read_file(copy)
    lines = [f"{line}\n" for line in decode_source(source).split("\n")]
    for name in (path, os.path.abspath(path)):
        linecache.cache[name] = len(source), None, lines, name
    return source


def _run_in_place_of_the_script(event: str, arguments: tuple[Any, ...]) -> None:
    """The interpreter opens its script from C, and announces that. It ends as usual if the listener exits."""
    if event == "cpython.run_file" and (source := _patched_source(path := arguments[0])) is not None:
        namespace = vars(sys.modules["__main__"])
        namespace.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
        sys.exit()


def run_copies(copies: Mapping[str, str]) -> None:
    COPIES.update(copies)
    usual_get_code, usual_open_code = SourceFileLoader.get_code, io.open_code

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        """The bytecode cache is neither read nor written for a patched file."""
        source = _patched_source(self.path)
        return usual_get_code(self, fullname) if source is None else self.source_to_code(source, self.path)

    def open_code(path: str) -> Any:
        source = _patched_source(path)
        return usual_open_code(path) if source is None else io.BytesIO(source)

    SourceFileLoader.get_code, io.open_code = get_code, open_code  # type: ignore[method-assign, assignment]
    _run_in_place_of_the_script.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(_run_in_place_of_the_script)
