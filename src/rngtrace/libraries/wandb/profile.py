from rngtrace.libraries.profile import Profile, Tracker

PROFILE = Profile(
    hooks={"wandb": "install"},
    bookkeeping={"wandb": "run identifiers"},
    caches=["$WANDB_CACHE_DIR", "~/.config/wandb", "~/.local/share/wandb"],
    own_lines=[r"wandb: .*", r"\[INFO\] Running in WANDB offline mode"],
    own_files=[
        *(f"*/wandb/{name}" for name in ("debug*.log", "settings", "wandb-*.json", "sweep-*", "*.wandb")),
        *(f"*/wandb/*run-*/{folder}/*" for folder in ("logs", "tmp", "files/code", "files/media")),
        *(f"*/wandb/*run-*/files/{name}" for name in ("output.log", "config.yaml", "requirements.txt", "wandb-*.json")),
    ],
    tracker_folders=["wandb"],
    trackers=[Tracker({"WANDB_MODE": "disabled"})],
)
