from rngtrace.libraries.profile import Profile, Remedy

PROFILE = Profile(
    remedies=[
        Remedy(
            ("draw-order", "result-differs"),
            ("gensim.models:_worker_loop",),
            "pass workers=1 to the model: gensim's threads update it in another order in every run, whatever the seed",
        )
    ]
)
