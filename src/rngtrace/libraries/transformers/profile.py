from rngtrace.libraries.profile import Profile, Seeder

PROFILE = Profile(
    seeder=Seeder(
        "transformers.set_seed(seed)",
        ("random", "numpy", "torch"),
        "before the model is built; a Trainer seeds too late",
    )
)
