from rngtrace.libraries.profile import Advice, Profile, Remedy
from rngtrace.libraries.spelling import Spelling

PROFILE = Profile(
    spelling=Spelling(
        alias="tf",
        seed_global="`tensorflow.random.set_seed`({})",
        seeded_by=["set_seed", "from_seed"],
        in_place_of={"from_non_deterministic_state": "{}.from_seed({})"},
    ),
    hooks={"tensorflow": "install"},
    machinery=["tensorflow"],
    generated_files=["__autograph_generated_file"],
    has_threads_of_its_own=True,
    one_thread=dict.fromkeys(("TF_NUM_INTEROP_THREADS", "TF_NUM_INTRAOP_THREADS"), "1"),
    # The hooks count these as draws from the global stream.
    bookkeeping={"tensorflow.python.eager.context": "the seeds of TensorFlow's ops"},
    advice=Advice(
        seed_global="tf.random.set_seed(seed)",
        unseeded_help="make it with tf.random.Generator.from_seed(seed)",
        checkpoint_global=("the step's number", "tf.random.set_seed at every step, from the seed and that number"),
        checkpoint=("rng.state", "rng.reset(state)"),
    ),
    remedies=[
        Remedy(
            ("unseeded",),
            ("tensorflow:get_global_generator",),
            "call tf.random.set_global_generator(tf.random.Generator.from_seed(seed)) first; "
            "tf.random.set_seed does not reach this generator",
            statement="`tensorflow.random.set_global_generator`(`tensorflow.random.Generator`.from_seed({}))",
        ),
    ],
)
