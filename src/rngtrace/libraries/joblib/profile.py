from rngtrace.libraries.profile import POOL, Profile, Worker

PROFILE = Profile(
    bookkeeping={"joblib.externals.loky": "semaphore names"},
    pool_size="n_jobs",
    workers=[Worker(("joblib.", "loky."), "pool-worker", POOL)],
)
