from rngtrace.libraries.profile import Profile, Tracker

PROFILE = Profile(
    hooks={"wandb": "install"},
    bookkeeping={"wandb": "run identifiers"},
    caches=["$WANDB_CACHE_DIR", "~/.config/wandb", "~/.local/share/wandb"],
    trackers=[Tracker({"WANDB_MODE": "disabled"})],
)
