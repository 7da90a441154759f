from rngtrace.libraries.profile import POOL, Profile, Worker

PROFILE = Profile(
    bookkeeping={"joblib.externals.loky": "semaphore names"},
    workers=[Worker(("joblib.", "loky."), "pool-worker", POOL)],
)
