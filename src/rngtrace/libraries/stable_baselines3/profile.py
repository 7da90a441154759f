from rngtrace.libraries.profile import Profile, Worker

PROFILE = Profile(
    bookkeeping_within={"stable_baselines3.common.env_checker": "checking an env"},
    workers=[Worker(("stable_baselines3.common.vec_env",), "env-worker", is_in_step=True)],
)
