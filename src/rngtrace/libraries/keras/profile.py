from rngtrace.libraries.profile import Profile, Seeder

PROFILE = Profile(
    seeder=Seeder("keras.utils.set_random_seed(seed)", ("random", "numpy", "tensorflow"), "before the model is built"),
    caches=["~/.keras"],
)
