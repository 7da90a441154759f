from rngtrace.libraries.profile import Advice, Profile
from rngtrace.libraries.spelling import Spelling

PROFILE = Profile(
    spelling=Spelling(alias="cp", seed_global="`cupy.random.seed`({})", seeded_by=["seed", "RandomState"]),
    hooks={"cupy.random._generator": "install"},
    objects=["cupy"],
    machinery=["cupy", "cupyx"],
    layered=["cupy.random"],
    reorderings=["shuffle", "permutation"],
    advice=Advice(
        seed_global="cupy.random.seed(seed)",
        own_generator="cupy.random.RandomState({})",
        never_seeded_help="call {} on each device before the first draw; numpy's seed does not reach CuPy",
        checkpoint_global=(
            "the step, since CuPy's state can't be read,",
            "cupy.random.seed(seed + step), as at each step",
        ),
    ),
    caches=["~/.cupy", "$CUPY_CACHE_DIR"],
)
