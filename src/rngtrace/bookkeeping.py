"""Which uses of randomness are a library's own business, and so a note at most.

To silence another library, add a line. An entry is a module, which includes its submodules,
or `module:function`.
"""

from __future__ import annotations

from collections.abc import Iterable

# Draws made directly by these.
DRAWS = {
    "tempfile": "temporary names",
    "uuid": "identifiers",
    "email": "message boundaries",
    "aiohttp": "network masks and jitter",
    "backoff": "retry jitter",
    "botocore": "retry jitter",
    "grpc": "retry jitter",
    "tenacity": "retry jitter",
    "urllib3": "retry jitter",
    "opencensus": "trace identifiers",
    "opentelemetry": "trace identifiers",
    "sentry_sdk": "trace identifiers",
    "wandb": "run identifiers",
    "mlflow.utils": "run names",
    "rich": "style identifiers",
    "filelock": "retry jitter",
    "joblib.externals.loky": "semaphore names",
    "sympy.core": "sympy's dummy names and order of checks",
    "ray._common": "Ray's identifiers and jitter",
    "ray._private": "Ray's identifiers and jitter",
    "ray.air.execution": "Ray's identifiers and jitter",
    "ray.serve._private": "Ray's identifiers and jitter",
    "ray.tune.execution": "Ray's identifiers and jitter",
    "ray.autoscaler": "Ray's identifiers and jitter",
    "ray.dashboard": "Ray's identifiers and jitter",
    "ray.tune.experiment": "Ray's identifiers and jitter",
    "ray.tune.utils": "Ray's identifiers and jitter",
    "torch.distributed.elastic": "rendezvous jitter",
    "torch.multiprocessing": "shared memory names",
    # Drawn even without shuffling. It matters once a worker draws from a stream seeded with it.
    "torch.utils.data.dataloader:__init__": "a DataLoader's base seed",
}

# Draws made anywhere below these, even by the user's code.
DRAWS_WITHIN = {
    "gymnasium.utils.env_checker": "checking an env",
    "stable_baselines3.common.env_checker": "checking an env",
    # Compilers restore the state afterwards, and skip work that they have cached.
    "torch._dynamo.convert_frame": "compilation",
    "torch._inductor.compile_fx": "compilation",
    "torch._inductor.runtime.triton_heuristics": "compilation",
}

# Repeats that these make on purpose, even across processes.
REPEATS = {
    "torch.utils.data.distributed": "every rank must shuffle alike",
    "sklearn": "scikit-learn gives its clones one seed",
}


def is_evaluation(name: str) -> bool:
    """Whether repeats are meant inside a function or scope of this name."""
    return "eval" in name.lower() or "valid" in name.lower()


def lookup(table: dict[str, str], module: str, function: str) -> str | None:
    if reason := table.get(f"{module}:{function}"):
        return reason
    while module and module not in table:
        module = module.rpartition(".")[0]
    return table.get(module)


def reason_for_draw(frames: Iterable[tuple[str, str, bool]]) -> str | None:
    """Why a draw is bookkeeping, given (module, function, is the user's) for its frames, innermost first."""
    direct = in_library = True
    for module, function, user in frames:
        in_library = in_library and not user
        if in_library and function == "<module>" and not module.endswith("main__"):
            return f"importing {module.partition('.')[0]}"
        reason = lookup(DRAWS_WITHIN, module, function) or (direct and in_library and lookup(DRAWS, module, function))
        if reason:
            return reason
        direct = direct and module == "random"
    return None
