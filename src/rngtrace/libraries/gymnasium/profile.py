from rngtrace.libraries.profile import Owner, Profile, Stateful, StateRole, Worker

_SEED_ONCE = "pass the seed to the first reset only, and call env.reset() with none after that"


def _space(name: str, written: str) -> Owner:
    help = f"call {written}.seed(seed); env.reset(seed=...) does not seed an env's spaces"
    return Owner(
        name,
        "the space has no seed",
        help,
        family="space",
        generator=f"{written}.np_random",
        seed_call=f"{written}.seed(seed)",
        placeholder_in=("reset", "__init__"),
        used_by=("sample",),
        seedings=("{}.seed({})",),
    )


ENV = Owner(
    "env",
    "the env has no seed yet",
    "pass a seed to the env's first reset: env.reset(seed=seed)",
    _SEED_ONCE,
    generator="env.unwrapped.np_random",
    seeded_by="reset",
    used_by=("reset", "step"),
    seedings=("{}.reset(seed={})", "{}.seed({})"),
)
ENV_WITHOUT_SUPER = Owner(
    "env-without-super",
    "np_random is made here, with no seed",
    "call super().reset(seed=seed) at the top of the env's reset()",
    _SEED_ONCE,
    seeded_by="reset",
    seedings=("super().reset(seed=seed)",),
)
LONE_SPACE = _space("space", "space")
ENV_SPACES = [_space(attribute, f"env.{attribute}") for attribute in ("action_space", "observation_space")]

PROFILE = Profile(
    hooks={"gymnasium": "install"},
    machinery=["gymnasium"],
    hands_seed_on={"gymnasium": "reset"},
    bookkeeping_within={"gymnasium.utils.env_checker": "checking an env"},
    throwaway_sequences=["gymnasium.utils.seeding"],
    workers=[Worker(("gymnasium.vector",), "env-worker", is_in_step=True)],
    stateful=[
        Stateful(
            "env",
            ("gymnasium.Env",),
            "pickle the env into the checkpoint, with its last observation, and don't reset it on a resume; "
            "or save only between episodes",
            StateRole.ENV,
            parts=("state",),
            leaves_out=("spec", "action_space", "observation_space", "metadata"),
        ),
        Stateful(
            "normalising wrapper",
            tuple(f"gymnasium.Normalize{what}" for what in ("Observation", "Reward")),
            "save its running statistics, {}.obs_rms or .return_rms, in the checkpoint, and set them on a resume",
            StateRole.FRAMEWORK,
            parts=("obs_rms", "return_rms"),
            leads_to=("unwrapped",),
        ),
        Stateful(
            "wrapper",
            ("gymnasium.Wrapper", "gymnasium.VectorEnv"),
            "pickle the env into the checkpoint",
            StateRole.FRAMEWORK,
            leads_to=("unwrapped",),
        ),
    ],
    owners=[ENV, ENV_WITHOUT_SUPER, LONE_SPACE, *ENV_SPACES],
)
