from rngtrace.libraries.profile import Profile

WORKER_THREADS = "threading.workers"
POOLS = ("concurrent.futures.thread", "multiprocessing.pool")

PROFILE = Profile(hooks={"threading": "install"}, concurrency_settings=[WORKER_THREADS])
