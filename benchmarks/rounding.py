"""What `compare --close` costs on a model of 100 million parameters, against its two runs untraced and DebugMode.

It needs Linux or macOS, for the peak memory of the largest process.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
PROGRAM = """
import contextlib, sys, torch
from torch import nn
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(768, 12, 3072, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)
model = nn.Sequential(nn.Embedding(10_000, 768), nn.TransformerEncoder(layer, 12), nn.Linear(768, 10_000))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
model[1].layers[5].norm2.eps = 1e-2 if "faulty" in sys.argv else 1e-5
for step in range(6):
    with contextlib.ExitStack() as stack:
        if "debug" in sys.argv:
            from torch.utils._debug_mode import DebugMode
            stack.enter_context(DebugMode()), stack.enter_context(DebugMode.log_tensor_hashes())
        if "math" in sys.argv:
            stack.enter_context(nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH))
        tokens = torch.randint(10_000, (2, 64))
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(step, loss.item())
"""


def measured(command, folder):
    """Return the seconds, the peak memory and the output."""
    began, variables = time.perf_counter(), {**os.environ, "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - began, usage.ru_maxrss, output


def one_round():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM)
        sides = [[sys.executable, "train.py"], [sys.executable, "train.py", "math"]]
        plain = [measured(side, folder) for side in sides]
        seconds, memory = sum(each[0] for each in plain), max(each[1] for each in plain)
        for variant in ("correct", "faulty"):
            commands = [" ".join(sides[0]), " ".join([*sides[1], variant])]
            took, peak, report = measured(
                [sys.executable, "-m", "rngtrace", "compare", "--close", "--json", *commands], folder
            )
            report = json.loads(report)
            yield f"{report['verdict']}, {len(report['runs'])} runs", took / seconds, peak / memory
        debugged = [measured([*side, "debug"], folder) for side in sides]
        yield "DebugMode", sum(each[0] for each in debugged) / seconds, max(each[1] for each in debugged) / memory


def main():
    for rows in zip(*(list(one_round()) for _ in range(ROUNDS)), strict=True):
        names, times, memories = zip(*rows, strict=True)
        print(
            f"{' or '.join(set(names))}: time {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f}),",
            end=" ",
        )
        print(f"memory {statistics.median(memories):.2f}", flush=True)


if __name__ == "__main__":
    main()
