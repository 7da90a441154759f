from rngtrace.libraries.profile import Advice, Profile

PROFILE = Profile(
    hooks={"random": "install"},
    machinery=["random"],
    layered=["random"],
    reads_for_its_caller=["random"],
    reorderings=["shuffle", "sample"],
    advice=Advice(
        own_generator="random.Random({})",
        seed_global="random.seed(seed)",
        independent_seeds='seed with both numbers, as in random.Random(f"{seed} {rank}")',
        checkpoint_global=("random.getstate()", "random.setstate(state)"),
        checkpoint=("rng.getstate()", "rng.setstate(state)"),
    ),
)
