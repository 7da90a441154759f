"""TensorFlow's global seed and its generators. `scripts/test-libraries` runs these."""

from helpers import NO_SEARCH, PYTHON, needs

pytestmark = needs("tensorflow")

HEAD = """
    import time
    import tensorflow as tf
"""
USES = """
    @tf.function
    def step(x):
        return x + tf.random.normal([]) + rng.normal([])

    for _ in range(2):
        print(step(1.0), tf.nn.dropout(tf.ones(4), 0.5), tf.random.uniform([], seed=1), rng.uniform([]))
    print([child.normal([]) for child in rng.split(2)], list(tf.data.Dataset.range(5).shuffle(5).as_numpy_iterator()))
"""
SEEDED = HEAD + "    tf.random.set_seed(0)\n    rng = tf.random.Generator.from_seed(1)\n" + USES


def test_seeded_streams_get_silence_and_the_same_numbers(project):
    project.expect(SEEDED)
    assert project.record().stdout == project.python("program.py").stdout


def test_unseeded_streams(project):
    report = project.expect(
        HEAD
        + """
    print(tf.random.uniform([], seed=1))
    print(tf.random.normal([]))  # <- unseeded
    rng = tf.random.Generator.from_non_deterministic_state()  # <- unseeded
    print(rng.split(1)[0].normal([]))
    print(tf.random.get_global_generator().normal([]))  # <- unseeded
    """
    )
    for call, finding in zip(("set_seed(", "from_seed(", "set_global_generator("), report["findings"], strict=False):
        assert call in finding["help"]
    seeded = [project.record(None, f"run{number}", "--seed", "1").stdout for number in range(2)]
    assert seeded[0] == seeded[1]


def test_unstable_seeds_are_found_and_replayed(project):
    project.expect(
        HEAD
        + """
    tf.random.set_seed(time.time_ns() % 2**31)  # <- unstable-seed
    rng = tf.random.Generator.from_seed(time.time_ns())  # <- unstable-seed
    """
        + USES,
        *NO_SEARCH,
    )
    assert project.record().stdout == project.rngtrace("replay", "run", "--", PYTHON, "program.py").stdout
