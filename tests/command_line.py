"""Run the command line in a fork of a process that has imported it already, which saves a quarter of a second."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import forkserver

_started_with = {}


def _variables():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def start():
    if sys.platform == "linux":
        forkserver.set_forkserver_preload(["warm_command_line"])
        forkserver.ensure_running()
        _started_with.update(_variables())


def can_run():
    """Some variables are read as the interpreter starts, so with others it has to be a new one."""
    return _variables() == _started_with


def _main(arguments, folder, variables, ends, waits):
    from rngtrace.cli.entry import main
    from rngtrace.running import runner

    runner.LONGEST_WAIT_S *= waits
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, end in enumerate(ends):
        os.dup2(end.fileno(), number)
        end.close()
    sys.stdin, sys.stdout, sys.stderr = (open(number, mode, closefd=False) for number, mode in enumerate("rww"))
    sys.argv[:] = ["rngtrace", *arguments]
    sys.exit(main())


def _read(end):
    with end, open(end.fileno(), closefd=False) as file:
        return file.read()


def run(arguments, folder, waits, timeout=300):
    """Like `subprocess.run`, with captured text and an empty pipe for input. `waits` is for the next second, between runs."""
    (stdin, feed), (output, stdout), (errors, stderr) = (multiprocessing.Pipe(duplex=False) for _ in range(3))
    feed.close()
    ends = stdin, stdout, stderr
    process = multiprocessing.get_context("forkserver").Process(
        target=_main, args=(arguments, folder, dict(os.environ), ends, waits)
    )
    process.start()
    for end in ends:
        end.close()
    with ThreadPoolExecutor(2) as readers:
        texts = readers.map(_read, (output, errors))
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(arguments, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *texts)
