from rngtrace.libraries.profile import Profile, Tracker

PROFILE = Profile(
    hooks={"wandb": "install"},
    bookkeeping={"wandb": "run identifiers"},
    caches=["$WANDB_CACHE_DIR", "~/.config/wandb", "~/.local/share/wandb"],
    own_lines=[r"wandb: .*"],
    own_files=["*/wandb/*"],
    trackers=[Tracker({"WANDB_MODE": "disabled"})],
)
