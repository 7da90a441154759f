from rngtrace.libraries.profile import Profile, Tracker

# Small modules and libraries of which a line says all that matters.
PROFILE = Profile(
    machinery=["pickle", "contextlib"],
    generated=["importlib.", "_frozen_importlib"],
    one_thread=dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    bookkeeping={
        "uuid": "identifiers",
        "email": "message boundaries",
        "aiohttp": "network masks and jitter",
        **dict.fromkeys(("backoff", "botocore", "filelock", "grpc", "tenacity", "urllib3"), "retry jitter"),
        **dict.fromkeys(("opencensus", "opentelemetry", "sentry_sdk"), "trace identifiers"),
        "rich": "style identifiers",
    },
    caches=[
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
        *(".rngtrace", "$TMPDIR/rngtrace-*"),
        *("~/.cache", "$XDG_CACHE_HOME", "~/Library/Caches", "$PYTHONPYCACHEPREFIX", "$PIP_CACHE_DIR"),
        *("~/.config/matplotlib", "~/.matplotlib", "$MPLCONFIGDIR", "~/nltk_data", "~/tensorflow_datasets"),
        # Logins. A token that has been renewed is the only one that still works.
        *("~/.aws", "~/.azure", "~/.config/gcloud", "~/.kube", "~/.netrc", "~/.ssh/known_hosts"),
    ],
    trackers=[
        Tracker({"CLEARML_OFFLINE_MODE": "1"}),
        Tracker({"NEPTUNE_MODE": "offline"}),
        Tracker({"SWANLAB_MODE": "disabled"}),
        Tracker({"TRACKIO_DIR": "{scratch}/trackio"}),
    ],
    own_lines=[
        r"rngtrace: .*",
        r".*:\d+: (?:SyntaxWarning: |DeprecationWarning: invalid escape).*(?:\n  .*)?",  # only until a module is cached
        r"(?:ClearML |\[neptune\]|swanlab: |\* Trackio ).*",
    ],
    logs_for_its_caller=["absl.logging", "accelerate.logging", "structlog"],
    own_files=[
        *("*/.neptune/*", "*/swanlog/*"),
        *("*/.coverage", "*/.coverage.*", "*/.hypothesis/*", "*/.nfs*", "*.prof", "*.pid"),
        *("*.db-shm", "*.sqlite-shm", "*.sqlite3-shm"),
    ],
)
