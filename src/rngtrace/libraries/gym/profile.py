from rngtrace.libraries.gymnasium.profile import ENV, LONE_SPACE
from rngtrace.libraries.profile import Profile, Remedy, Worker

# Legacy gym is traced through numpy, without the names of its envs.
PROFILE = Profile(
    machinery=["gym"],
    hands_seed_on={"gym": "reset"},
    throwaway_sequences=["gym.utils.seeding"],
    workers=[Worker(("gym.vector",), "env-worker", is_in_step=True)],
    remedies=[
        Remedy(
            ("unseeded",),
            ("gym.spaces",),
            "call seed(seed) on the space, as in env.action_space.seed(seed); seeding an env does not seed its spaces",
            owner=LONE_SPACE,
        ),
        Remedy(
            ("unseeded",),
            ("gym.core:np_random",),
            "pass a seed to the env's first reset: env.reset(seed=seed)",
            owner=ENV,
        ),
    ],
)
