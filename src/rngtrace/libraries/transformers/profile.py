from rngtrace.libraries.profile import Profile, Seeder, Stateful, StateRole, Writer

_WHOLE = "set save_only_model=False in the TrainingArguments, and resume with train(resume_from_checkpoint=...)"

PROFILE = Profile(
    seeder=Seeder(
        "transformers.set_seed(seed)",
        ("random", "numpy", "torch"),
        "before the model is built; a Trainer seeds too late",
    ),
    lines_of_one_leg=[r"\{'train_runtime': .*'train_loss': .*", r"TrainOutput\(global_step=.*", r"  train_loss += .*"],
    stateful=[
        Stateful(
            "transformers Trainer",
            ("transformers.Trainer",),
            _WHOLE,
            StateRole.FRAMEWORK,
            leaves_out=("args", "train_dataset", "eval_dataset", "processing_class"),
            takes_over={StateRole.OPTIMIZER: _WHOLE, StateRole.SCHEDULE: _WHOLE, StateRole.SCALE: _WHOLE},
            data_help="set ignore_data_skip=False in the TrainingArguments, and give the resume the same data and batch size",
        )
    ],
    caches=[
        *(f"$HF_HOME/{name}" for name in ("assets", "datasets", "hub", "metrics", "modules", "xet")),
        *("$HF_DATASETS_CACHE", "$HF_HUB_CACHE", "$HF_MODULES_CACHE", "$TRANSFORMERS_CACHE"),
    ],
    writers=[Writer("tokenizers", "Tokenizer.save", (1, "path"))],
)
