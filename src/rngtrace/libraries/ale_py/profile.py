from rngtrace.libraries.gymnasium.profile import ENV
from rngtrace.libraries.profile import Profile, Remedy

PROFILE = Profile(
    remedies=[
        Remedy(
            ("unseeded",),
            ("ale_py:seed_game",),
            "pass a seed to the env's first reset: env.reset(seed=seed)",
            owner=ENV,
        )
    ]
)
