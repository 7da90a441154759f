from rngtrace.libraries.profile import Advice, Profile
from rngtrace.libraries.spelling import ANY_TYPE, Spelling

PROFILE = Profile(
    spelling=Spelling(
        seed_global="`random.seed`({})",
        draw_a_seed="`random.getrandbits`(32)",
        seeded_by=["seed", "Random"],
        generators={ANY_TYPE: "`random.Random`({})"},
        child={ANY_TYPE: "`random.Random`({}.getrandbits(64))"},
    ),
    hooks={"random": "install"},
    machinery=["random"],
    layered=["random"],
    reads_for_its_caller=["random"],
    reorderings=["shuffle", "sample"],
    advice=Advice(
        own_generator="random.Random({})",
        seed_global="random.seed(seed)",
        checkpoint_global=("random.getstate()", "random.setstate(state)"),
        checkpoint=("rng.getstate()", "rng.setstate(state)"),
    ),
)
