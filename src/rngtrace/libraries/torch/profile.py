from rngtrace.libraries.profile import (
    RANK,
    Advice,
    HiddenState,
    Profile,
    Remedy,
    Role,
    Stateful,
    StateRole,
    Suspect,
    Worker,
    Writer,
)
from rngtrace.libraries.spelling import ANY_TYPE, Initialiser, KernelSwitches, Spelling

THREADS, DETERMINISTIC, SHARED_PARAMETERS = "torch.threads", "torch.deterministic", "torch.shared_parameters"

CUDA, BENCHMARK = "torch.cuda", "torch.backends.cudnn.benchmark"
# For each setting that changes how torch rounds, the functions in `torch._C` that read it and set it.
SWITCHES = {
    THREADS: ("get_num_threads", "set_num_threads"),
    DETERMINISTIC: ("_get_deterministic_algorithms", "_set_deterministic_algorithms"),
    "torch.float32_matmul_precision": ("_get_float32_matmul_precision", "_set_float32_matmul_precision"),
    "torch.backends.cuda.matmul.allow_tf32": ("_get_cublas_allow_tf32", "_set_cublas_allow_tf32"),
    "torch.backends.cudnn.allow_tf32": ("_get_cudnn_allow_tf32", "_set_cudnn_allow_tf32"),
    "torch.backends.cudnn.enabled": ("_get_cudnn_enabled", "_set_cudnn_enabled"),
    BENCHMARK: ("_get_cudnn_benchmark", "_set_cudnn_benchmark"),
    "torch.backends.cudnn.deterministic": ("_get_cudnn_deterministic", "_set_cudnn_deterministic"),
    "torch.backends.mkldnn.enabled": ("_get_mkldnn_enabled", "_set_mkldnn_enabled"),
    "torch.attention.flash": ("_get_flash_sdp_enabled", "_set_sdp_use_flash"),
    "torch.attention.efficient": ("_get_mem_efficient_sdp_enabled", "_set_sdp_use_mem_efficient"),
    "torch.attention.cudnn": ("_get_cudnn_sdp_enabled", "_set_sdp_use_cudnn"),
}

_TWO_RANKS = """
        import tempfile
        import torch
        from torch import distributed, nn
        from torch.nn.parallel import DistributedDataParallel as DDP

        def train(rank, folder):
            distributed.init_process_group("gloo", f"file://{{folder}}/store", rank=rank, world_size=2)
            torch.manual_seed(0)
{}
            distributed.destroy_process_group()

        if __name__ == "__main__":
            with tempfile.TemporaryDirectory() as folder:
                torch.multiprocessing.start_processes(train, (folder,), nprocs=2, start_method="fork")
"""
_EXAMPLES = {
    "replicas-differ": (
        """\
            body, head = DDP(nn.Linear(4, 4)), nn.Linear(4, 1)
            optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
            for batch in torch.randn(6, 8, 4)[rank::2]:
                head(body(batch)).mean().backward()
                optimizer.step()""",
        ("nn.Linear(4, 1)", "DDP(nn.Linear(4, 1))"),
    ),
    "data-overlap": (
        """\
            model = DDP(nn.Linear(4, 1))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for batch in torch.randn(6, 8, 4):
                model(batch).mean().backward()
                optimizer.step()""",
        ("(6, 8, 4)", "(6, 8, 4)[rank::2]"),
    ),
}

_STATE_DICT = "save {}.state_dict() in the checkpoint, and on a resume call {}.load_state_dict(state)"
_STATEFUL = [
    Stateful(
        "model",
        ("torch.Module",),
        _STATE_DICT,
        StateRole.MODEL,
        is_read_by_its_library=True,
        parts=("its", "requires_grad", "parameter", "buffer", "non-persistent"),
        part_help={
            "its": "a checkpoint does not hold the mode: after loading, call {}.train() or .eval() as the whole run has",
            "requires_grad": "a checkpoint does not hold requires_grad: on a resume, freeze and unfreeze the same layers again",
            "buffer": f"its buffers are state too: {_STATE_DICT}",
            "non-persistent": "a state_dict leaves this buffer out: register it without persistent=False",
            "attribute": "a state_dict does not hold plain attributes: make this one a buffer, or save it yourself",
        },
        leaves_out=("training",),
    ),
    Stateful(
        "optimizer",
        ("torch.Optimizer",),
        _STATE_DICT,
        StateRole.OPTIMIZER,
        is_read_by_its_library=True,
        parts=("step", "momentum_buffer", "exp_avg"),
        leaves_out=("state", "param_groups", "defaults"),
    ),
    Stateful("schedule", ("torch.LRScheduler",), _STATE_DICT, StateRole.SCHEDULE, parts=("last_epoch",)),
    Stateful(
        "scaler", ("torch.GradScaler",), _STATE_DICT, StateRole.SCALE, is_read_by_its_library=True, parts=("scale",)
    ),
]

