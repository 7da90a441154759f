from rngtrace.libraries.profile import Profile

WORKER_THREADS = "threading.workers"
POOLS = ("concurrent.futures.thread", "multiprocessing.pool")

PROFILE = Profile(
    hooks={"threading": "install"},
    source_hooks={"concurrent.futures.thread": "install_executor"},
    concurrency_settings=[WORKER_THREADS],
)
