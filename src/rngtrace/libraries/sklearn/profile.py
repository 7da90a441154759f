from rngtrace.libraries.profile import Profile

PROFILE = Profile(meant_repeats={"sklearn": "scikit-learn gives its clones one seed"})
