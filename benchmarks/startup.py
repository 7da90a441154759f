"""What rngtrace adds to the start of a process: medians of wall time over fresh interpreters."""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

ROUNDS = 21


def milliseconds(code, **variables):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env={**os.environ, **variables}, check=True)
    return 1000 * (time.perf_counter() - start)


def printed(code):
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(ROUNDS))
    return 1000 * statistics.median(map(float, runs))


def main():
    line = (Path(sysconfig.get_path("purelib")) / "rngtrace_startup.pth").read_text()
    off = printed(f"import time; t = time.perf_counter(); exec({line!r}); print(time.perf_counter() - t)")
    print(f"tracing off, the start-up line: {off:.2f} ms")
    with tempfile.TemporaryDirectory() as folder:
        added = [milliseconds("pass", RNGTRACE=folder) - milliseconds("pass") for _ in range(ROUNDS)]
    print(f"tracing on, each process: {statistics.median(added):.0f} ms")
    # Timed inside the process: importing torch varies by more than the hooks cost.
    hook_torch = """if True:
        import sys, time, torch
        from rngtrace.inside.tracing.session import session
        module = sys.modules.pop("torch")
        session.hold()
        sys.modules["torch"], start = module, time.perf_counter()
        session.installer.hook("torch", module, True)
        print(time.perf_counter() - start)
    """
    print(f"tracing on, once torch is imported: {printed(hook_torch):.0f} ms more")


if __name__ == "__main__":
    main()
