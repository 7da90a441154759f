from helpers import needs


def test_a_custom_env_reseeded_every_episode(project):
    project.expect("""
        import gymnasium as gym
        class Maze(gym.Env):
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                return self.np_random.random(), {}
        env = Maze()
        for episode in range(4):
            env.reset(seed=5)  # <- repeated-seed
    """)


def test_one_helper_reseeding_two_libraries_is_one_cause(project):
    project.expect("""
        import random
        import numpy as np
        def seed_all(seed):
            random.seed(seed)  # <- repeated-seed
            np.random.seed(seed)
        for epoch in range(3):
            seed_all(0)
            print(random.random(), np.random.rand(), np.random.default_rng(random.getrandbits(32)).random())
    """)


def test_a_drawn_seed_that_is_used_again_and_again(project):
    project.expect("""
        import numpy as np
        seed = np.random.default_rng(0).integers(2**31)
        for _ in range(3):
            np.random.seed(seed)  # <- repeated-seed
            np.random.rand()
    """)


def test_deep_copies(project):
    project.expect("""
        import copy, random
        template = {"rng": random.Random(0)}
        members = [copy.deepcopy(template) for _ in range(3)]  # <- duplicate-stream
        print([member["rng"].random() for member in members])
    """)


def test_evaluation_that_leaks_its_seed_into_training(project):
    project.expect("""
        import random
        def rollout():
            return [random.random() for _ in range(100)]
        def evaluate():
            random.seed(99)  # <- repeated-seed
            return rollout()
        random.seed(0)
        for _ in range(3):
            rollout()
            evaluate()
    """)


def test_repeats_that_are_meant(project):
    project.expect("""
        import random
        import numpy as np, rngtrace
        def run_validation():
            rng = np.random.default_rng(1)
            return [rng.random() for _ in range(100)]
        random.seed(0)
        saved = random.getstate()
        for _ in range(3):
            run_validation()
            with rngtrace.scope("eval"):
                random.Random(2).random()
            random.setstate(saved)
            random.random()
        np.random.default_rng(3).random()
        np.random.default_rng(3).random()
        picker = random.Random(4)
        for _ in range(100):
            random.Random(picker.randrange(1000, 2000)).random()
        for part in range(3):
            np.random.Generator(np.random.PCG64(5).advance(part * 1000)).random()
    """)


def test_a_librarys_own_repeats_within_one_call(project):
    project.write(
        """
        import numpy as np
        def cross_check(seed, folds):
            return [np.random.RandomState(seed).rand() for _ in range(folds)]
        """,
        "site-packages/folds.py",
    )
    project.expect("""
        import sys
        sys.path.append("site-packages")
        import folds
        folds.cross_check(0, folds=5)
        for _ in range(5):
            folds.cross_check(1, folds=1)  # <- duplicate-stream
    """)


@needs("torch")
def test_torch_restores_are_not_repeats_and_fresh_generators_are(project):
    project.expect("""
        import torch
        from torch.utils.checkpoint import checkpoint
        torch.manual_seed(0)
        x = torch.ones(9, requires_grad=True)
        for step in range(3):
            checkpoint(torch.nn.Dropout(), x, use_reentrant=False).sum().backward()
            with torch.random.fork_rng():
                torch.manual_seed(step + 1)
                torch.rand(1)
            torch.randperm(5, generator=torch.Generator())  # <- duplicate-stream
            torch.rand(1, generator=torch.Generator().manual_seed(7 + step * 2**32))  # <- duplicate-stream
    """)
