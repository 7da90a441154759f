"""It repeats, and has three other faults: a constant seed, a preview that shifts the walk, and a forgetful checkpoint."""

import argparse
import pickle
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--preview", action="store_true")
parser.add_argument("--save", type=Path)
parser.add_argument("--resume", type=Path)
args = parser.parse_args()

policy = np.random.default_rng(args.seed)
wind = np.random.default_rng(42)
path = [0.0]
if args.resume:
    path, policy.bit_generator.state = pickle.loads(args.resume.read_bytes())
while len(path) <= args.steps:
    path.append(path[-1] + policy.normal() + 0.1 * wind.normal())
    if args.preview:
        shown = policy.choice(path, 2)
if args.save:
    args.save.write_bytes(pickle.dumps((path, policy.bit_generator.state)))
print(f"position {path[-1]:.6f}")
