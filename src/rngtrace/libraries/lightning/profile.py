from rngtrace.libraries.profile import Profile, Seeder

PROFILE = Profile(seeder=Seeder("lightning.seed_everything(seed, workers=True)", ("random", "numpy", "torch")))
