import os
import random
import signal
import subprocess
import time

import pytest
from helpers import PYTHON, faults, wait_until

import rngtrace

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("raise KeyError", 1), ("os._exit(4)", 4), ("os.kill(os.getpid(), 15)", 143), ("os.kill(os.getpid(), 9)", 137)],
)
def test_every_draw_outlives_the_program(project, ending, status):
    source = f"import os, random\nrandom.seed(0)\nfor _ in range(20_000): random.random()\n{ending}"
    assert project.record(source).returncode == status
    project.python("program.py", env={"RNGTRACE": "runs"})
    for run in ("run", "runs"):
        report = project.report("audit", run)
        assert (report["verdict"], report["draws"]) == ("inconclusive", 20_000)


def test_a_kill_at_any_moment_loses_no_seeding(project):
    project.write("""
        import itertools, os, random
        for seed in itertools.count():
            rng = random.Random(seed)
            for _ in range(500):
                rng.random()
            os.write(1, b".")
    """)
    moments = random.Random(0)
    for attempt in range(20):
        env = {**os.environ, "RNGTRACE": f"runs{attempt}"}
        with subprocess.Popen([PYTHON, "program.py"], env=env, stdout=subprocess.PIPE) as process:
            rounds = len(process.stdout.read(moments.randrange(1, 100)))
            time.sleep(moments.random() / 200)
            process.kill()
            rounds += len(process.stdout.read())
        report = rngtrace.audit(f"runs{attempt}")
        assert report.streams >= rounds and report.draws >= 500 * rounds
        assert report.reasons == ["main was cut off, or is still running"]


def test_a_worker_cut_off_at_work_is_no_draw_count(project):
    report = project.expect("""
        import multiprocessing, random, time
        def explore(started):
            rng = random.Random(0)
            while True:
                rng.random(), started.set()
        if __name__ == "__main__":
            started = multiprocessing.Event()
            worker = multiprocessing.Process(target=explore, args=(started,))
            worker.start(), started.wait(), time.sleep(0.1), worker.terminate(), worker.join()
    """)
    assert "explore-0 was cut off" in report["caveats"][0]


ENDLESS = """
    import multiprocessing, os, random, signal, time
    def work(name, seed):
        rng = random.Random(seed)
        open(name, "a").write(f"{os.getpid()} ")
        while True:
            rng.random(), time.sleep(0.001)
    def stubborn():
        signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGTERM, signal.SIG_IGN)
        work("worker.pid", 1)
    if __name__ == "__main__":
        multiprocessing.Process(target=stubborn).start()
        try:
            work("main.pid", 2)
        except KeyboardInterrupt:
            time.sleep(0.5)  # a second interrupt would land here
            print("saved", flush=True)
            os._exit(5)
"""


def survivors(project):
    pids = [pid for path in project.folder.glob("*.pid") for pid in path.read_text().split()]
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
    return [state for state in states.split() if not state.startswith("Z")]


@pytest.mark.parametrize(
    ("command", "send", "status"), [("run", os.killpg, 5), ("run", os.kill, 5), ("check", os.killpg, 130)]
)
def test_ctrl_c_reaches_the_program_once_and_leaves_nothing(project, command, send, status):
    project.write(ENDLESS)
    words = [PYTHON, "-m", "rngtrace", command, "--", PYTHON, "program.py"]
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed) as process:
        wait_until(lambda: len([path for path in project.folder.glob("*.pid") if path.read_text()]) == 2)
        send(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("saved\n", status)
    assert survivors(project) == []


def test_a_time_limit_compares_what_both_runs_reached(project):
    report = project.expect(ENDLESS, "--for", "3s")
    assert report["draws"] > 100 and "time limit" in report["caveats"][0]
    assert survivors(project) == []


def test_a_time_limit_still_finds_a_fault(project):
    source = (
        "import random, time\nrandom.seed(0)\nwhile True: random.choice(list(set('abcdefghij'))), time.sleep(0.001)"
    )
    assert faults(project.check(source, "--for", "2.5")) == [("draw-input", 3)]


def test_a_full_disk_costs_the_trace_and_one_warning(project):
    source = """
        import random, resource
        random.seed(0), random.random()
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        print(sum(random.Random(seed).random() for seed in range(2000)))
    """
    result = project.record(source)
    assert (result.returncode, result.stdout) == (0, project.python("program.py").stdout)
    assert result.stderr.count("tracing has stopped") == 1
    report = project.report("audit", "run")
    assert report["verdict"] == "inconclusive" and "tracing stopped early" in report["reasons"][0]


def test_a_library_whose_internals_moved_is_a_blind_spot(project):
    project.write("__version__ = '99'\nclass Generator: pass", "torch.py")
    report = project.check("import random, torch\nprint(random.Random(0).random())")
    assert report["verdict"] == "inconclusive" and "torch could not be traced" in report["reasons"][0]
    assert "0.8444" in report["stderr"]
