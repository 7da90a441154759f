from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"random": "install"},
    machinery=["random"],
    layered=["random"],
    reads_for_its_caller=["random"],
    advice=Advice(seed_global="random.seed(seed)"),
)
