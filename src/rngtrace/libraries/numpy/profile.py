from rngtrace.libraries.profile import Advice, Profile
from rngtrace.libraries.spelling import ANY_TYPE, Spelling

_AS_LISTS = "[np.asarray(part).tolist() for part in {}.get_state()]"
_PICKLED = "pickle.dumps(rng.bit_generator.state)", "rng.bit_generator.state = pickle.loads(state)"

PROFILE = Profile(
    spelling=Spelling(
        alias="np",
        seed_global="`numpy.random.seed`({})",
        draw_a_seed="`numpy.random.randint`(2**31)",
        seeded_by=[
            "seed",
            "default_rng",
            "RandomState",
            "SeedSequence",
            *("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"),
        ],
        mixes_lists=True,
        generators={ANY_TYPE: "`numpy.random.default_rng`({})", "MT19937": "`numpy.random.RandomState`({})"},
        child={ANY_TYPE: "{}.spawn(1)[0]", "MT19937": "`numpy.random.RandomState`({}.randint(2**31))"},
        children={"PCG64": "{}.spawn({})"},
    ),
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
        # As plain values, since torch.load refuses an array.
        checkpoint_global=(_AS_LISTS.format("np.random"), "np.random.set_state(tuple(state))"),
        checkpoints={
            "MT19937": (_AS_LISTS.format("rng"), "rng.set_state(tuple(state))"),  # nearly always a RandomState's
            **dict.fromkeys(("Philox", "SFC64"), _PICKLED),
        },
        checkpoint=("rng.bit_generator.state", "rng.bit_generator.state = state"),
    ),
)
