import time

import pytest
from helpers import faults


@pytest.mark.parametrize(
    ("seed", "looks_like"),
    [
        ("int(time.time())", "the clock"),
        ("int(time.time()) % 1000", "the clock"),
        ("time.time_ns() % 2**32", "the clock"),
        ("os.getpid()", "the process id"),
        ("hash('train') % 2**32", "hash()"),
        ("int.from_bytes(os.urandom(4), 'big')", "OS entropy"),
    ],
)
def test_the_source_is_named(project, seed, looks_like):
    report = project.expect(f"""
        import os, time
        import numpy as np
        rng = np.random.default_rng({seed})  # <- unstable-seed
        for _ in range(rng.integers(1, 500)):
            np.random.default_rng(rng.integers(100_000)).random()
    """)
    assert f"comes from {looks_like}" in report["findings"][0]["message"]
    assert f"looks like {looks_like}" in project.report("diff", *report["runs"][:2])["findings"][0]["message"]


def test_one_seed_for_several_libraries_is_one_cause(project):
    project.expect("""
        import random, time
        import numpy as np
        def seed_all(seed):
            random.seed(seed)  # <- unstable-seed
            np.random.seed(seed + 1)
        seed_all(int(time.time()))
        print(random.random(), np.random.rand())
    """)


def test_independent_causes_are_all_found(project):
    project.expect("""
        import os, random, time
        import numpy as np
        first = random.Random(time.time())  # <- unstable-seed
        second = np.random.default_rng(os.getpid())  # <- unstable-seed
        third = np.random.default_rng()  # <- unseeded
        steady = random.Random(0)
        for _ in range(first.randrange(300) + second.integers(300) + third.integers(300)):
            steady.random()
        names = {f"agent{index}" for index in range(40)}
        print(steady.sample(list(names), 5))  # <- draw-input
    """)


def test_an_unstable_seed_that_is_not_used_is_harmless(project):
    project.expect("""
        import random, time
        random.seed(time.time())
        random.seed(1)
        print(random.random())
    """)


def test_resuming_from_the_first_runs_checkpoint_takes_a_kept_path(project):
    source = """
        import os, pickle, random
        path = "state"
        random.seed(0)
        if os.path.exists(path):
            random.setstate(pickle.load(open(path, "rb")))
        print(random.random())
        pickle.dump(random.getstate(), open(path, "wb"))
    """
    project.expect(source)
    assert project.python("program.py").returncode == 0
    assert len(faults(project.check(source, "--keep", "state"))) == 1


def test_one_run_shows_a_seed_that_is_the_time(project):
    project.record("""
        import random, time
        random.Random(int(time.time())).random()
        random.Random(1_700_000_000).random()
    """)
    assert faults(project.report("audit", "run")) == [("unstable-seed", 2)]


def test_a_seed_from_the_date(project):
    project.expect("""
        import datetime, random
        random.Random(int(datetime.date.today().strftime("%Y%m%d"))).random()  # <- unstable-seed
    """)


def test_a_literal_that_is_todays_date_even_beside_the_clock(project):
    project.expect(f"""
        import random, time
        def train(seed, started):
            return random.Random(seed).random()
        SEED = {time.strftime("%Y%m%d")}
        print(train(SEED, started=time.time()))
    """)


def test_a_pools_pid_needs_no_search_which_chance_would_lead_astray(project):
    report = project.expect("""
        import multiprocessing, os, random

        def work(task):
            return random.Random(f"{task} {os.getpid()}").random()  # <- unstable-seed

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, range(4), 1))
    """)
    assert len(report["runs"]) <= 4 and "process id" in report["findings"][0]["message"]
