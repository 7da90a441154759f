"""Make the folder that a new run is written to."""

from __future__ import annotations

import atexit

from rngtrace.errors import RngtraceError
from rngtrace.isolation.stdlib import os, shutil, time

DEFAULT_FOLDER, IGNORE_FILE = ".rngtrace", ".gitignore"
TRACE_SUFFIXES = (".jsonl", ".jsonl.gz")
_working_folder = ""


def working_folder() -> str:
    """The last one that was seen, if the program has deleted it."""
    global _working_folder
    try:
        _working_folder = os.getcwd()
    except OSError:
        pass
    return _working_folder


def from_here(path: str) -> str:
    return path.removeprefix(os.path.join(working_folder(), "")) if working_folder() else path


def _unwritable(folder: str, error: OSError) -> RngtraceError:
    return RngtraceError(f"cannot write to {folder}: {error.strerror}; choose another folder")


def make_folder_of_runs(folder: str) -> None:
    """Make the folder. If it is a new `.rngtrace`, have git ignore it."""
    os.makedirs(folder, exist_ok=True)
    if os.path.basename(folder) == DEFAULT_FOLDER and not os.listdir(folder):
        ignore = os.open(os.path.join(folder, IGNORE_FILE), os.O_CREAT | os.O_WRONLY, 0o666)
        os.write(ignore, b"*\n")
        os.close(ignore)


def new_run_in(parent: str | os.PathLike[str], label: str = "") -> str:
    """A fresh folder in `parent`, named by the time."""
    parent = os.fspath(parent)
    try:
        stem = os.path.join(os.path.abspath(parent), time.strftime("%Y%m%d-%H%M%S") + (f"-{label}" if label else ""))
        make_folder_of_runs(parent)
        for number in range(1, 1_000_000):
            folder = stem if number == 1 else f"{stem}-{number}"
            try:
                os.mkdir(folder)
            except FileExistsError:
                continue
            return folder
    except OSError as error:
        raise _unwritable(parent, error) from None
    raise RngtraceError(f"{parent} holds too many runs; choose another folder")


def until_exit() -> str:
    """A temporary folder, made without `tempfile`, which would import `random` and draw."""
    owner, parent = os.getpid(), os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
    folder = os.path.join(os.path.abspath(parent), f"rngtrace-{os.urandom(8).hex()}")
    try:
        os.mkdir(folder, 0o700)
    except OSError as error:
        raise _unwritable(parent, error) from None
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def claim_run(path: str | os.PathLike[str] | None) -> str:
    """The folder `path`, which must not hold a run yet, or a fresh one in the default place."""
    if path is None:
        return new_run_in(DEFAULT_FOLDER)
    folder = os.fspath(path)
    try:
        os.makedirs(folder, exist_ok=True)
        if any(name.endswith(TRACE_SUFFIXES) for name in os.listdir(folder)):
            raise RngtraceError(f"{folder} already holds a run or other .jsonl files; choose another folder")
        # os.access says yes to root even on a read-only file system.
        canary = os.path.join(folder, f".writable-{os.getpid()}")
        os.close(os.open(canary, os.O_CREAT | os.O_WRONLY))
        os.unlink(canary)
    except OSError as error:
        raise _unwritable(folder, error) from None
    return os.path.abspath(folder)
