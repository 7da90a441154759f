"""What guarding the user's files adds to a check, with ptrace and without: medians over whole checks of two runs."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
WAYS = {"ptrace": "0", "without": "1"}
CALLS = 500
# Each is timed inside the program, for `number` in range(CALLS).
WORK = {
    "read a file": "open(f'data/0/{number}').close()",
    "make a file in a new folder": "open(f'new/{number}', 'w').close()",
    "make a file in an old folder": "open(f'data/{number}.new', 'w').close()",
    "overwrite a small file": "open(f'data/0/{number}', 'w').close()",
    "delete a file": "os.remove(f'data/0/{number}')",
}
TIMED = """
import os, random, sys, time
def work():
    os.mkdir("new")
    start = time.perf_counter()
    for number in range({calls}):
        {statement}
    print("took", time.perf_counter() - start, file=sys.stderr)
    return random.Random(0).random()
"""
CHECK = [sys.executable, "-m", "rngtrace", "check", "--", sys.executable, "-c"]


def plant(folder, count):
    for number in range(count):
        path = Path(folder, "data", str(number // 1000), str(number % 1000))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("sample")


def run(command, folder, way):
    variables = {**os.environ, "RNGTRACE_NO_PTRACE": way}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True)


def cpu_seconds(folder, way):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run([*CHECK, "import random; open('best.pt', 'w').write(str(random.Random(0).random()))"], folder, way)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def microseconds(command, folder, way):
    lines = run(command, folder, way).stderr.splitlines()
    return statistics.median(float(line.split()[1]) for line in lines if line.startswith("took")) / CALLS * 1e6


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        plant(small, CALLS)
        plant(large, 100_000)
        with open(Path(large, "dataset.bin"), "wb") as dataset:
            dataset.truncate(100 << 30)
        for name, way in WAYS.items():
            added = statistics.median(cpu_seconds(large, way) - cpu_seconds(small, way) for _ in range(ROUNDS))
            print(f"{name}: 100,000 files and one of 100 GB add {added / 2:.2f} s of CPU to a run")
        for label, statement in WORK.items():
            source = TIMED.format(calls=CALLS, statement=statement)
            as_function = [sys.executable, "-c", f"{source}import rngtrace\nrngtrace.check(work)"]
            figures = {name: microseconds([*CHECK, f"{source}work()"], small, way) for name, way in WAYS.items()}
            figures["function"] = microseconds(as_function, small, "0")
            with tempfile.TemporaryDirectory() as unguarded:
                plant(unguarded, CALLS)
                figures["plain"] = microseconds([sys.executable, "-c", f"{source}work()"], unguarded, "0")
            print(f"{label}:", ", ".join(f"{name} {figure:.0f} µs" for name, figure in figures.items()))


if __name__ == "__main__":
    main()
