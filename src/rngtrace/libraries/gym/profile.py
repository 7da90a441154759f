from rngtrace.libraries.profile import Profile, Worker

# Legacy gym is traced through numpy, without the names of its envs.
PROFILE = Profile(
    machinery=["gym"],
    hands_seed_on={"gym": "reset"},
    throwaway_sequences=["gym.utils.seeding"],
    workers=[Worker(("gym.vector",), "env-worker")],
)
