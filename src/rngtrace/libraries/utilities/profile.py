from rngtrace.libraries.profile import Profile

# Small modules and libraries of which a line says all that matters.
PROFILE = Profile(
    machinery=["pickle", "contextlib"],
    generated=["importlib.", "_frozen_importlib"],
    one_thread=dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    bookkeeping={
        "tempfile": "temporary names",
        "uuid": "identifiers",
        "email": "message boundaries",
        "aiohttp": "network masks and jitter",
        **dict.fromkeys(("backoff", "botocore", "filelock", "grpc", "tenacity", "urllib3"), "retry jitter"),
        **dict.fromkeys(("opencensus", "opentelemetry", "sentry_sdk"), "trace identifiers"),
        "wandb": "run identifiers",
        "mlflow.utils": "run names",
        "rich": "style identifiers",
    },
)
