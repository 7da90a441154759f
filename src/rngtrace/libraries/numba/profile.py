from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"numba.core.dispatcher": "install"},
    machinery=["numba"],
    source_hooks={"numba": "install"},
    has_threads_of_its_own=True,
    one_thread={"NUMBA_NUM_THREADS": "1"},
    advice=Advice(
        seed_global="numba.njit(lambda seed: {type}.seed(seed))(seed)",
        never_seeded_help="only a seed that is set in compiled code reaches numba: call {} first, in each thread "
        "and process that draws",
        checkpoint_global=(
            "the step's number",
            "a seeding in compiled code at every step, from the seed and that number",
        ),
    ),
    caches=["$NUMBA_CACHE_DIR"],
)
