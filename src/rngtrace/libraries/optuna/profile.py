from rngtrace.libraries.profile import Profile, Remedy

PROFILE = Profile(
    remedies=[
        Remedy(
            ("unseeded",),
            ("optuna:reseed_rng",),
            "pass n_jobs=1 to optimize: with more, Optuna reseeds its sampler in each thread, and trials end in any order",
        ),
        Remedy(
            ("unseeded",),
            ("optuna.samplers",),
            "give the study a sampler that has a seed: optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))",
        ),
        Remedy(
            ("result-differs",),
            ("optuna.storages:create_new_study",),
            "pass study_name= to create_study: a study with none gets a random name, from which Hyperband takes its brackets",
        ),
    ]
)
