"""A place that makes one generator after another writes short lines, which must say all that whole ones do."""

import json

import pytest
from helpers import PYTHON, faults

from rngtrace.model.reader import read_trace

MANY = """
    import os, random, sys, threading
    import numpy as np, rngtrace
    def sample(index):
        with rngtrace.scope(f"part {index // 140}"):
            rng = np.random.default_rng(index)
            return rng.random() + rng.choice([1, 2, index])
    def work(first):
        parent = np.random.SeedSequence(first)
        for index in range(first, first + 150):
            sample(index), np.random.default_rng([7, index]).normal(), np.random.default_rng(*parent.spawn(1)).random()
            random.Random(f"item {index}").random(), np.random.RandomState(index).rand()
            np.random.Generator(np.random.SFC64(index))
    work(1000)
    thread = threading.Thread(target=work, args=(2000,))
    thread.start(), thread.join()
    if not os.fork():
        work(3000), os._exit(0)
    os.wait()
    work(4000)
"""
LOOP = """
    import numpy as np
    for seed in range(300):
        print(np.random.default_rng(SEED).random())
"""


def contents(folder):
    """All but times, and the entropy that `RandomState` fetches and drops."""
    varying = {"process", "time", "slots", "series", "parent", "farthest_ancestor", "first_use", "parent_address"}
    return [
        (
            {name: value for name, value in vars(stream).items() if name not in varying},
            stream.parent and stream.parent.id,
            [(s.id, s.method, s.stack, s.at, s.thread, s.scope, s.state, s.population, s.count) for s in stream.slots],
        )
        for process in read_trace(folder).processes
        for stream in process.streams.values()
        if not stream.name
    ]


@pytest.mark.parametrize("pure_python", ["0", "1"])
def test_they_read_like_whole_lines(project, pure_python):
    variables = {"RNGTRACE_PURE_PYTHON": pure_python}
    project.record(MANY, "short", env=variables)
    project.record(None, "whole", env={**variables, "RNGTRACE_LOG": "logging"})  # a log is told whole events
    short, whole = (sum("like" in event for event in project.events(run)) for run in ("short", "whole"))
    assert short > 1500 and whole == 0
    assert contents("short") == contents("whole")
    times = [event["time"] for event in project.events("short") if "time" in event]
    assert all(times[0] <= stream.time <= times[-1] + 1e-6 for stream in read_trace("short").streams)


def test_a_generator_takes_under_150_bytes(project):
    project.record("import numpy as np\nfor seed in range(20_000):\n    np.random.default_rng(seed).random()")
    assert (project.folder / "run/main.jsonl").stat().st_size < 150 * 20_000


def test_another_caller_of_a_busy_line_keeps_its_own_stack(project):
    project.record("""
        import numpy as np
        def roll(rng):
            [rng.random() for _ in range(40)]
        def train(rng):
            roll(rng)
        def evaluate(rng):
            roll(rng)
        for seed in range(150):
            train(np.random.default_rng(seed))
        rng = np.random.default_rng(150)
        [rng.normal() for _ in range(40)], evaluate(rng)
    """)
    last = read_trace("run").streams[-1].slots[-1]
    assert last.evaluation and "evaluate" in [frame.function for frame in last.stack]


def test_a_kill_loses_none(project):
    project.record("""
        import os, numpy as np
        for seed in range(500):
            np.random.default_rng(seed).random()
        os.kill(os.getpid(), 9)
    """)
    assert [(s.seed, s.draws) for s in read_trace("run").streams if not s.name] == [(seed, 1) for seed in range(500)]


def test_a_fault_among_them_is_found(project):
    project.expect("""
        import time, numpy as np
        for step in range(300):
            seed = time.time_ns() if step == 250 else step
            print(np.random.default_rng(seed).random())  # <- unstable-seed
    """)


@pytest.mark.parametrize("seed", ["None", "__import__('time').time_ns()"])
def test_they_replay(project, seed):
    recorded = project.record(LOOP.replace("SEED", seed))
    replayed = project.rngtrace("replay", "run", "--", PYTHON, "program.py")
    assert replayed.stdout == recorded.stdout and "replayed: all 300 draws" in replayed.stderr


@pytest.mark.parametrize("like", [[1, 2, 3, 4, 5], "text", [], None])
def test_a_damaged_one_is_named(project, like):
    project.record(LOOP.replace("SEED", "seed"))
    events = project.events()
    number = max(number for number, event in enumerate(events) if event["event"] == "stream")
    events[number]["like"] = like if like is not None else [*events[number]["like"][:2], "x", 1, 1]
    project.write("".join(json.dumps(event) + "\n" for event in events), "run/main.jsonl")
    report = project.report("audit", "run")
    assert (report["verdict"], faults(report)) == ("inconclusive", [])
    assert f"main.jsonl:{number + 1}: a short line" in " ".join(report["reasons"])
