"""Faults that need two runs to show: counts, order, inputs and results."""

from helpers import NO_SEARCH, faults, needs

TIMED = """
    import random, time
    import numpy as np
    random.seed(0)
    rng = np.random.default_rng(0)
    start = time.monotonic()
    while True:
        random.random()  # <- draw-count
        rng.random()
        if time.monotonic() - start > 0.3:
            break
    for _ in range(random.randrange(1000)):
        rng.normal()
"""


def test_a_timer_is_one_cause_for_all_streams_it_drives(project):
    finding = project.expect(TIMED)["findings"][0]
    assert "time-based stopping" in finding["help"] and finding["consequences"] >= 1
    assert {"time check": 9}.items() <= {
        d["label"]: d["location"] and d["location"]["line"] for d in finding["details"]
    }.items()


def test_two_timers_and_a_set_are_three_causes(project):
    project.expect("""
        import random, time
        def search(rng):
            end = time.time() + 0.2
            while time.time() < end:
                rng.random()  # <- draw-count
        def polish(rng):
            end = time.time() + 0.2
            while time.time() < end:
                rng.gauss(0, 1)  # <- draw-count
        search(random.Random(0))
        polish(random.Random(1))
        random.Random(2).shuffle(list({f"file{index}" for index in range(30)}))  # <- draw-input
    """)


def test_a_timed_log_line_does_not_make_an_echo_a_cause(project):
    project.expect("""
        import random, time
        picker, walker = random.Random(0), random.Random(1)
        picked = picker.sample(list({str(n) for n in range(400)}), 9)  # <- draw-input
        last = time.time()
        for _ in range(sum(map(int, picked))):
            walker.random()
            if time.time() - last > 10:
                print("still going")
    """)


def test_diff_gives_the_first_differing_draw_and_both_counts(project):
    project.write("""
        import os, random
        random.seed(0)
        for step in range(50_000):
            random.random()
            if step < 100 or (step == 30_000 and os.environ.get("EXTRA")):
                random.gauss(0, 1)
    """)
    project.record(run="a")
    project.record(run="b", env={"EXTRA": "1"})
    report = project.report("diff", "a", "b")
    assert faults(report) == [("draw-count", 6)]
    assert "100 times in one run and 101 times" in report["findings"][0]["message"]
    assert "at draw 30,102 " in report["findings"][0]["details"][0]["text"]


def test_callers_that_take_turns_through_one_helper(project):
    project.expect("""
        import random
        rng = random.Random(0)
        def noise():
            return rng.random()  # <- draw-order
        for name in {f"{kind}{index}" for kind in "ab" for index in range(14)}:
            if name[0] == "a":
                print(noise())
            else:
                print(-noise())
    """)


def test_parameters_in_a_sets_order(project):
    project.expect("""
        import numpy as np
        rng = np.random.default_rng(0)
        for name in {f"x{index}" for index in range(1, 30)}:
            print(rng.uniform(0, float(name[1:])))  # <- draw-input
    """)


def test_objects_in_a_sets_order(project):
    project.expect("""
        import random
        class Agent:
            def __init__(self, name):
                self.name = name
            def __hash__(self):
                return hash(self.name)
        agents = {Agent(f"agent{index}") for index in range(50)}
        print(random.Random(0).choices(list(agents), k=4))  # <- draw-input
    """)


def test_temporary_paths_addresses_and_uuids_are_no_difference(project):
    project.expect("""
        import pathlib, random, tempfile, time, uuid
        import numpy as np
        class Job:
            def __init__(self, number):
                self.number, self.made, self.address, self.token = number, time.time(), id(self), str(uuid.uuid4())
        rng = random.Random(0)
        with tempfile.TemporaryDirectory() as folder:
            paths = [pathlib.Path(folder, f"{index}.png") for index in range(9)]
            rng.shuffle(paths), rng.choice([str(path) for path in paths])
            np.random.default_rng(1).choice([str(path) for path in paths])
        rng.sample([Job(number) for number in range(9)], 3), rng.choice([object(), lambda: 0])
    """)


def test_threads_on_one_stream(project):
    project.expect("""
        import random, threading, time
        random.seed(0)
        def work():
            for _ in range(400):
                time.sleep(random.SystemRandom().random() / 3000)
                random.random()  # <- draw-order
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """)


def test_threads_with_their_own_streams(project):
    project.expect("""
        import random, time
        from concurrent.futures import ThreadPoolExecutor
        def work(seed):
            time.sleep(random.SystemRandom().random() / 200)
            rng = random.Random(seed)
            return sum(rng.random() for _ in range(seed))
        with ThreadPoolExecutor(4) as pool:
            print(list(pool.map(work, range(1, 60))))
    """)


def test_one_run_shows_threads_reseeding_under_each_other(project):
    project.record("""
        import random, threading
        seeded, reseeded = threading.Event(), threading.Event()
        def first():
            random.seed(1), seeded.set(), reseeded.wait()
            random.random()
        def second():
            seeded.wait(), random.seed(2), reseeded.set()
        threading.Thread(target=first).start(), threading.Thread(target=second).start()
    """)
    assert faults(project.report("audit", "run")) == [("draw-order", 5)]


def test_an_edit_between_runs_is_no_difference(project):
    source = "import random\n{}random.seed(0)\nrandom.random()\nrandom.choice('abc')\n"
    project.record(source.format(""), "a")
    project.record(source.format("print('added')\n"), "b")
    assert project.report("diff", "a", "b")["verdict"] == "clean"


