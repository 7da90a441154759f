from rngtrace.libraries.profile import Profile, Seeder

PROFILE = Profile(seeder=Seeder("pytorch_lightning.seed_everything(seed, workers=True)", ("random", "numpy", "torch")))
