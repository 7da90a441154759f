"""The edit that is tried first, for the faults that one run shows. test_fix.py has the proofs."""

import pytest
from helpers import before_and_after, needs

from rngtrace.diagnosis.ignores import Settings, faults_among
from rngtrace.diagnosis.stored_runs import audit
from rngtrace.mending.program import UserCode
from rngtrace.mending.proposals import proposals_for, scripts_with, why_none
from rngtrace.model.reader import read_trace

EDITS = {
    "beside the other seedings": """
          import random
        - from numpy.random import rand
        + from numpy.random import rand, seed

          def set_seed(value):
              random.seed(value)  # all of them
        +     seed(value)

          set_seed(3)
          print(rand())
    """,
    "a program with no seed": """
          \"""Roll a die.\"""
        - from random import randint
        + from random import randint, seed

          SIDES = 6
        + seed(42)
          print([randint(1, SIDES) for _ in range(20)])
    """,
    "as soon as the seed is known": """
          import argparse, random

          def main():
              parser = argparse.ArgumentParser()
              parser.add_argument("--seed", type=int, default=7)
              args = parser.parse_args()
        +     random.seed(args.seed)

              for _ in range(3):
                  print(random.random())

          main()
    """,
    "a seed that defaults to none": """
          import argparse, random
          parser = argparse.ArgumentParser()
        - parser.add_argument("--seed", type=int)
        + parser.add_argument("--seed", type=int, default=42)
          args = parser.parse_args()
          if args.seed is not None:
              random.seed(args.seed)
          print(random.random())
    """,
    "zero is a seed": """
          import random
          seed = 0
        - if seed:
        + if seed is not None:
              random.seed(seed)
          print(random.random())
    """,
    "too late": """
          import random, numpy as np
        + random.seed(1)  # for the data
        + np.random.seed(1)
          # The weights.
          weights = np.random.rand(3)
        - random.seed(1)  # for the data
        - np.random.seed(1)
          print(weights)
    """,
    "two generators, and a loop": """
          import numpy as np
          cfg = {"seed": 1}
        - noise = np.random.default_rng()
        + noise = np.random.default_rng(cfg["seed"])
          print(noise.random())
        - order = np.random.default_rng(seed=None)
        + order = np.random.default_rng(seed=[cfg["seed"], 1])
          print(order.random())
          for episode in range(3):
        -     print(np.random.default_rng().random())
        +     print(np.random.default_rng([cfg["seed"], 2, episode]).random())
    """,
    "made many times, out of the seed's sight": """
          import random

          def sample():
        -     return random.Random().random()
        +     return random.Random(random.getrandbits(32)).random()

          def main(seed):
        +     random.seed(seed)
              print(sample(), sample())

          main(3)
    """,
    "the caller that left it out": """
          import numpy as np

          def walk(steps, scale, rng=None):
              return np.random.default_rng(rng).normal(0, scale, steps)

          SEED = 4
          path = walk(
              3,
              scale=(1 + 1),  # wide (for now)
        +     rng=np.random.default_rng(SEED),
          )
          print(path)
    """,
    "a call that throws the seed away": """
          import random
          random.seed(0)
          def shuffle(items):
        -     random.seed()
              random.shuffle(items)
              return items
          print(shuffle(list(range(20))))
    """,
    "the clock": """
        - import random, time
        + import random
        - seed = int(time.time() * 1000) % 2**62
        + seed = 42
          random.seed(seed)
          print(random.random())
    """,
    "an env and its space": """
          import gymnasium as gym

          def run(world):
              return [(world.reset()[0], world.action_space.sample()) for _ in range(3)]

          def main(seed):
              env = gym.make("Pendulum-v1")
        +     env.reset(seed=seed)
        +     env.action_space.seed(seed)
              print(run(env))

          main(1)
    """,
    "a seed for each episode": """
          import gymnasium as gym
          env = gym.make("CartPole-v1")
        - for _ in range(1, 5):
        -     print(env.reset(seed=3))
        + for i in range(1, 5):
        +     print(env.reset(seed=3 if i == 1 else None))
    """,
    "copies for a pool's tasks": """
          import multiprocessing, random

          def work(rng):
              return rng.random()

          rng = random.Random(0)
          with multiprocessing.get_context("fork").Pool(2) as pool:
        -     print(pool.map(work, [rng for _ in range(4)], 1))
        +     print(pool.map(work, [random.Random(rng.getrandbits(64)) for _ in range(4)], 1))
    """,
    "a forked global stream": """
          import multiprocessing, numpy as np
          SEED = 1

          def work(worker_id):
              \"""Draw.\"""
        +     np.random.seed([SEED, worker_id])
              print(np.random.rand())

          np.random.seed(SEED)
          for number in range(2):
              worker = multiprocessing.get_context("fork").Process(target=work, args=(number,))
              worker.start(), worker.join()
    """,
    "a seed in the settings that it is given": """
          import dataclasses, numpy as np

          @dataclasses.dataclass
          class Config:
              seed: int = 7

          def noise(cfg):
        -     return np.random.default_rng().normal()
        +     return np.random.default_rng(cfg.seed).normal()

          print(noise(Config()))
    """,
    "a loop that ran once": """
          import numpy as np
          seed, epochs = 0, 1
          for epoch in range(epochs):
        -     print(np.random.default_rng().random())
        +     print(np.random.default_rng([seed, epoch]).random())
    """,
    "a sweep over seeds": """
          import numpy as np

          def train(seed):
        -     return np.random.default_rng(seed).random() + np.random.default_rng().random()
        +     return np.random.default_rng(seed).random() + np.random.default_rng([seed, 1]).random()

          print([train(seed) for seed in (0, 1, 2)])
    """,
    "too late to be moved": """
          import random

          def train(seed):
              random.seed(seed)
              return random.random()

          seed = 3
        + random.seed(seed + 1000)
          print(random.random(), train(seed))
    """,
    "a method that replaces a seeded generator": """
          import random

          class Walk:
              def reset(self, seed=None):
        -         self.rng = random.Random(seed)
        +         if seed is not None:
        +             self.rng = random.Random(seed)
                  return self.rng.random()

          walk = Walk()
          print(walk.reset(0), walk.reset())
    """,
    "beside an env that has the seed": """
          import gymnasium as gym, numpy as np
          seed = 5
          print(gym.make("CartPole-v1").reset(seed=seed))
        - print(np.random.default_rng().random())
        + print(np.random.default_rng([seed, 1]).random())
    """,
    "a vector env": """
          import gymnasium as gym
          seed = 5
          envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2)
        + envs.reset(seed=seed)
        + envs.action_space.seed(seed)
          for _ in range(2):
              print(envs.reset()[0], [envs.action_space.sample() for _ in range(9)])
    """,
    "two on one line": """
          import random
        - first, second = random.Random(), random.Random()
        + first, second = random.Random(42), random.Random(43)
          print(first.random(), second.random())
    """,
    "a pool's tasks": """
          import multiprocessing, random

          def work(number):
        +     random.seed(42 + 1000 * number)
              return random.random()

          with multiprocessing.get_context("fork").Pool(2) as pool:
              print(pool.map(work, range(4), 1))
    """,
    "a name that is taken": """
        + import random as random_module
          from random import choice
          random = "a word"
        + random_module.seed(42)
          print([choice(random) for seed in range(30)])
    """,
}