def test_a_librarys_uneven_draws_from_a_seeded_stream(project):
    project.write(
        "import os, random\nfor _ in range(int(os.environ['RNGTRACE_ATTEMPT'])): random.random()",
        "site-packages/noisy.py",
    )
    project.expect("""
        import random, sys
        sys.path.append("site-packages")
        random.seed(0)
        import noisy  # <- draw-count
        print(random.random())
    """)


def test_the_clock_in_a_loss_is_not_blamed_on_a_generator(project):
    report = project.expect("""
        import time
        import numpy as np, rngtrace
        rng, weight = np.random.default_rng(0), 0.0
        for step in range(1, 9):
            weight += rng.normal(weight) + (time.time() % 1 if step >= 5 else 0)  # <- result-differs
            metrics = {"learner": {"loss": np.float32(weight)}, "time_total_s": time.time(), "steps": step}
            rngtrace.probe("result", metrics)
    """)
    assert "`result/learner/loss` first differs at step 5" in report["findings"][0]["message"]
    assert report["findings"][0]["source"]["kind"] == "clock"


def test_what_an_env_returns_is_compared_unasked(project):
    project.expect("""
        import time
        import gymnasium as gym
        class Latency(gym.Env):
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                return self.np_random.random(), {"at": time.time()}
            def step(self, action):
                return 0.0, time.time(), False, False, {}  # <- result-differs
        env = Latency()
        env.reset(seed=0)
        env.step(0)
    """)


@needs("torch")
def test_what_an_optimizer_steps_is_compared_unasked(project):
    report = project.expect(
        """
        import time, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 3)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(1, 30):
            logits = model(torch.randn(3))
            loss = logits[torch.distributions.Categorical(logits=logits).sample()]
            optimizer.zero_grad()
            (loss * (1 + (step >= 3) * (time.time() % 1))).backward()
            optimizer.step()  # <- result-differs
    """,
        *NO_SEARCH,
    )
    assert "step 3 is the first" in report["findings"][0]["message"]


def test_a_timestamp_is_noise_unless_it_is_named_a_result(project):
    source = "import random, time\nprint('SCORE', random.Random(0).random())\nprint('TOOK', time.time())"
    assert project.expect(source)["findings"] == project.expect(source, "--result", "^SCORE")["findings"] == []
    assert faults(project.check(source, "--result", "^TOOK")) == [("result-differs", 3)]
    assert project.check(source, "--result", "^ABSENT")["verdict"] == "inconclusive"


def test_records_that_hold_a_counter_or_a_timestamp_are_no_difference(project):
    project.expect("""
        import os, random, tempfile, time, types
        first = 100 * int(os.environ["RNGTRACE_ATTEMPT"])
        rng = random.Random(0)
        rng.sample([types.SimpleNamespace(number=first + index) for index in range(9)], 3)
        rng.sample([(index, time.time_ns()) for index in range(900)], 3)
        with tempfile.TemporaryDirectory(prefix="data") as folder:
            rng.choice([folder]), rng.choice([f"{folder}/a.png", f"{folder}/b.png"])
    """)


def test_paths_that_differ_only_in_their_folder(project):
    project.expect("""
        import random
        random.Random(0).shuffle(list({f"data/class{index}/image.png" for index in range(30)}))  # <- draw-input
    """)


def test_rows_in_a_sets_order(project):
    project.expect("""
        import numpy as np
        rows = np.array([[0] * 9 + [int(name)] * 91 for name in {str(index) for index in range(30)}])
        np.random.default_rng(0).permutation(rows)  # <- draw-input
    """)


def test_a_probe_that_cannot_be_read_hides_nothing(project):
    report = project.expect(
        """
        import time
        import gymnasium as gym, rngtrace
        class Latency(gym.Env):
            def step(self, action):
                return self.np_random.random(), time.time(), False, False, {}
        env = Latency()
        env.reset(seed=0)
        rngtrace.probe("metrics", {"model": object()})
        env.step(0)  # <- result-differs
    """,
        *NO_SEARCH,
    )
    assert "metrics/model" in report["caveats"][0]


def test_a_thread_that_fills_a_queue_may_read_ahead(project):
    project.expect("""
        import os, queue, random, threading
        batches = queue.Queue()
        def produce(rng):
            for _ in range(100 + int(os.environ["RNGTRACE_ATTEMPT"])):
                batches.put(rng.random())
        threading.Thread(target=produce, args=(random.Random(0),)).start()
        print([batches.get() for _ in range(100)])
    """)


def test_threads_that_overwrite_each_others_seed_are_one_cause(project):
    project.expect("""
        import os, random, threading
        first = int(os.environ["RNGTRACE_ATTEMPT"]) % 2
        turn, seeded = threading.Event(), threading.Barrier(2)
        def fit(index):
            index == first or turn.wait()
            random.seed(index), turn.set(), seeded.wait()
            random.random()  # <- draw-order
        for index in range(2):
            threading.Thread(target=fit, args=(index,)).start()
    """)


def test_files_directly_in_a_temporary_folder_in_a_sets_order(project):
    project.expect("""
        import random
        random.Random(0).shuffle(list({f"/tmp/image{index}.png" for index in range(30)}))  # <- draw-input
    """)


def test_the_two_free_runs_pause_to_write_after_other_draws(project):
    """Or a loop against the clock would now and then end in the same pause in both, and look steady."""
    report = project.expect(
        "import random\nrandom.seed(0)\nprint(sum(random.choice(range(99)) for _ in range(50_000)))"
    )
    pauses = [{e["at"] for e in project.events(run) if e["event"] == "draws"} for run in report["runs"]]
    assert min(map(len, pauses)) > 3 and pauses[0] & pauses[1] <= {50_000}
