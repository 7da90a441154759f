"""What a whole `check` costs.

python benchmarks/checks.py [growth] [small] [checkpoint] [diagnosis] [FILE.py ...]

`growth` makes one thing about a correct program ten times as large. A kind of thing may be named in its place.
`diagnosis` counts the runs for faulty programs whose cause takes a search. Files are counted in the same way.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HEAD = "import os, random, sys, time\nrandom.seed(0)\n"
STEPS = """
import gymnasium
env = gymnasium.make("Pendulum-v1").unwrapped
env.reset(seed=0), env.action_space.seed(0)
print(sum(env.step(env.action_space.sample())[1] for _ in range({})))
"""
TIMED_LINES = """
for step in range({}):
    began = time.perf_counter()
    loss = random.random()
    print(f"step {{step}} loss {{loss:.4f}} in {{(time.perf_counter() - began) * 1000:.4f}} ms")
"""
FILES = """
os.mkdir("out")
for number in range({}):
    with open(f"out/{{number}}.txt", "w") as file:
        print(random.random(), file=file)
"""
RANKS = """
import subprocess
if "RANK" in os.environ:
    random.seed(int(os.environ["RANK"]))
    print(sum(random.random() for _ in range(1000)))
else:
    for rank in map(str, range({})):
        subprocess.run([sys.executable, __file__], env={{**os.environ, "RANK": rank, "LOCAL_RANK": rank}})
"""
GROWING = {  # the smaller size, and the program for a size
    "sites": (400, lambda size: "total = 0\n" + "total += random.random()\n" * size + "print(total)"),
    "timed-lines": (10_000, TIMED_LINES.format),
    "files": (500, FILES.format),
    "steps": (10_000, STEPS.format),
    "ranks": (8, RANKS.format),
    "streams": (5_000, "print(sum(random.Random(seed).random() for seed in range({})))".format),
}
SMALL = """
import numpy as np
rng, end = np.random.default_rng(0), 0
for _ in range(100):
    end += np.sort(rng.random(50_000))[0]
print(end)
"""
CHECKPOINT = """
import torch
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 7)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10):
    loss = model(torch.randn(2, 64, 768)).square().mean()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(step, loss.item())
torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "checkpoint")
"""
FAULTY = {
    "a set's order": "print(random.choice(list({f'item {each}' for each in range(20)})))",
    "a set's order in a sum": "print(sum(at * len(word) for at, word in enumerate({'a' * each for each in range(20)})))",
    "a seed from hash()": "print(random.Random(hash('train')).random())",
    "a seed from the clock": "print(random.Random(time.time_ns()).random())",
    "a seed from the pid": "print(random.Random(os.getpid()).random())",
    "a UUID": "import uuid\nprint(random.random() * (uuid.uuid4().int % 10**9))",
    "a timed loop": "end, total = time.time() + 0.1, 0\nwhile time.time() < end:\n    total += random.random()\nprint(total)",
    "a timed loop with a stopwatch": (
        "began = time.time()\nend, total = time.time() + 0.1, 0\nwhile time.time() < end:\n    total += random.random()\n"
        "print(total)\nprint(f'took {time.time() - began:.5f} s')"
    ),
    "an address": "bias = id(object()) % 99991\nprint(random.random() * bias)",
}
PLAIN = [sys.executable, "program.py"]
CHECK = [sys.executable, "-m", "rngtrace", "check", "--json", "--", *PLAIN]


def measure(command, source):
    """Return the wall time, the CPU time, the peak memory in MB of the largest process, and the output."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(source)
        time.sleep(os.urandom(1)[0] / 256)  # a check's second run waits for the next whole second
        began, env = time.perf_counter(), {**os.environ, "OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=-3, stdout=-1, stderr=subprocess.DEVNULL)
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - began
    return (
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3),
        output,
    )


def grow(name):
    size, program = GROWING[name]
    small, large = (measure(CHECK, HEAD + program(each)) for each in (size, 10 * size))
    verdicts = (f"{each['verdict']} in {len(each['runs'])} runs" for each in map(json.loads, (small[3], large[3])))
    pairs = zip(small, large, ("s", "CPU s", "MB"), strict=False)
    figures = (f"{a:.1f} to {b:.1f} {unit} ({b / a:.1f} times)" for a, b, unit in pairs)
    print(f"{name}, {size:,} to {10 * size:,}:", "; ".join((*figures, *verdicts)), flush=True)


def against_plain_runs(source, rounds):
    pairs = [(measure(PLAIN, source)[0], measure(CHECK, source)) for _ in range(rounds)]
    assert all(json.loads(checked[3])["verdict"] == "clean" for _, checked in pairs)
    plain = statistics.median(plain for plain, _ in pairs)
    ratios = sorted(checked[0] / plain for plain, checked in pairs)
    beyond = statistics.median(checked[0] - 2 * plain for plain, checked in pairs)
    print(f"a plain run takes {plain:.2f} s, and a check {beyond:.2f} s more than two of them:", end=" ")
    print(f"{statistics.median(ratios):.2f} plain runs ({ratios[0]:.2f} to {ratios[-1]:.2f})", flush=True)


def diagnose(sources):
    counts = []
    for name, source in sources.items():
        report = json.loads(measure(CHECK, source)[3])
        counts.append(len(report["runs"]))
        print(f"{name}: {report['verdict']} in {counts[-1]} runs", flush=True)
    print(f"a median of {statistics.median(counts)} runs, and at most {max(counts)}")


if __name__ == "__main__":
    if files := [each for each in sys.argv[1:] if each.endswith(".py")]:
        diagnose({each: Path(each).read_text() for each in files})
    for part in sys.argv[1:] or ("growth", "small", "checkpoint", "diagnosis"):
        if part == "diagnosis":
            diagnose({name: HEAD + source for name, source in FAULTY.items()})
        elif part in ("small", "checkpoint"):
            against_plain_runs(*{"small": (SMALL, 31), "checkpoint": (CHECKPOINT, 3)}[part])
        elif part not in files:
            for name in GROWING if part == "growth" else [part]:
                grow(name)
