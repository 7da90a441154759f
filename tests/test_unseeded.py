from helpers import needs


def test_each_kind_of_generator(project):
    project.expect("""
        import random
        import numpy as np
        np.random.default_rng().random()  # <- unseeded
        np.random.RandomState().rand()  # <- unseeded
        np.random.Generator(np.random.SFC64()).integers(9)  # <- unseeded
        np.random.PCG64DXSM().jumped().random_raw()  # <- unseeded
        random.Random().gauss(0, 1)  # <- unseeded
        random.shuffle([1, 2, 3])  # <- unseeded
        np.random.sample(3)  # <- unseeded
    """)


def test_entropy_that_is_never_drawn_from_is_harmless(project):
    project.expect("""
        import copy, pickle, random, secrets, tempfile, uuid
        import numpy as np
        spare, other = np.random.default_rng(), random.Random()
        other.seed(3)
        keyed = np.random.Generator(np.random.Philox(key=7))
        twin = pickle.loads(pickle.dumps(np.random.RandomState(4)))
        tempfile.TemporaryDirectory().cleanup(), uuid.uuid4(), secrets.choice("ab"), random.SystemRandom().random()
        print(other.random(), keyed.random(), twin.rand(), copy.copy(random.Random(5)).random())
    """)


def test_the_none_is_followed_and_a_loop_is_one_finding(project):
    report = project.expect("""
        import numpy as np
        def make(random_state=None):
            return np.random.default_rng(random_state)
        class Buffer:
            def __init__(self, seed=None):
                self.rng = make(seed)
        for _ in range(1000):
            Buffer().rng.random()  # <- unseeded
        Buffer(seed=None).rng.random()  # <- unseeded
    """)
    finding = report["findings"][0]
    assert "1,000 generators" in finding["message"] and "pass seed=" in finding["help"]
    assert [frame["line"] for frame in finding["stack"]] == [3, 6, 8]


def test_two_causes_in_a_library_under_one_line(project):
    project.write(
        """
        import numpy as np
        at_import = np.random.default_rng().random()
        def fit():
            shuffler = np.random.default_rng()
            noise = np.random.default_rng()
            return shuffler.random() + noise.random()
        """,
        "site-packages/learner.py",
    )
    report = project.expect("""
        import sys
        sys.path.append("site-packages")
        import learner
        learner.fit()  # <- unseeded # <- unseeded
    """)
    assert [(f["severity"], f["origin"]["line"]) for f in report["findings"]] == [
        ("error", 4),
        ("error", 5),
        ("note", 2),
    ]


def test_descendants_are_folded_into_their_root(project):
    project.expect("""
        import random
        import numpy as np
        root = np.random.SeedSequence()  # <- unseeded
        first, second = root.spawn(2)
        random.seed(int(first.generate_state(1)[0]))
        np.random.seed(random.randrange(50))
        print(np.random.rand(), np.random.default_rng(second).spawn(1)[0].random())
    """)


def test_a_sequence_at_the_address_of_one_that_philox_dropped(project):
    project.expect("""
        import numpy as np
        def words():
            keyed = np.random.Philox(key=5)
            return np.random.SeedSequence().generate_state(2)  # <- unseeded
        print(words(), np.random.default_rng(1).random())
    """)


def test_a_draw_from_c_is_still_a_draw(project):
    project.expect("""
        import numpy as np
        rng = np.random.default_rng()  # <- unseeded
        interface = rng.bit_generator.ctypes
        print(interface.next_double(interface.state))
    """)


def test_gymnasium_streams_have_names_and_fitting_help(project):
    report = project.expect("""
        import gymnasium as gym
        class Walk(gym.Env):
            action_space = observation_space = gym.spaces.Discrete(3)
            def reset(self, *, seed=None, options=None):
                return 0, {}
            def step(self, action):
                return int(self.np_random.integers(3)), 0.0, False, False, {}  # <- unseeded
        cart = gym.make("CartPole-v1")
        cart.reset()  # <- unseeded
        cart.action_space.sample()  # <- unseeded
        walk = Walk()
        walk.reset(seed=1)
        walk.step(0)
    """)
    texts = [f"{finding['message']} {finding['help']}" for finding in report["findings"]]
    assert "CartPole-v1.np_random" in texts[0] and "env.reset(seed=seed)" in texts[0]
    assert "CartPole-v1.action_space" in texts[1] and "env.action_space.seed(seed)" in texts[1]
    assert "Walk.np_random" in texts[2] and "super().reset(seed=seed)" in texts[2]


def test_a_composite_space_is_one_finding(project):
    project.expect("""
        from gymnasium import spaces
        space = spaces.Dict(a=spaces.Discrete(5), b=spaces.Box(0, 1), c=spaces.MultiBinary(3))
        space.sample()  # <- unseeded
        space.seed(3)
        space.sample()
    """)


def test_findings_name_their_scope(project):
    report = project.expect("""
        import random, rngtrace
        for epoch in range(3):
            with rngtrace.scope("epoch", epoch):
                if epoch == 2:
                    random.random()  # <- unseeded
    """)
    assert report["findings"][0]["scope"] == ["epoch 2"]


@needs("torch")
def test_torch_before_its_seed_and_after_a_reseed_from_entropy(project):
    report = project.expect("""
        import numpy as np, torch
        np.random.seed(torch.initial_seed() % 2**32)
        lstm = torch.nn.LSTM(2, 2, num_layers=2, dropout=0.5)  # <- unseeded
        torch.manual_seed(np.int64(0))
        lstm(torch.randn(3, 2))
        own = torch.Generator()
        own.seed()  # <- unseeded
        print(torch.rand(1, generator=own), np.random.rand())
    """)
    assert "before it was seeded" in report["findings"][0]["message"]


@needs("torch")
def test_torch_calls_that_draw_nothing(project):
    project.expect("""
        import random, torch
        x = torch.ones(4, 4)
        torch.nn.Linear(4, 4, device="meta"), torch.rand(0), torch.nn.RReLU().eval()(x)
        torch.nn.functional.dropout(x, 0.5, training=False), torch.native_dropout(x, 0.5, False)
        torch.nn.functional.scaled_dot_product_attention(x[None], x[None], x[None])
        list(torch.utils.data.DataLoader(x))
        random.Random(0).random()
    """)


def test_a_dataclass_factory_is_blamed_on_the_line_that_calls_it(project):
    project.expect("""
        import random
        from dataclasses import dataclass, field
        @dataclass
        class Noise:
            rng: random.Random = field(default_factory=random.Random)
        first = Noise()  # <- unseeded
        second = Noise()  # <- unseeded
        print(first.rng.random(), second.rng.random())
    """)


def test_gymnasiums_env_checker_is_no_fault_and_hides_none(project):
    project.expect("""
        import gymnasium as gym
        from gymnasium.utils.env_checker import check_env
        env = gym.make("CartPole-v1").unwrapped
        check_env(env, skip_render_check=True)
        env.reset(seed=0)
        gym.make("CartPole-v1").reset()  # <- unseeded
    """)


def test_an_ignore_comment_on_a_reseeding_in_a_helper(project):
    report = project.expect("""
        import numpy as np

        def reseed(seed=None):
            np.random.seed(seed)  # rngtrace: ignore[unseeded]

        reseed()
        np.random.rand()
    """)
    assert len(report["ignored"]) == 1
