"""Size, time and memory as runs grow. Each figure comes from one fresh process.

python benchmarks/scale.py [draws] [generators] [processes] [replay] [stdin]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ALTERNATING = """
import sys
import numpy as np
rng, draws, extra = np.random.default_rng(0), int(sys.argv[1]), int(sys.argv[2])
for step in range(draws // 2):
    for _ in range(1 + (step == extra)):
        rng.random()
    rng.standard_normal()
"""
GENERATORS = """
import sys
import numpy as np
for seed in range(int(sys.argv[1])):
    np.random.default_rng(seed).random()
"""
PROCESSES = """
import os, random, sys
for seed in range(int(sys.argv[1])):
    if os.fork() == 0:
        for rng in [random.Random(100 * seed + index) for index in range(50)]:
            [rng.random() for _ in range(200)]
        os._exit(0)
    os.wait()
"""
STANDARD_INPUT = """
import sys
print(sum(len(piece) for piece in iter(lambda: sys.stdin.buffer.read(1 << 20), b"")))
"""
WORKERS = """
import os, random, sys
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        [random.Random().random() for _ in range(30)]
        os._exit(0)
    os.wait()
"""


def measure(*arguments, stdin=subprocess.DEVNULL, **variables):
    """Seconds, peak memory in MB of the largest process, and output."""
    start = time.perf_counter()
    command, environment = [sys.executable, *map(str, arguments)], {**os.environ, **variables}
    process = subprocess.Popen(command, env=environment, stdin=stdin, stdout=-1, stderr=subprocess.STDOUT)
    output = process.stdout.read().decode()
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def record(run, source, *arguments):
    Path("program.py").write_text(source)
    seconds, memory, _ = measure("program.py", *arguments, RNGTRACE_RUN=run)
    size = sum(path.stat().st_size for path in Path(run).iterdir()) / 1e6
    print(f"{run:22} run {seconds:5.1f} s {memory:4.0f} MB, trace {size:6.2f} MB", end="")


def read(*command, **how):
    seconds, memory, output = measure("-m", "rngtrace", *command, **how)
    print(f", {command[0]} {seconds:5.1f} s {memory:4.0f} MB: {output.splitlines()[-1][:40]}", flush=True)
    return seconds


def draws():
    for count in (10**6, 10**7, 10**8):
        record(f"{count}-draws", ALTERNATING, count, -1)
        read("audit", f"{count}-draws")
    record("one-extra", ALTERNATING, 10**7, 10**7 // 4)
    read("diff", f"{10**7}-draws", "one-extra")


def generators():
    for count in (10**4, 10**5):
        record(f"{count}-generators", GENERATORS, count)
        read("audit", f"{count}-generators")
    print("the same", end="")
    read("check", "--", sys.executable, "program.py", 10**5)


def processes():
    for count in (32, 256):
        record(f"{count}-processes", PROCESSES, count)
        read("audit", f"{count}-processes")


def replay():
    Path("program.py").write_text(WORKERS)
    for count in (150, 600, 1200):
        command = ("--", sys.executable, "program.py", count)
        recording = measure("-m", "rngtrace", "run", "--output", f"{count}-workers", *command)[0]
        print(f"{count} workers: run {recording:5.1f} s", end="")
        print(f"  replay over run: {read('replay', f'{count}-workers', *command) / recording:.2f}")


def stdin():
    Path("program.py").write_text(STANDARD_INPUT)
    print("1 GB through a pipe", end="")
    with subprocess.Popen(["head", "-c", str(10**9), "/dev/zero"], stdout=-1) as source:
        read("check", "--", sys.executable, "program.py", stdin=source.stdout)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (draws, generators, processes, replay, stdin)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
