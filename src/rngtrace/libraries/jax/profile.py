from rngtrace.libraries.profile import Advice, Profile
from rngtrace.libraries.spelling import Spelling

KEY, JITTED_KEY = "key", "key of a jitted function"
DETERMINISTIC, DETERMINISTIC_FLAG = "jax.deterministic", "--xla_gpu_deterministic_ops=true"

PROFILE = Profile(
    spelling=Spelling(seeded_by=["key", "PRNGKey"]),
    hooks={"jax": "install"},
    objects=["jax", "jaxlib"],
    machinery=["jax", "jaxlib"],
    deterministic_settings=[DETERMINISTIC],
    deterministic_flags={"XLA_FLAGS": DETERMINISTIC_FLAG},
    deterministic_help=f"add {DETERMINISTIC_FLAG} to the variable XLA_FLAGS, before JAX starts",
    key_types=[KEY, JITTED_KEY],
    advice=Advice(
        reused_help="use each key once: take a new one with `key, sub = jax.random.split(key)`, "
        "or in a loop with jax.random.fold_in(key, step)",
        independent_seeds="derive them with jax.random.fold_in(jax.random.key(seed), rank)",
        checkpoint=("jax.random.key_data(key)", "key = jax.random.wrap_key_data(state)"),
    ),
    caches=["$JAX_COMPILATION_CACHE_DIR"],
)
