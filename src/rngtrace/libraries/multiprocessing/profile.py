from rngtrace.libraries.profile import POOL, Profile, Role, Worker

LAUNCH = "multiprocessing"
FORKSERVER = Role("forkserver", only_forks=True)

# With the executors of concurrent.futures and asyncio.
PROFILE = Profile(
    hooks={
        "multiprocessing.process": "install_process",
        "multiprocessing.popen_fork": "install_signals",
        "multiprocessing.spawn": "install_spawn",
        "multiprocessing.connection": "install_connection",
        "multiprocessing.queues": "install_queues",
        "multiprocessing.util": "install_util",
    },
    source_hooks={"concurrent.futures": "install_futures", "multiprocessing.pool": "install_pool"},
    machinery=["multiprocessing"],
    worker_entry=[("multiprocessing.process", "_bootstrap")],
    workers=[
        Worker(("multiprocessing.pool", "concurrent.futures.process"), "pool-worker", POOL),
        Worker(("multiprocessing.managers",), "manager"),
    ],
    roles=[FORKSERVER],
    reimports_main=[LAUNCH],
    pool_threads=["ThreadPoolExecutor", "asyncio_"],
)
