from rngtrace.libraries.profile import Profile, Seeder, Writer

PROFILE = Profile(
    seeder=Seeder(
        "transformers.set_seed(seed)",
        ("random", "numpy", "torch"),
        "before the model is built; a Trainer seeds too late",
    ),
    caches=[
        *(f"$HF_HOME/{name}" for name in ("assets", "datasets", "hub", "metrics", "modules", "xet")),
        *("$HF_DATASETS_CACHE", "$HF_HUB_CACHE", "$HF_MODULES_CACHE", "$TRANSFORMERS_CACHE"),
    ],
    writers=[Writer("tokenizers", "Tokenizer.save", (1, "path"))],
)
