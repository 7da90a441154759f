from rngtrace.libraries.profile import Profile, Tracker

REMOTE = r"databricks|(?!file:|sqlite:)[\w+-]{2,}:"  # a store in local files is put back with all the others

PROFILE = Profile(
    hooks={
        "mlflow.tracking._tracking_service.registry": "install",
        "mlflow.tracking._model_registry.registry": "install",
    },
    bookkeeping={"mlflow.utils": "run names"},
    own_lines=[r"[\d/]+ [\d:]+ [A-Z]+ mlflow\b.*"],
    own_files=["*/mlruns/*", "*/mlartifacts/*", "*/mlflow.db"],
    trackers=[
        Tracker({"MLFLOW_TRACKING_URI": "{scratch}/mlflow"}, only_if=("MLFLOW_TRACKING_URI", REMOTE)),
        Tracker({"MLFLOW_ALLOW_FILE_STORE": "true"}, in_every_run={"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}),
    ],
)
