from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"numpy.random": "install"},
    machinery=["numpy"],
    sequence_type="SeedSequence",
    one_thread=dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    advice=Advice(seed_global="np.random.seed(seed)"),
)
