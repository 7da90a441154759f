"""What `check-resume` costs on a model of 100 million parameters, against the runs that it makes, untraced."""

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
import sys, torch
from torch import nn
leg, loses = sys.argv[1], sys.argv[2] == "faulty"
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
model = nn.Sequential(nn.Embedding(10_000, 768), nn.TransformerEncoder(layer, 12), nn.Linear(768, 10_000))
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
start, parts = 0, {"model": model, "optimizer": optimizer, "schedule": schedule}
if leg == "second":
    saved, start = torch.load("checkpoint"), 4
    for name in list(parts)[: 3 - loses]:
        parts[name].load_state_dict(saved[name])
    torch.set_rng_state(saved["rng"])
for step in range(start, 4 if leg == "first" else 8):
    tokens = torch.randint(10_000, (2, 64))
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    optimizer.zero_grad(), loss.backward(), optimizer.step(), schedule.step()
    print(step, loss.item())
torch.save({**{name: part.state_dict() for name, part in parts.items()}, "rng": torch.get_rng_state()}, "checkpoint")
"""


def timed(command, folder):
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    return time.perf_counter() - began, done.stdout


def one_round(variant):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM)
        legs = [[sys.executable, "train.py", leg, variant] for leg in ("whole", "first", "second")]
        checked, report = timed(
            [sys.executable, "-m", "rngtrace", "check-resume", "--json", *map(" ".join, legs)], folder
        )
        report = json.loads(report)
        whole, first, second = (timed(leg, folder)[0] for leg in legs)
        return checked, (len(report["runs"]) - 2) * whole + first + second, report


def main():
    for variant in ("correct", "faulty"):
        rounds = [one_round(variant) for _ in range(ROUNDS)]
        ratios = [checked / plain for checked, plain, _ in rounds]
        checked, plain, report = rounds[ratios.index(statistics.median_low(ratios))]
        print(f"{report['verdict']}, {len(report['runs'])} runs: {checked:.0f} s against {plain:.0f} s;", end=" ")
        print("ratios", *(f"{ratio:.2f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
