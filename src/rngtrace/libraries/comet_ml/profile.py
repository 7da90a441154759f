from rngtrace.libraries.profile import Profile, Tracker

PROFILE = Profile(
    hooks={"comet_ml": "install"},
    trackers=[Tracker({"COMET_AUTO_LOG_DISABLE": "true"})],
    own_lines=[r"COMET [A-Z]+:.*"],
    own_files=["*/.cometml-runs/*"],
)
