"""`--steps`, and what a check says while a run takes long."""

import json
import re

import pytest
from helpers import PYTHON, faults, needs, wait_until

from rngtrace.running.pace import Length, report_on
from rngtrace.running.step_limit import Arrivals

ENDLESS = """
    import itertools, gymnasium
    env = gymnasium.make("Pendulum-v1").unwrapped
    env.reset(seed=0), env.action_space.seed(0)
    for step in itertools.count(1):
        if step == 30:
            env.action_space.seed(None)
        print(step, env.step(env.action_space.sample())[1])
"""
WORKERS = """
    import itertools, multiprocessing, time, torch

    def train(index):
        torch.manual_seed(index)
        weight = torch.nn.Parameter(torch.zeros(3))
        optimizer = torch.optim.SGD([weight], 0.1)
        for step in itertools.count(1):
            weight.grad = torch.randn(3)
            optimizer.step()
            time.sleep(0.1 * index)
            print(f"worker {index} step {step}\\n", end="")

    import torch._dynamo
    for index in range(2):
        multiprocessing.get_context("fork").Process(target=train, args=(index,)).start()
"""


@needs("gymnasium")
def test_both_runs_stop_at_the_same_step_and_what_comes_later_is_not_seen(project):
    report = project.check(ENDLESS, "--steps", "20")
    assert report["verdict"] == "clean"
    assert report["caveats"] == ["the program was stopped after 20 steps; what came after was not seen"]
    assert re.findall(r"(?m)^\d+", report["stderr"]) == [str(step) for step in range(1, 20)] * 2
    assert project.report("audit", report["runs"][0])["caveats"] == report["caveats"]
    assert faults(project.check(ENDLESS, "--steps", "40")) == [("unseeded", 6)]


@needs("torch")
def test_a_quick_worker_waits_for_a_slow_one(project):
    report = project.check(WORKERS, "--steps", "9")
    assert report["verdict"] == "clean"
    assert sorted(re.findall(r"worker (.) step (?=[89])(.)", report["stderr"])) == [("0", "8")] * 2 + [("1", "8")] * 2


def test_a_process_has_arrived_though_another_of_its_threads_takes_further_steps(tmp_path):
    notes = tmp_path / "notes"
    notes.write_text('["step",7,true]\n["step",7,false]\n')
    arrivals = Arrivals(str(notes))
    wait_until(arrivals.are_complete, seconds=5)


def test_a_program_with_fewer_steps_runs_to_its_end(project):
    report = project.check("import random\nprint(random.Random(0).random())", "--steps", "5")
    assert (report["verdict"], report["caveats"]) == ("clean", [])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--steps", "0"], "'0' is not a number of steps"),
        (["--steps", "5", "--prove"], "can't be used with --steps"),
        (["--steps", "5", "--result-file", "a"], "can't be used with --steps"),
    ],
)
def test_what_does_not_go_with_it(project, flags, said):
    result = project.rngtrace("check", *flags, "--", PYTHON, "-c", "")
    assert result.returncode == 2 and said in result.stderr


@pytest.mark.parametrize(
    ("so_far", "logs_alike", "said"),
    [
        (Length(480, 750), True, "8 min so far, 75% of the way that run 1 went; about 3 min left in this run"),
        (Length(120, 10), True, "2 min so far, 1% of the way that run 1 went; about 10 min left in this run"),
        (Length(540, 9000), False, "9 min so far, 90% of the way that run 1 went; about 60 s left in this run"),
        (Length(7200, 1001), True, "2.0 h so far, and past where run 1 ended after 10 min"),
    ],
)
def test_how_far_a_run_has_got(so_far, logs_alike, said):
    assert report_on(2, so_far, Length(600, 1000), logs_alike) == f"run 2: {said}"


IN_A_HURRY = """
    import sys
    from rngtrace.cli.entry import main
    from rngtrace.running import pace, step_limit
    pace.REPORT_EVERY_S, pace.LONG_RUN_S, step_limit.PATIENCE_S = 0.2, 0.5, 1.5
    sys.exit(main())
"""


@pytest.mark.parametrize(
    ("flags", "advice"),
    [([], ["--steps 200 stops each"]), (["--for", "9m"], []), (["--steps", "9"], ["no effect yet"])],
)
def test_a_long_check_tells_its_progress_and_once_how_to_shorten_it(project, flags, advice):
    project.write("import random, time\nrandom.seed(0)\nfor _ in range(150): random.random(), time.sleep(0.01)")
    told = project.python(project.write(IN_A_HURRY, "hurry.py"), "check", *flags, "--", PYTHON, "program.py").stderr
    assert re.search(r"run 1: \d+ s so far\n", told) and re.search(r"run 2: .* \d+% of the way .* left", told)
    assert re.findall("--steps 200 stops each|no effect yet", told) == advice


@needs("gymnasium")
@pytest.mark.parametrize(
    ("halts", "last", "short"), [("False", 11, ""), ("step == 3", 3, "1 process had come to a halt")]
)
def test_a_process_that_is_behind_is_waited_for_while_it_takes_steps(project, halts, last, short):
    project.write(f"""
        import itertools, os, time, gymnasium
        env = gymnasium.make("Pendulum-v1").unwrapped
        env.reset(seed=0)
        is_slow = os.fork()
        for step in itertools.count(1):
            env.step([0])
            if is_slow:
                print("step", step)
                time.sleep(999 if {halts} else 0.3)
    """)
    hurry = project.write(IN_A_HURRY, "hurry.py")
    result = project.python(hurry, "check", "--json", "--steps", "12", "--", PYTHON, "program.py")
    assert re.findall(r"(?m)^step (\d+)", result.stderr) == [str(step + 1) for step in range(last)] * 2
    (caveat,) = json.loads(result.stdout)["caveats"]
    assert "".join(re.findall("1 process had come to a halt", caveat)) == short
