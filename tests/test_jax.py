"""JAX's keys."""

import json

import pytest
from helpers import NO_SEARCH, PYTHON, needs

pytestmark = needs("jax")

HEAD = """
    import functools, time
    import jax, jax.numpy as jnp, numpy as np
    from jax import random
"""


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def test_keys_that_are_used_once_get_silence(project):
    project.expect(
        HEAD
        + """
    @jax.jit
    def folds_its_step(state, x):
        noise = random.normal(random.fold_in(state["key"], state["step"]))
        return {**state, "step": state["step"] + 1, "w": state["w"] + x * noise}

    @functools.partial(jax.jit, donate_argnums=0)
    def carries_its_key(key):
        key, sub = random.split(key)
        return key, random.uniform(sub)

    @functools.partial(jax.jit, static_argnames="noisy")
    def apply(key, x, noisy):
        return x + random.normal(key) if noisy else x

    picks_by_index = jax.jit(lambda key, index: random.normal(random.split(key, 3)[index]))
    scans = jax.jit(lambda key: jax.lax.scan(lambda c, k: (c + random.normal(k), 0), 0.0, random.split(key, 3))[0])

    def evaluate():
        return random.normal(random.key(9))

    def train(rate):
        return rate * random.normal(random.key(8))

    key, old, carried = random.key(0), random.PRNGKey(1), random.key(2)
    state = {"key": random.key(3), "step": 0, "w": 0.0}
    for step in range(3):
        key, sub, other, many = random.split(key, 4)
        old, old_sub = random.split(old)
        state = folds_its_step(state, 1.0)
        carried, value = carries_its_key(carried)
        print(random.choice(sub, 5, (2,), replace=False), random.rademacher(old_sub), state["w"], value)
        print(apply(other, 1.0, noisy=True), apply(carried, 1.0, noisy=False), apply(state["key"], 1.0, noisy=False))
        print(picks_by_index(state["key"], step), scans(random.fold_in(random.key(4), step)), evaluate())
        print(jax.vmap(random.normal)(random.split(many, 2)))
    for rate in (0.1, 0.2):
        print(train(rate))
    """
    )


def test_a_key_that_is_used_again(project):
    report = project.expect(
        HEAD
        + """
    @jax.jit
    def update(state, labels, key):
        return {"w": state["w"] + labels * random.bernoulli(key), "count": state["count"] + 1}

    a, b, c, d, e = random.split(random.key(0), 5)
    closes_over = jax.jit(lambda x: x + random.normal(d))
    old, state = random.PRNGKey(1), {"w": 0.0, "count": 0}
    for step in range(3):
        print(random.normal(a))  # <- repeated-seed
        _, sub = random.split(b)
        print(random.normal(sub))  # <- repeated-seed
        state = update(state, step, old)  # <- repeated-seed
        print(closes_over(step))  # <- repeated-seed
        print(jax.vmap(random.normal)(random.split(e, 2)))  # <- repeated-seed
    weights = random.normal(c, (2,))
    noise = random.uniform(c, (2,))  # <- repeated-seed
    """
    )
    assert all("fold_in" in finding["help"] for finding in report["findings"] if finding["severity"] != "note")


def test_a_clone_and_a_counter_in_a_ref_are_no_reuse(project):
    project.expect(
        HEAD
        + """
    a, b, c = random.split(random.key(0), 3)
    counter = jax.new_ref(0)

    @jax.jit
    def sample(key):
        counter[...] += 1
        return random.normal(random.fold_in(key, counter[...]))

    for step in range(3):
        print(random.normal(random.clone(a)), sample(b))
        print(random.normal(random.split(random.clone(c))[0]))
    print(random.normal(a))
    """
    )


def test_a_key_from_the_clock_is_one_finding_however_it_is_used(project):
    project.expect(
        HEAD
        + """
    step = jax.jit(lambda key: (random.split(key)[0], random.normal(key)))
    key = random.PRNGKey(time.time_ns() % 2**31)  # <- unstable-seed
    key, sub = random.split(key)
    print(random.normal(sub))
    for _ in range(3):
        key, value = step(key)
        print(value)
    """,
        *NO_SEARCH,
    )


