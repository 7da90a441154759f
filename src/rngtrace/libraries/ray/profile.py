from rngtrace.libraries.profile import POOL, Launcher, Profile, Role

ACTOR = Role("actor", serves=True, untraced_reason="Ray was started before tracing, or on another machine")
WORKER = Launcher(("default_worker.py", "setup_worker.py"), "raylet", "ray-worker", POOL)

_INTERNALS = (
    "ray._common",
    "ray._private",
    "ray.air.execution",
    "ray.autoscaler",
    "ray.dashboard",
    "ray.serve._private",
    "ray.tune.execution",
    "ray.tune.experiment",
    "ray.tune.utils",
)

PROFILE = Profile(
    hooks={"ray.actor": "install_actors", "ray._private.function_manager": "install_worker"},
    source_hooks={"ray": "install"},
    bookkeeping=dict.fromkeys(_INTERNALS, "Ray's identifiers and jitter"),
    trial_launchers=["ray.tune.execution"],
    launchers=[WORKER],
    roles=[ACTOR],
    asynchronous=["ray.rllib.algorithms.appo", "ray.rllib.algorithms.impala"],
    caches=["$TMPDIR/ray", "/tmp/ray", "$RAY_TMPDIR/ray"],
)
