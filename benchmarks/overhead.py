"""Traced against untraced CPU time, as the median of many short adjacent pairs in one process.

Whole runs of the same code differ by 15% on a shared machine; adjacent pairs differ by far less.
Opening and closing the trace are start-up costs, which startup.py measures.

    python benchmarks/overhead.py [WORK ...] [--pairs N] [--rivals]
"""

import argparse
import contextlib
import inspect
import random
import statistics
import tempfile
import time
from unittest import mock

import numpy as np

import rngtrace


def stable_baselines(algorithm, steps, **settings):
    import stable_baselines3

    model = getattr(stable_baselines3, algorithm)("MlpPolicy", "CartPole-v1", seed=0, device="cpu", **settings)
    return lambda: model.learn(steps, reset_num_timesteps=False)


def gail():
    from decisionrl import GAIL, collect_expert_dataset
    from decisionrl.envs import CartPole
    from decisionrl.utils.logger import Logger

    demos = collect_expert_dataset(CartPole(), lambda obs: int(obs[2] + 0.5 * obs[3] > 0), 500, seed=0)
    agent = GAIL(CartPole(), demos, n_steps=128, seed=0, logger=Logger(verbose=0))
    return lambda: agent.learn(iterations=1, steps_per_iter=128, disc_epochs=2)


def transformer():
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0.1, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2)
    optimizer = torch.optim.Adam(model.parameters())

    def train():
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.randn(16, 64, 128)).square().mean().backward()
            optimizer.step()

    return train


def numpy_loop():
    rng = np.random.default_rng(0)

    def loop():
        for _ in range(100_000):
            rng.random()

    return loop


def random_loop():
    def loop():
        for _ in range(200_000):
            random.random()

    return loop


def generator_loop():
    def loop():
        for seed in range(2000):
            np.random.default_rng(seed).random()

    return loop


WORK = {
    "ppo": lambda: stable_baselines("PPO", 128, n_steps=128),
    "dqn": lambda: stable_baselines("DQN", 128),
    "gail": gail,
    "transformer": transformer,
    "Generator.random": numpy_loop,
    "random.random": random_loop,
    "default_rng": generator_loop,
}


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def ratio(work, pairs, watching, warm_up=False):
    def watched():
        with watching():
            # A long run describes each call site once, not once in every pair; so the first round is not counted.
            return [seconds(work) for _ in range(1 + warm_up)][-1]

    work()
    ratios = []
    for pair in range(pairs):
        if pair % 2:
            plain, traced = seconds(work), watched()
        else:
            traced, plain = watched(), seconds(work)
        ratios.append(traced / plain)
    return statistics.median(ratios)


@contextlib.contextmanager
def tracing(level):
    with tempfile.TemporaryDirectory() as folder, rngtrace.trace(folder, level=level):
        yield


def stack_on_each_draw():
    draw = random.random

    def logged():
        inspect.stack()
        return draw()

    return mock.patch("random.random", logged)


@contextlib.contextmanager
def debug_mode():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes():
        yield


def rivals(pairs):
    def loop():
        for _ in range(2000):
            random.random()

    print(f"inspect.stack() on each random.random(): {ratio(loop, pairs, stack_on_each_draw):.0f}")
    for name in ("ppo", "transformer"):
        print(f"torch's DebugMode with tensor hashes, {name}: {ratio(WORK[name](), pairs, debug_mode):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"any of: {', '.join(WORK)}")
    parser.add_argument("--pairs", type=int, default=60)
    parser.add_argument("--rivals", action="store_true", help="measure what people use today instead")
    options = parser.parse_args()
    if options.rivals:
        return rivals(options.pairs)
    print(f"{'work':18} {'off':>7} {'draws':>7} {'seeds':>7}")
    for name in options.work or WORK:
        work = WORK[name]()
        noise = ratio(work, options.pairs, contextlib.nullcontext)
        levels = [ratio(work, options.pairs, lambda level=level: tracing(level), True) for level in ("draws", "seeds")]
        print(f"{name:18}", *(f"{value:7.3f}" for value in (noise, *levels)), flush=True)


if __name__ == "__main__":
    main()
