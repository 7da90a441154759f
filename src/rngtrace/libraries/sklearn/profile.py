from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    meant_repeats={"sklearn": "scikit-learn gives its clones one seed"},
    caches=["~/scikit_learn_data", "$SCIKIT_LEARN_DATA"],
)
