"""The two compiled shortcuts: which are in use, and building the one for torch."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rngtrace.errors import RngtraceError
from rngtrace.format import CONTEXT_VARIABLE, RUN_VARIABLE
from rngtrace.format.events import SlotEvent, StreamEvent
from rngtrace.inside.record.speedups import PURE_PYTHON, speedups
from rngtrace.libraries.torch import native
from rngtrace.model.files import Line, find_run, read_lines
from rngtrace.model.reader import read_trace

_FILES_TO_READ, _LINES_TO_READ = 8, 2000
_SAVED_ON_A_DRAW_S = 44e-6  # from the timings in docs/performance.md
_WORTH_A_TIP = 0.02
_TRACING_VARIABLES = ("RNGTRACE", CONTEXT_VARIABLE, RUN_VARIABLE)
_ABI = "import torch; print(int(torch.compiled_with_cxx11_abi()))"
# In a process of its own, since a build that does not fit torch may crash.
_TRIAL = """
import sys, torch
from rngtrace.libraries.torch.native import load_file
def pick():
    return torch.multinomial(torch.ones(1000), 3, generator=torch.Generator().manual_seed(1)).tolist()
kernel, seen, untraced = load_file(sys.argv[1]), [], pick()
before, after = lambda args, kwargs: args[1], lambda count, result: seen.append((count, result.tolist()))
kernel.register("multinomial", before, after, False)
sys.exit(0 if pick() == untraced and seen == [(3, untraced)] else "it did not see a draw as it should")
"""


def _torch_folder() -> str | None:
    spec = importlib.util.find_spec("torch")
    folder = os.path.dirname(spec.origin) if spec and spec.origin else None
    return folder if folder and os.path.isdir(os.path.join(folder, "lib")) else None


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _torch_kernel() -> str:
    if not (folder := _torch_folder()):
        return "not needed, since torch is not installed"
    path = native.path_for(folder)
    if native.is_whole(path):
        return "in use"
    return f"{'damaged' if os.path.exists(path) else 'not built for this torch'}; run `rngtrace build-speedups`"


def describe() -> list[str]:
    if os.name != "posix":
        return ["accelerators: none, since they are built on Linux and macOS only"]
    loops = "in use" if speedups.Hook else "not built; install rngtrace again where there is a C compiler"
    states = ["switched off by RNGTRACE_PURE_PYTHON"] * 2 if PURE_PYTHON else [loops, _torch_kernel()]
    return [f"C shortcut for numpy and random: {states[0]}", f"native torch kernel: {states[1]}"]


def _draws_from_torch(trace_file: Path) -> bool:
    """By its first lines, since the whole may be long."""
    streams = set()
    for line in islice(read_lines(trace_file), _LINES_TO_READ):
        event = line.event if isinstance(line, Line) else None
        if isinstance(event, StreamEvent) and event.library == "torch":
            streams.add(event.id)
        elif isinstance(event, SlotEvent) and event.stream in streams:
            return True
    return False


def _share_saved(run: str, seconds: float) -> float:
    """Return how much of the run's time the native kernel would have saved, in the largest process that uses torch."""
    largest_first = sorted(find_run(run)[1], key=os.path.getsize, reverse=True)
    file = next(filter(_draws_from_torch, largest_first[:_FILES_TO_READ]), None)
    streams = read_trace(str(file), keep_draws=False).streams if file else []
    return sum(stream.draws for stream in streams if stream.library == "torch") * _SAVED_ON_A_DRAW_S / seconds


def tip_after(run: str, seconds: float) -> str | None:
    """Return the advice to build the native kernel, the first time that it would have made a run quicker."""
    folder = None if PURE_PYTHON or os.name != "posix" else _torch_folder()
    with suppress(RngtraceError, OSError):
        if not folder or native.is_whole(path := native.path_for(folder)) or not shutil.which(_compiler()[0]):
            return None
        told = Path(path).with_suffix(".told")
        if not told.exists() and (share := _share_saved(run, seconds)) >= _WORTH_A_TIP:
            told.parent.mkdir(parents=True, exist_ok=True)
            told.touch()
            return f"tracing torch's draws took about {share:.0%} of this run; `rngtrace build-speedups` saves that"
    return None


def _run(command: list[str], failure: str) -> str:
    untraced = {name: value for name, value in os.environ.items() if name not in _TRACING_VARIABLES}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=untraced)
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
        raise RngtraceError(f"{failure}: {next((line for line in lines if 'error' in line), lines[-1]).strip()}")
    return done.stdout


def _compile(torch_folder: str, target: str) -> None:
    abi = _run([sys.executable, "-c", _ABI], "torch can't be imported").split()[-1]
    headers = (f"{torch_folder}/include", sysconfig.get_path("include"))
    options = ["-std=c++2a", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
    if sys.platform == "darwin":
        options += ["-undefined", "dynamic_lookup"]
    # No search path is stored: torch has loaded these by the time the kernel is.
    libraries = [f"-L{torch_folder}/lib", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    command = [*_compiler(), *options, *(f"-I{folder}" for folder in headers), native.SOURCE, *libraries, "-o", target]
    _run(command, "the kernel did not compile")


def build_torch_kernel(tell: Callable[[str], None]) -> str:
    """Returns its path. A build that is there and whole is kept."""
    if not (folder := _torch_folder()):
        raise RngtraceError(f"torch is not installed for {sys.executable}, so there is no kernel to build")
    if os.name != "posix":
        raise RngtraceError("the native kernel is built on Linux and macOS only; tracing works without it")
    path = native.path_for(folder)
    if native.is_whole(path):
        return path
    if not shutil.which(_compiler()[0]):
        raise RngtraceError(f"no C++ compiler: {_compiler()[0]} was not found; install one, or name it in CXX")
    tell("compiling the kernel; this takes up to a minute")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as scratch:
            build = Path(scratch, os.path.basename(path))
            _compile(folder, str(build))
            build.write_bytes(native.sealed(build.read_bytes()))
            _run([sys.executable, "-c", _TRIAL, str(build)], "the kernel was compiled, but does not work")
            os.replace(build, path)  # in one step, since other processes may be loading it
    except OSError as error:
        raise RngtraceError(f"cannot write {path}: {error.strerror}; choose a place with XDG_CACHE_HOME") from None
    return path