_DATASET = "`torch.utils.data.get_worker_info`().dataset"  # a Subset has the user's own as its `dataset`
_DATALOADER = Role(
    "dataloader",
    reads_ahead=True,
    seeded_in="_worker_loop",
    copied_help="reseed it in a worker_init_fn, with torch.initial_seed() % 2**32, which differs by worker and epoch",
    own_seed="`torch.initial_seed`() % 2**32",
    initialiser=Initialiser(
        "DataLoader", "worker_init_fn", "seed_worker", "worker_id", (_DATASET, f"{_DATASET}.dataset")
    ),
)

PROFILE = Profile(
    spelling=Spelling(
        seed_global="`torch.manual_seed`({})",
        draw_a_seed="`torch.randint`(2**31, ()).item()",
        seeded_by=["manual_seed", "manual_seed_all"],
        in_place_of={"seed": "{}.manual_seed({})"},
        seed_a_new_one=".manual_seed({})",
        generators={ANY_TYPE: "`torch.Generator`().manual_seed({})"},
        child={ANY_TYPE: "`torch.Generator`().manual_seed(`torch.randint`(2**31, (), generator={}).item())"},
        rank="`torch.distributed.get_rank`()",
        set_epoch="{}.set_epoch({})",
        switches=KernelSwitches(
            "`torch.use_deterministic_algorithms`(True)",
            "`torch.use_deterministic_algorithms`(True, warn_only=True)",
            "`torch.backends.cudnn.benchmark` = False",
            "`torch.set_num_threads`(1)",
        ),
    ),
    hooks={"torch": "install"},
    source_hooks={"torch": "install"},
    thread_settings=[THREADS],
    deterministic_settings=[DETERMINISTIC],
    deterministic={"CUBLAS_WORKSPACE_CONFIG": ":4096:8"},
    deterministic_help="call torch.use_deterministic_algorithms(True), and on CUDA set CUBLAS_WORKSPACE_CONFIG=:4096:8",
    numeric_variables=["ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "NVIDIA_TF32_OVERRIDE", "CUBLAS_WORKSPACE_CONFIG"],
    switchable=list(SWITCHES),
    racing_settings=[THREADS, CUDA],
    timed_kernels_help="set torch.backends.cudnn.benchmark = False",
    lenient_kernels_help="pass it warn_only=True, or it raises at the ops that have no deterministic kernel",
    kernel_remedies={
        "upsample": 'use mode="nearest", or a transposed convolution',
        "adaptive_": "use a pool of a fixed size, or a mean",
        "nll_loss2d": "flatten the pixels into the batch before the loss",
        "reflection_pad": "pad with zeros, or with flip and cat",
    },
    hidden_states={
        "_cudnn_rnn": HiddenState(
            "cuDNN's own dropout state",
            "use recurrent layers of one level with nn.Dropout between them; or, after each save, call "
            "torch.cuda.set_rng_state(torch.cuda.get_rng_state()), which makes cuDNN start afresh as a resume does",
        )
    },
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
    remedies=[
        Remedy(
            ("duplicate-stream",),
            ("torch.utils.data.distributed",),
            "call the sampler's set_epoch(epoch) before each pass over the loader",
        )
    ],
    stateful=_STATEFUL,
    objects_help="torch.load takes only tensors and plain values, so save any other object as pickle.dumps of it",
    examples={code: (_TWO_RANKS.format(training), fix) for code, (training, fix) in _EXAMPLES.items()},
    reorderings=["randperm"],
    masks=[
        "dropout",
        "_cudnn_rnn",
        *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
    ],
    samplings=["multinomial"],
    averages_gradients=[
        *("torch.distributed.fsdp", "torch.distributed._composable", "torch.distributed.algorithms"),
        *("torch.distributed.optim", "deepspeed.runtime", "fairscale.nn.data_parallel"),
    ],
    shares_statistics=[
        "torch.nn.modules._functions",
        "torch.nn.parallel",
        "torch.distributed.checkpoint",
        "torchmetrics",
    ],
    fetches_rows=["torch.utils.data._utils.fetch"],
    meant_overlaps=["RASampler", "RepeatAugSampler"],
    divide_data="give the DataLoader sampler=DistributedSampler(dataset) in place of shuffle=True, and call "
    "sampler.set_epoch(epoch) before each epoch; an IterableDataset must leave out the other ranks' rows itself",
    wrap_model="put it inside a module that DistributedDataParallel wraps, or all_reduce its gradients before the step",
    broadcast_weights="after the last change to its first weights, call dist.broadcast(p.data, src=0) on each parameter",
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
        own_generator="torch.Generator().manual_seed({})",
        checkpoint=("rng.get_state()", "rng.set_state(state)"),
        constant_seed_reason="a new torch.Generator() always starts from the same seed",
        constant_seed_help="give each a seed of its own: torch.Generator().manual_seed(torch.randint(2**31, ()).item())",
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
