from rngtrace.libraries.profile import Profile, Tracker

REMOTE = r"databricks|(?!file:|sqlite:)[\w+-]{2,}:"  # a store in local files is put back with all the others
_ID = "[0-9a-f]" * 32

PROFILE = Profile(
    hooks={
        "mlflow.tracking._tracking_service.registry": "install",
        "mlflow.tracking._model_registry.registry": "install",
        "mlflow.tracking._tracking_service.client": "install_client",
    },
    bookkeeping={"mlflow.utils": "run names"},
    own_lines=[r"[\d/]+ [\d:]+ [A-Z]+ mlflow\b.*"],
    own_files=[
        *("*/mlflow.db", "*/mlruns/*/meta.yaml", "*/MLmodel", "*/artifacts/traces.json", "*/artifacts/estimator.html"),
        *(f"*/mlruns/*{_ID}/{folder}/*" for folder in ("metrics", "params", "tags", "inputs", "outputs")),
        *(f"*/mlruns/*[0-9]/{folder}/*" for folder in ("tags", "traces", "datasets")),
        "*/mlruns/models/*",
    ],
    tracker_folders=["mlruns", "mlartifacts"],
    trackers=[
        Tracker({"MLFLOW_TRACKING_URI": "{scratch}/mlflow"}, only_if=("MLFLOW_TRACKING_URI", REMOTE)),
        Tracker({"MLFLOW_ALLOW_FILE_STORE": "true"}, in_every_run={"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}),
    ],
)