def traced(project, source):
    project.write(source)
    project.python("program.py", env={"RNGTRACE_RUN": "run"})
    trace = read_trace("run")
    causes = faults_among(audit(trace).causes, Settings())
    return UserCode(trace, causes), causes


IN_A_POOL = """
    import multiprocessing, numpy as np

    def trial(n):
        return np.random.default_rng().random(n).mean()

    {}
        seed = 0
        np.random.seed(seed)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(trial, {}))
"""
OUT_OF_REACH = """
    import argparse, random
    rng = random.Random()
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    print(rng.random(), parser.parse_args())
"""


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (IN_A_POOL.format("if True:", "[10, 20] * 1"), "each of the pool's tasks needs a seed"),
        (IN_A_POOL.format('if __name__ == "__main__":', "range(1, 5)"), "each of the pool's tasks needs a seed"),
        (OUT_OF_REACH, "your seed can't be read at this line"),
    ],
    ids=["replicates", "a seed that a spawned worker would lack", "a constant in the place of --seed"],
)
def test_an_edit_that_would_be_right_only_for_this_command_is_not_tried(project, source, why):
    program, (cause,) = traced(project, source)
    assert proposals_for(program, cause) == [] and why in why_none(program, cause)


@needs("gymnasium")
@pytest.mark.parametrize("name", EDITS)
def test_the_first_edit(project, name):
    before, after = before_and_after(EDITS[name])
    program, causes = traced(project, before)
    (script,) = scripts_with(program, [proposals_for(program, c, causes[:at])[0] for at, c in enumerate(causes)])
    assert script.text == after
    project.write(after)
    assert project.python("program.py").stdout == project.python("program.py").stdout != ""
