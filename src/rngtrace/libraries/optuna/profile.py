from rngtrace.libraries.profile import Profile, Remedy
from rngtrace.libraries.spelling import SeedKeyword, Spelling

PROFILE = Profile(
    spelling=Spelling(
        keywords=[
            SeedKeyword("seed", ("optuna.*Sampler",)),
            SeedKeyword("sampler", ("optuna.*create_study",), "`optuna.samplers.TPESampler`(seed={})"),
        ],
    ),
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
    ],
)
