from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"numpy.random": "install"},
    machinery=["numpy"],
    sequence_type="SeedSequence",
    advice=Advice(seed_global="np.random.seed(seed)"),
)
