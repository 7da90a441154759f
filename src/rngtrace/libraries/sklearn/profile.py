from rngtrace.libraries.profile import Profile
from rngtrace.libraries.spelling import SeedKeyword, Spelling

PROFILE = Profile(
    spelling=Spelling(
        keywords=[
            SeedKeyword(
                "random_state",
                (
                    "sklearn.*.train_test_split",
                    "sklearn.*.make_*s",
                    "sklearn.*.make_*ion",
                    "sklearn.*.shuffle",
                    "sklearn.*.resample",
                ),
            ),
            SeedKeyword("random_state", ("sklearn.*.[A-Z]*",)),
        ],
    ),
    hooks={"sklearn.base": "install"},
    objects=["sklearn"],
    breaks_ties=["sklearn.tree"],
    meant_repeats={"sklearn": "scikit-learn gives its clones one seed"},
    caches=["~/scikit_learn_data", "$SCIKIT_LEARN_DATA"],
)
