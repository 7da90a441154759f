from rngtrace.libraries.profile import Profile, Remedy, Seeder, Stateful, StateRole

_WHOLE = "save with save_weights_only=False, and resume with trainer.fit(..., ckpt_path=path)"

PROFILE = Profile(
    seeder=Seeder("lightning.seed_everything(seed, workers=True)", ("random", "numpy", "torch")),
    remedies=[
        Remedy(
            ("duplicate-stream",),
            ("lightning.fabric.utilities.seed:reset_seed", "lightning_fabric.utilities.seed:reset_seed"),
            "keep this seed for the first weights and the split. Lightning sets it again as it starts, so call "
            "torch.manual_seed(seed + 1000 * self.global_rank) in the module's on_fit_start, or after Fabric's setup",
        )
    ],
    stateful=[
        Stateful(
            "Lightning Trainer",
            ("lightning.Trainer", "pytorch_lightning.Trainer"),
            _WHOLE,
            StateRole.FRAMEWORK,
            leads_to=("lightning_module", "optimizers", "lr_scheduler_configs", "precision_plugin"),
            leaves_out=("fit_loop", "validate_loop", "test_loop", "predict_loop", "profiler"),
            takes_over={
                **dict.fromkeys((StateRole.OPTIMIZER, StateRole.SCHEDULE, StateRole.SCALE), _WHOLE),
                StateRole.OTHER: "Lightning saves `{}` only through hooks: give a callback state_dict and "
                "load_state_dict, or the module on_save_checkpoint and on_load_checkpoint",
            },
            data_help="Lightning starts a plain DataLoader again from its first batch: resume from the end of an epoch, "
            "and stop by max_epochs and not by max_steps; or use torchdata's StatefulDataLoader",
        ),
        Stateful("metric", ("torchmetrics.Metric",), "call {}.persistent(True)", StateRole.FRAMEWORK),
    ],
)
