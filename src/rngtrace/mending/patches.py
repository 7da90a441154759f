"""Turn edited files into a patch, and apply that to the user's files."""

from __future__ import annotations

import difflib
import io
import json
import os
import shutil
import tempfile
import time
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from rngtrace.errors import RngtraceError
from rngtrace.folders import from_here
from rngtrace.report.findings import Hunk, PatchedFile
from rngtrace.usercode.notebooks import cell_file


def _lines(text: str) -> list[str]:
    """As `patch` and git see them: only a line feed ends one."""
    return io.StringIO(text, newline="\n").readlines()


def _diff(file: str, before: str, after: str) -> str:
    name = os.path.relpath(file).replace(os.sep, "/")
    end = "\t" if " " in name else ""  # or `patch` takes the space for the end of the name
    lines = difflib.unified_diff(_lines(before), _lines(after), f"a/{name}{end}", f"b/{name}{end}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _hunks(before: str, after: str) -> Iterator[Hunk]:
    new = _lines(after)
    for how, start, end, new_start, new_end in difflib.SequenceMatcher(None, _lines(before), new, False).get_opcodes():
        if how != "equal":
            yield Hunk(start + 1, end - start, "".join(new[new_start:new_end]))


def patched_files(file: str, before: bytes, after: bytes) -> Iterator[PatchedFile]:
    """Yield the file, or for a notebook each cell that has changed."""
    if file.endswith(".ipynb"):
        cells = (["".join(cell["source"]) for cell in json.loads(data)["cells"]] for data in (before, after))
        for number, (old, new) in enumerate(zip(*cells, strict=True), 1):
            if old.replace("\r\n", "\n") != new.replace("\r\n", "\n"):
                yield PatchedFile(
                    cell_file(file, number), _diff(cell_file(file, number), f"{old}\n", f"{new}\n"), cell=new
                )
        return
    encoding = tokenize.detect_encoding(io.BytesIO(before).readline)[0].removesuffix("-sig")
    old, new = before.decode(encoding), after.decode(encoding)
    yield PatchedFile(file, _diff(file, old, new), list(_hunks(old, new)), encoding, xxh3_64_hexdigest(before))


def _new_bytes(patched: PatchedFile, since: float) -> bytes:
    name, path = from_here(patched.file), Path(patched.file)
    data = path.read_bytes()
    if xxh3_64_hexdigest(data) != patched.digest or since < path.stat().st_mtime <= time.time():
        raise RngtraceError(f"{name} has changed since the check began")
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise RngtraceError(f"{name} is read-only")
    lines = _lines(data.decode(patched.encoding))
    for hunk in reversed(patched.hunks):
        lines[hunk.line - 1 : hunk.line - 1 + hunk.removed] = [hunk.text]
    return "".join(lines).encode(patched.encoding)


def _written_beside(path: str, data: bytes, cleanup: ExitStack) -> str:
    descriptor, new = tempfile.mkstemp(prefix=".rngtrace-", dir=os.path.dirname(path))
    cleanup.callback(Path(new).unlink, missing_ok=True)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    shutil.copymode(path, new)
    with suppress(OSError, AttributeError):
        shutil.chown(new, os.stat(path).st_uid, os.stat(path).st_gid)
    return new


def apply(files: Sequence[PatchedFile], since: float) -> None:
    """Change all of them or none, and raise `RngtraceError` for none. `since` is when the check began."""
    if any(each.cell is not None for each in files):
        raise RngtraceError("Jupyter may have the notebook open, and would save over it")
    try:
        with ExitStack() as cleanup:
            contents = {os.path.realpath(each.file): _new_bytes(each, since) for each in files}
            for path, new in [(path, _written_beside(path, data, cleanup)) for path, data in contents.items()]:
                os.replace(new, path)
    except OSError as error:
        raise RngtraceError(f"cannot write {from_here(error.filename or files[0].file)}: {error.strerror}") from None
