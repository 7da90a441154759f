"""The verdict comes from what two free runs produced, and from having seen all of them."""

import importlib.util
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from helpers import NO_SEARCH, PYTHON, faults, needs, wait_until

SEEDED = "import os, random, subprocess, sys\nrandom.seed(0), random.random()\n"
WITH_PYTHON = {"PATH": f"{Path(PYTHON).parent}{os.pathsep}{os.environ['PATH']}"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")


def test_the_report_opens_with_the_result(project):
    project.write("import random\nprint('epoch 1')\nprint('loss', random.random())")
    printed = project.rngtrace("check", "--", PYTHON, "program.py").stdout.splitlines()
    first, second, pinned = (line for line in printed if line.startswith("loss"))
    opening = printed[printed.index("the result differs between two runs") + 1 :][:4]
    assert pinned == first and [" ".join(line.split()) for line in opening] == [
        "compared standard output and the exit status",
        "first at line 2 of the output",
        f"run 1 {first}",
        f"run 2 {second}",
    ]


def test_noisy_output_is_clean_and_the_noise_is_named(project):
    report = project.expect("""
        import datetime, os, random, tempfile, time, uuid
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            print(uuid.uuid4(), folder, os.getpid(), object())
        print(datetime.datetime.now(), "loss", random.Random(0).random())
        print(time.perf_counter() - start)
    """)
    assert [line for noise in report["result"]["noise"] for line in noise["lines"]] == [1, 2, 3] and len(
        report["runs"]
    ) == 3


def test_output_that_differs_for_no_known_cause_is_shown_and_never_clean(project):
    report = project.check(SEEDED + "print('loss', os.environ['RNGTRACE_ATTEMPT'])", *NO_SEARCH)
    assert (report["verdict"], report["result"]["values"]) == ("inconclusive", ["loss 1", "loss 2"])
    assert "--result" in report["reasons"][0]
    assert "loss 1" not in "".join(path.read_text() for path in project.folder.glob(".rngtrace/*/run-*/*.jsonl"))


def test_an_ignored_cause_does_not_make_a_result_that_differs_clean(project):
    report = project.check("import random\nprint(random.random())  # rngtrace: ignore")
    assert report["verdict"] == "inconclusive" and "ignored" in report["reasons"][0]


def test_threads_may_print_in_any_order_but_one_thread_may_not(project):
    source = (
        SEEDED
        + "from concurrent.futures import ThreadPoolExecutor\nnames = 'ab'[:: 3 - 2 * int(os.environ['RNGTRACE_ATTEMPT'])]\n"
    )
    assert project.check(source + "list(ThreadPoolExecutor(1).map(print, names))")["verdict"] == "clean"
    assert project.check(source + "list(map(print, names))")["verdict"] == "inconclusive"


def test_result_files(project):
    source = SEEDED + "run = os.environ['RNGTRACE_ATTEMPT']\nprint(run)\nopen({}, 'w').write('head\\n' + {})"
    project.write("left over", "old.csv")
    report = project.check(source.format("'a.csv'", "run"), "--result-file", "*.csv", *NO_SEARCH)
    assert (faults(report), report["result"]["values_at"]) == ([("result-differs", 0)], "line 2 of a.csv")
    project.expect(source.format("f'b{run}.csv'", "'same'"), "--result-file", "*.csv", "--result-file", "*.absent")
    report = project.check(source.format("'a.txt'", "run"), "--result-file", "*.csv")
    assert (report["verdict"], report["reasons"]) == (
        "inconclusive",
        ["a run wrote no file that matches --result-file"],
    )


def test_max_runs(project):
    report = project.check("import random\nprint(random.random())", "--max-runs", "2", "--prove")
    assert (faults(report), len(report["runs"])) == ([("unseeded", 2)], 2)
    assert "at least 2" in project.rngtrace("check", "--max-runs", "1", "--", PYTHON).stderr


@needs("torch")
def test_one_row_in_the_middle_of_a_large_parameter(project):
    project.expect(
        """
        import os, torch
        torch.manual_seed(0)
        table = torch.nn.Embedding(10_000, 64)
        optimizer = torch.optim.SGD(table.parameters(), 0.1)
        (table(torch.tensor([5000])).sum() * int(os.environ["RNGTRACE_ATTEMPT"])).backward()
        optimizer.step()  # <- result-differs
    """,
        *NO_SEARCH,
    )


def test_a_native_vector_env(project):
    project.expect(
        """
        import os, random, gymnasium
        class Native(gymnasium.vector.VectorEnv):
            def __init__(self):
                pass
            def step(self, actions):
                return os.urandom(8), 0, False, False, {}
        Native().step(random.Random(0).random())  # <- result-differs
    """,
        *NO_SEARCH,
    )


def test_an_envs_constructor_draws_and_reset_replaces_it_all(project):
    source = """
        import gymnasium as gym
        class Maze(gym.Env):
            def __init__(self):
                self.walls = self.np_random.random()
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                {}
                return self.walls, {{}}
        Maze().reset(seed=0)
    """
    report = project.expect(source.format("self.walls = self.np_random.random()"))
    assert "thrown away" in report["findings"][0]["message"] and len(report["runs"]) == 2
    assert faults(project.check(source.format("pass"))) == [("unseeded", 4)]


def test_entropy_that_goes_to_c(project):
    project.expect("""
        import numpy as np
        np.random.SeedSequence().generate_state(2)  # <- unseeded
        np.random.RandomState(np.random.SeedSequence().generate_state(1))
        np.random.SeedSequence(0).generate_state(2)
    """)


def test_a_sweep_and_calls_that_share_a_line_are_no_repeat(project):
    project.expect("""
        import random
        def train(rate):
            random.seed(0); layers = [0 for _ in range(3)]
            return rate * random.random()
        print([train(rate) for rate in (0.1, 0.01)])
        for epoch in range(3):
            image, mask = random.Random(epoch).random(), random.Random(epoch).random()
    """)


def test_a_scope_belongs_to_its_asyncio_task(project):
    project.expect("""
        import asyncio, random, rngtrace
        async def judge(done):
            with rngtrace.scope("eval"):
                await done.wait()
        async def train(done):
            for _ in range(3):
                random.seed(0), random.random()  # <- repeated-seed
            done.set()
        async def main():
            done = asyncio.Event()
            await asyncio.gather(judge(done), train(done))
        asyncio.run(main())
    """)


@pytest.mark.parametrize(
    "put", ["np.put(out, 0, rng.random())", "total = rng.random()\n            results.put(total)"]
)
def test_only_a_loop_that_fills_a_queue_reads_ahead(project, put):
    report = project.check(f"""
        import os, queue, random, threading, time
        import numpy as np
        def work(rng, out=np.zeros(1), results=queue.Queue()):
            for _ in range(9 + int(os.environ["RNGTRACE_ATTEMPT"])):
                {put}
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        threading.Thread(target=work, args=(random.Random(0),)).start()
    """)
    assert faults(report) == [("draw-count", 5)]


@pytest.mark.parametrize(("kept", "method"), [(None, "fork"), (None, "forkserver"), (0, "spawn"), (0.3, "fork")])
def test_a_worker_whose_file_is_missing_empty_or_cut(project, kept, method):
    project.record(f"""
        import multiprocessing, random
        def work():
            random.Random(1).random()
        if __name__ == "__main__":
            random.seed(0), random.random()
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start(), worker.join()
    """)
    assert project.report("audit", "run")["verdict"] == "clean"
    path = project.folder / "run" / "work-0.jsonl"
    path.unlink() if kept is None else os.truncate(path, int(kept * path.stat().st_size))
    report = project.report("audit", "run")
    assert report["verdict"] == "inconclusive" and "work-0" in report["reasons"][0]
    assert "replayed" not in project.rngtrace("replay", "run", "--", PYTHON, "program.py").stderr


def test_workers_that_are_ended_before_they_have_started_are_not_missed(project):
    project.expect("""
        import multiprocessing, random, subprocess, sys
        if __name__ == "__main__":
            random.seed(0), random.random()
            multiprocessing.get_context("spawn").Pool(3).terminate()
            subprocess.run([sys.executable, "--version"]), subprocess.run("echo python", shell=True, env={})
    """)


@posix
def test_a_python_behind_a_shell_with_its_own_environment(project):
    source = SEEDED + "subprocess.run({!r}, shell=True, env={{'PATH': os.environ['PATH']}})"
    project.write("import random\nrandom.random()", "child.py")
    project.write("python child.py", "start.sh")
    for command in ("cd . && python child.py", "sh start.sh"):
        assert faults(project.check(source.format(command), env=WITH_PYTHON)) == [("unseeded", 2)]
    report = project.check(source.format(f"env -i {PYTHON} child.py"))
    assert report["verdict"] == "inconclusive" and "ran untraced" in report["reasons"][0]


def test_a_child_that_outlives_the_program(project):
    project.write(
        "import os, time\nopen('started', 'w')\nwhile not os.path.exists('stop'): time.sleep(0.05)", "child.py"
    )
    source = (
        SEEDED + "subprocess.Popen([sys.executable, 'child.py'], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)"
    )
    try:
        project.record(source)
        wait_until((project.folder / "started").exists)
        assert "still running" in project.report("audit", "run")["reasons"][0]
        report = project.check(source)
        assert report["verdict"] == "inconclusive" and "outlived the program" in report["reasons"][0]
    finally:
        project.write("", "stop")


def test_a_subinterpreter(project):
    module = next(filter(importlib.util.find_spec, ("_interpreters", "_xxsubinterpreters")))
    report = project.check(SEEDED + f"import {module} as interpreters\ninterpreters.destroy(interpreters.create())")
    assert (
        report["reasons"][0].startswith("a subinterpreter could not be traced")
        and "not traced:" not in report["stderr"]
    )


@posix
@pytest.mark.parametrize(
    "call",
    [
        "os.execv(sys.executable, words)",
        "os.execvpe('python', words, {'PYTHONHASHSEED': '0', 'PATH': os.environ['PATH']})",
    ],
)
def test_a_script_that_executes_itself_again(project, call):
    source = f"""
        import os, random, sys
        if "PYTHONHASHSEED" not in os.environ:
            os.environ["PYTHONHASHSEED"], words = "0", [sys.executable, *sys.argv]
            {call}
        print(random.Random(SEED).random(), set("abcdefgh"))
    """
    assert project.check(source.replace("(SEED)", "(0)"), env=WITH_PYTHON)["verdict"] == "clean"
    assert faults(project.check(source.replace("(SEED)", "()"), env=WITH_PYTHON)) == [("unseeded", 5)]


def test_uv_run_with_a_cold_cache(project):
    uv = shutil.which("uv", path=WITH_PYTHON["PATH"]) or pytest.skip("needs uv")
    project.write("import random, rngtrace\nrngtrace.probe('x', random.Random(0).random())")
    command = [uv, "run", "--offline", "--no-project", "--python", PYTHON, "python", "program.py"]
    report = project.report("check", "-o", "runs", "--", *command, env={"UV_CACHE_DIR": str(project.folder / "cache")})
    assert report["verdict"] == "clean" and (project.folder / "runs/run-1/uv-probe.jsonl").exists()


def test_a_slow_reader_loses_no_line(project):
    project.write(
        SEEDED + "print('loss 1')\nfor step in range(1500): print(step, '.' * 50, flush=True)\nprint('loss 2')"
    )
    with subprocess.Popen(
        [PYTHON, "-m", "rngtrace", "check", "--result", "loss", "--", PYTHON, "program.py"], stdout=subprocess.PIPE
    ) as check:
        time.sleep(5)
        assert check.stdout.read().count(b"loss 2") == 2 and check.wait() == 0


@needs("matplotlib")
def test_the_page_of_a_checks_folder_shows_that_check(project):
    project.check("import random\nprint(random.Random().random())\nrandom.Random().random()", "--prove")
    project.rngtrace("report", ".rngtrace", "-o", "page.html")
    page = (project.folder / "page.html").read_text()
    assert all(text in page for text in ("the result differs", "changes the result", "proof from 5 runs", "run-3"))
    (stored,) = project.folder.glob(".rngtrace/*/report.json")
    project.rngtrace("report", stored.parent / "run-1", "-o", "page.html")
    assert "the result differs" not in (project.folder / "page.html").read_text()
    stored.write_text("{}")
    assert "cannot read" in project.rngtrace("report", stored.parent, "-o", "page.html").stderr
