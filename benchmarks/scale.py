"""Size, time and memory as runs grow. Each figure comes from one fresh process."""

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


def measure(*arguments, **variables):
    """Seconds, peak memory in MB, and output."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env={**os.environ, **variables}, stdout=-1)
    output = process.stdout.read().decode()
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def record(run, source, *arguments):
    Path("program.py").write_text(source)
    seconds, memory, _ = measure("program.py", *arguments, RNGTRACE_RUN=run)
    size = sum(path.stat().st_size for path in Path(run).iterdir()) / 1e6
    print(f"{run:22} run {seconds:5.1f} s {memory:4.0f} MB, trace {size:6.2f} MB", end="")


def read(*command):
    seconds, memory, output = measure("-m", "rngtrace", *command)
    print(f", {command[0]} {seconds:5.1f} s {memory:4.0f} MB", flush=True)
    return output


def main():
    for draws in (10**6, 10**7):
        record(f"{draws}-draws", ALTERNATING, draws, -1)
        read("audit", f"{draws}-draws")
    record("one-extra", ALTERNATING, 10**7, 10**7 // 4)
    print(read("diff", f"{10**7}-draws", "one-extra"))
    for count in (10**4, 10**5):
        record(f"{count}-generators", GENERATORS, count)
        read("audit", f"{count}-generators")
    for count in (32, 256):
        record(f"{count}-processes", PROCESSES, count)
        read("audit", f"{count}-processes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
