from rngtrace.libraries.profile import Profile

PROFILE = Profile(
    hooks={"sklearn.base": "install"},
    objects=["sklearn"],
    breaks_ties=["sklearn.tree"],
    meant_repeats={"sklearn": "scikit-learn gives its clones one seed"},
    caches=["~/scikit_learn_data", "$SCIKIT_LEARN_DATA"],
)
