from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"random": "install"},
    machinery=["random"],
    layered=["random"],
    advice=Advice(seed_global="random.seed(seed)"),
)
