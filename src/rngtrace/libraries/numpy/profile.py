from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"numpy.random": "install"},
    objects=["numpy"],
    machinery=["numpy"],
    sequence_type="SeedSequence",
    one_thread=dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    numeric_variables=[
        *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
        *("NPY_DISABLE_CPU_FEATURES", "OPENBLAS_CORETYPE", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS"),
    ],
    reorderings=["shuffle", "permutation", "permuted"],
    advice=Advice(
        own_generator="np.random.default_rng({})",
        seed_global="np.random.seed(seed)",
        checkpoint_global=("np.random.get_state()", "np.random.set_state(state)"),
        checkpoints={"MT19937": ("rng.get_state()", "rng.set_state(state)")},  # nearly always a RandomState's
        checkpoint=("rng.bit_generator.state", "rng.bit_generator.state = state"),
    ),
)
