from rngtrace.libraries.profile import RANK, Advice, Profile, Role, Suspect, Worker, Writer

THREADS, DETERMINISTIC, SHARED_PARAMETERS = "torch.threads", "torch.deterministic", "torch.shared_parameters"

_DATALOADER = Role(
    "dataloader",
    reads_ahead=True,
    seeded_in="_worker_loop",
    copied_help="reseed it in a worker_init_fn, from torch.initial_seed(), which differs by worker and epoch",
)

PROFILE = Profile(
    hooks={"torch": "install"},
    source_hooks={"torch": "install"},
    thread_settings=[THREADS],
    deterministic_settings=[DETERMINISTIC],
    deterministic={"CUBLAS_WORKSPACE_CONFIG": ":4096:8"},
    deterministic_help="call torch.use_deterministic_algorithms(True), and on CUDA set CUBLAS_WORKSPACE_CONFIG=:4096:8",
    gauges={"torch": ["cuda.Event.elapsed_time", "cuda.mem_get_info"]},
    objects=["torch"],
    machinery=["torch"],
    generated=["torch._inductor.", "torch.fx."],
    bookkeeping={
        "torch.distributed.elastic": "rendezvous jitter",
        "torch.multiprocessing": "shared memory names",
        # Drawn even without shuffling. It matters once a worker draws from a stream seeded with it.
        "torch.utils.data.dataloader:__init__": "a DataLoader's base seed",
    },
    # Compilers restore the state afterwards, and skip work that they have cached.
    bookkeeping_within=dict.fromkeys(
        ("torch._dynamo.convert_frame", "torch._inductor.compile_fx", "torch._inductor.runtime.triton_heuristics"),
        "compilation",
    ),
    meant_repeats={"torch.utils.data.distributed": "every rank must shuffle alike"},
    initialisers=["torch.nn.init"],
    workers=[
        Worker(
            ("torch.utils.data._utils.worker",), "dataloader-worker", _DATALOADER, number="worker_id", is_in_step=True
        ),
        Worker(("torch.multiprocessing.spawn",), "rank", RANK, number="i", is_in_step=True),
    ],
    rank_launchers=["torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed"],
    roles=[_DATALOADER],
    shared_model_settings=[SHARED_PARAMETERS],
    suspects=[
        Suspect(THREADS, 1, "torch uses {} threads, which can reorder sums"),
        Suspect(DETERMINISTIC, True, "torch.use_deterministic_algorithms is off"),
    ],
    advice=Advice(
        seed_global="torch.manual_seed(seed)",
        checkpoint_global=(
            "torch.get_rng_state(), and on CUDA torch.cuda.get_rng_state_all(),",
            "torch.set_rng_state(state) and torch.cuda.set_rng_state_all(states)",
        ),
        checkpoint=("rng.get_state()", "rng.set_state(state)"),
        constant_seed_reason="a new torch.Generator() always starts from the same seed",
        constant_seed_help="call manual_seed on each, with a seed drawn from a seeded generator",
    ),
    caches=[
        *("$TORCH_HOME/hub", "$TORCH_EXTENSIONS_DIR", "$TORCHINDUCTOR_CACHE_DIR", "$TMPDIR/torchinductor_*"),
        *("~/.triton", "$TRITON_CACHE_DIR", "~/.nv", "$CUDA_CACHE_PATH"),
    ],
    writers=[
        Writer("torch.serialization", "_open_zipfile_writer_file.__init__", (1, "name")),
        Writer("torch.jit._script", "RecursiveScriptModule.save", (1, "f")),
    ],
)
