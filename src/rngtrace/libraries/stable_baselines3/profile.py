from rngtrace.libraries.profile import Profile, Stateful, StateRole, Worker
from rngtrace.libraries.spelling import SeedKeyword, Spelling

_LOAD = "save the model with its save(path), and on a resume make it with its class's load(path, env)"

PROFILE = Profile(
    spelling=Spelling(keywords=[SeedKeyword("seed", ("stable_baselines3.[A-Z]*", "sb3_contrib.[A-Z]*"))]),
    bookkeeping_within={"stable_baselines3.common.env_checker": "checking an env"},
    stateful=[
        Stateful(
            "algorithm",
            ("stable_baselines3.BaseAlgorithm",),
            "on a resume, call {}.learn(..., reset_num_timesteps=False)",
            StateRole.FRAMEWORK,
            parts=("num_timesteps",),
            takes_over={
                StateRole.MODEL: _LOAD,
                StateRole.OPTIMIZER: _LOAD,
                StateRole.ENV: "pickle the env into the checkpoint, and on a resume pass it to load with force_reset=False",
            },
        ),
        Stateful(
            "replay buffer",
            ("stable_baselines3.ReplayBuffer",),
            "save() leaves it out: call the model's save_replay_buffer(path) too, and on a resume load_replay_buffer(path)",
            StateRole.FRAMEWORK,
            parts=("pos", "full", "observations"),
        ),
        Stateful(
            "normaliser",
            ("stable_baselines3.VecNormalize",),
            "the model's save() leaves it out: call {}.save(path) too, and on a resume VecNormalize.load(path, env)",
            StateRole.FRAMEWORK,
            parts=("training", "obs_rms", "ret_rms"),
        ),
    ],
    workers=[Worker(("stable_baselines3.common.vec_env",), "env-worker", is_in_step=True)],
)
