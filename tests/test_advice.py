"""Each library's own advice, on the library itself. `scripts/test-libraries` runs these.

A case is a faulty program, the words that its help must hold, and the edit that follows them to the letter.
"""

import pytest
from helpers import needs

OPTUNA = """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(9):
            trial.report(x + step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x

    study = optuna.create_study({create}
    study.optimize(objective, n_trials=20, n_jobs={jobs}
    print([(trial.params, trial.state) for trial in study.trials])
"""
SAMPLER = "sampler=optuna.samplers.TPESampler(seed=seed)"
ALBUMENTATIONS = """
    import albumentations as A, numpy as np, torch

    torch.manual_seed(0)
    transform = A.Compose([A.RandomCrop(4, 4), A.GaussNoise(p=1)]{compose}
    image = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)

    class Data(list):
        def __getitem__(self, index):
            return transform(image=image)["image"]{draw}

    options = dict()
    print([batch.sum() for batch in torch.utils.data.DataLoader(Data(range(4)), num_workers={workers}, **options)])
"""
SEED_WORKER = "def seed_worker(_): transform.set_random_seed(torch.initial_seed() % 2**32)"
MODEL = """
    import {0}, torch

    pass
    print(torch.nn.Linear(2, 2).weight)  # <- unseeded
"""


def case(library, program, advice, old="pass", new=None):
    return pytest.param(program, advice, (old, new or advice), marks=needs(library), id=f"{library}: {advice[:24]}")


CASES = [
    case("optuna", OPTUNA.format(create=")  # <- unseeded", jobs="1)"), f"create_study({SAMPLER})", "create_study()"),
    case("optuna", OPTUNA.format(create=f"{SAMPLER})", jobs="2)  # <- unseeded"), "n_jobs=1", "n_jobs=2"),
    case(
        "optuna",
        OPTUNA.format(
            create=f"pruner=optuna.pruners.HyperbandPruner(1, 9), {SAMPLER})  # <- result-differs", jobs="1)"
        ),
        "study_name=",
        "pruner=",
        "study_name='a', pruner=",
    ),
    case(
        "faker",
        """
    from faker import Faker

    pass
    print(Faker().name(), Faker().address())  # <- unseeded
        """,
        "Faker.seed(seed)",
    ),
    case(
        "networkx",
        """
    import random, networkx

    pass
    print(networkx.gnp_random_graph(9, 0.5).edges)  # <- unseeded
        """,
        "random.seed(seed)",
    ),
    case(
        "gensim",
        """
    import numpy as np
    from gensim.models import Word2Vec

    texts = np.random.default_rng(0).integers(0, 200, (9000, 20)).astype(str).tolist()
    print(Word2Vec(texts, vector_size=4, seed=0, workers=3).wv.vectors[0])  # <- draw-order
        """,
        "workers=1",
        "workers=3",
    ),
    case(
        "albumentations",
        ALBUMENTATIONS.format(compose=")  # <- unseeded", draw="", workers=0),
        "seed=",
        "(p=1)]",
        "(p=1)], seed=seed",
    ),
    case(
        "albumentations",
        ALBUMENTATIONS.format(compose=", seed=0)", draw="  # <- duplicate-stream", workers=2),
        SEED_WORKER,
        "options = dict()",
        f"{SEED_WORKER}\n    options = dict(worker_init_fn=seed_worker)",
    ),
    case(
        "transformers",
        """
    import transformers

    config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
    pass
    print(next(transformers.BertModel(config).parameters()))  # <- unseeded
        """,
        "transformers.set_seed(seed)",
    ),
    case("lightning", MODEL.format("lightning"), "lightning.seed_everything(seed, workers=True)"),
    case(
        "pytorch_lightning", MODEL.format("pytorch_lightning"), "pytorch_lightning.seed_everything(seed, workers=True)"
    ),
    case(
        "keras",
        """
    import keras, numpy as np

    pass
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), keras.layers.Dropout(0.5)])  # <- unseeded
    print(model(np.ones((1, 2)), training=True), model.weights[0].numpy())
        """,
        "keras.utils.set_random_seed(seed)",
    ),
    case(
        "gym",
        """
    import gym

    env = gym.make("Pendulum-v1", disable_env_checker=True)
    env.reset(seed=0)
    pass
    print(env.action_space.sample())  # <- unseeded
        """,
        "env.action_space.seed(seed)",
    ),
    case(
        "highway_env",
        """
    import gymnasium, highway_env

    env = gymnasium.make("highway-fast-v0")
    env.action_space.seed(0)
    env.reset(seed=0)  # <- unseeded
    pass
    print([env.action_space.sample() for _ in range(20)])
        """,
        "env.action_space.seed(seed)",
    ),
    case(
        "mpe2",
        """
    from mpe2 import simple_spread_v4

    env = simple_spread_v4.parallel_env()  # <- unseeded
    print(env.reset()[0])
        """,
        "env.reset(seed=seed)",
        "env.reset()",
    ),
    case(
        "ale_py",
        """
    import ale_py, gymnasium

    env = gymnasium.make("ALE/Pong-v5")  # <- unseeded
    env.reset()
    print([env.step(step % 6)[0].sum() for step in range(100)][-9:])
        """,
        "env.reset(seed=seed)",
        "env.reset()",
    ),
]


@pytest.mark.parametrize(("program", "advice", "edit"), CASES)
def test_following_the_help_ends_in_a_clean_check(project, monkeypatch, program, advice, edit):
    for name, value in {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1", "SDL_VIDEODRIVER": "dummy"}.items():
        monkeypatch.setenv(name, value)
    program = f"\n    seed = 0{program}"
    (finding,) = (f for f in project.expect(program)["findings"] if f["severity"] != "note")
    assert advice in finding["help"]
    assert program.count(edit[0]) == 1
    project.expect(program.replace(*edit).replace("# <-", "#"))