def test_a_key_that_only_compiled_code_uses_is_followed_to_its_seed(project):
    report = project.expect(
        HEAD
        + """
    rng = np.random.default_rng()  # <- unseeded
    for key in (random.key(rng.integers(2**31)), random.key(1)):
        print(jax.lax.scan(lambda key, _: (random.split(key)[0], random.normal(key)), key, length=2)[1])
    """
    )
    assert "not traced: what JAX does with keys inside compiled code" in report["caveats"]


def test_lineage_and_replay(project):
    recorded = project.record(
        HEAD
        + """
    key = random.key(time.time_ns() % 2**31)
    for step in range(50):
        key, sub = random.split(key)
        print(random.normal(random.fold_in(sub, step)))
    """
    )
    assert project.rngtrace("replay", "run", "--", PYTHON, "program.py").stdout == recorded.stdout
    keys = {event["id"]: event for event in project.events() if event.get("library") == "jax"}
    event, lines = keys[max(keys)], []
    while event:
        lines.append(event["caller"]["line"])
        event = keys.get(event.get("parent", [0, 0])[1])
    assert lines == [8, 8, 7, 5]


def test_compiled_code_its_cache_and_donation_are_unchanged(project):
    plain = project.assert_unchanged(
        HEAD
        + """
    import hashlib, os, pickle, shutil

    shutil.rmtree("cache", ignore_errors=True)
    for name, value in dict(compilation_cache_dir="cache", persistent_cache_min_compile_time_secs=0).items():
        jax.config.update(f"jax_{name}", value)
    jax.config.update("jax_compilation_cache_include_metadata_in_key", True)
    fixed = random.key(1)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(key, x):
        print("traced")
        key, sub = random.split(key)
        return key, jnp.sin(x) + random.normal(sub) + random.uniform(fixed) + random.uniform(random.key(2))

    key = random.PRNGKey(0)
    print(hashlib.sha1(step.lower(key, 1.0).as_text(debug_info=True).encode()).hexdigest())
    for _ in range(3):
        before, (key, value) = key, step(key, 1.0)
        print(value, before.is_deleted())
    print(sorted(os.listdir("cache")), step._cache_size(), type(step), pickle.dumps(random.normal))
    for call in (lambda: step(key), lambda: random.normal("text"), lambda: random.key("text")):
        try:
            call()
        except Exception as error:
            print(type(error), error)
    """
    )
    assert "jit_step" in plain.stdout and "True" in plain.stdout


def test_two_calls_in_one_process_agree_although_only_the_first_compiles(project):
    project.write(
        HEAD
        + """
    import rngtrace

    step = jax.jit(lambda key: random.normal(key) + random.normal(random.key(1)))
    print(rngtrace.check(lambda: [float(step(key)) for key in random.split(random.key(0), 3)]).verdict)
    """
    )
    assert project.python("program.py").stdout == "clean\n"


def test_the_seed_is_seen_to_reach_derived_keys(project):
    project.write(
        HEAD
        + """
    import sys
    for key in random.split(random.key(int(sys.argv[1])), 3):
        print(random.normal(key))
    for key in random.split(random.key(42), 3):
        print(random.uniform(key))
    """
    )
    report = project.report("check-seeds", "--", PYTHON, "program.py", "{seed}")
    found = [(f["code"], f["site"]["line"]) for f in report["findings"] if f["severity"] != "note"]
    assert found == [("seed-ignored", 8)], json.dumps(report, indent=1)


def test_whether_xla_has_deterministic_kernels_is_recorded_on_a_gpu(project):
    """The CPU stands in for it, under its name."""
    project.record("""
        import os, jax
        jax.numpy.ones(1)
        jax._src.xla_bridge._backends["cuda"] = jax.devices()[0].client
        jax.numpy.ones(2)
        os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"
        jax.numpy.ones(3)
    """)
    assert [event["value"] for event in project.events() if event.get("name") == "jax.deterministic"] == [False, True]
