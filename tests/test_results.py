"""All that a real program produces is compared, and what is noise in it is found by a run."""

import sys
from textwrap import dedent

import pytest
from helpers import NO_SEARCH, faults, needs

import rngtrace

FROM_A_SET = """
import random
random.seed(0)
names = list({"cat", "dog"})  # <- result-differs
loss = sum(random.random() * ord(name[0]) for name in names)
"""


def program(*parts):
    return "\n".join(map(dedent, parts))


@pytest.mark.parametrize(
    ("code", "where"),
    [
        ("import logging; logging.warning('loss %s', loss)", "line 1 of standard error"),
        ("open('a.csv', 'w').write(f'step,loss\\n1,{loss}\\n')", "column `loss` in row 2 of a.csv"),
        ("open(f'best-{names[0]}.txt', 'w').close()", "the names of the files"),
        ("import time; print({'eta': round(loss / 1000, 6)}, time.process_time())", "line 1 of the output"),
        ("print(f'\\r100%|##| 9/9 [00:00<00:00, 99it/s, loss={loss}]')", "line 1 of the output"),
        (
            "from concurrent.futures import ThreadPoolExecutor as Pool\n"
            "list(Pool(2).map(print, range(9)))\nprint(*names, sep='\\n')",
            "line 1 of the output",
        ),
    ],
)
def test_a_result_counts_wherever_it_goes_and_however_it_looks(project, code, where):
    assert project.expect(program(FROM_A_SET, code))["result"]["first_difference"] == where


def test_noise_of_every_kind_costs_one_more_run(project):
    report = project.expect(
        """
        import json, logging, os, pickle, random, secrets, tempfile, threading, time, tracemalloc, uuid

        logging.basicConfig(level=20, format="%(asctime)s %(relativeCreated).3f %(thread)d %(process)d %(message)s")
        random.seed(0)
        tracemalloc.start()
        folder = f"runs/{time.strftime('%m%d_%H%M%S')}-{uuid.uuid4().hex[:8]}"
        os.makedirs(folder)
        laps = []
        for step in range(200):
            began = time.perf_counter()
            loss = random.random()
            laps.append(time.perf_counter() - began)
            print(step, loss, sum(laps) / len(laps))
        padding = bytes(os.getpid() % 997)
        logging.info("%s %s %s run %s", folder, tempfile.mktemp(), tracemalloc.get_traced_memory(), secrets.token_hex(4))
        print({"tags": {"a", "b", "c"}}, object(), threading.get_native_id(), time.time())
        json.dump({"loss": loss, "a": laps[-1], "at": time.ctime()}, open(f"{folder}/result.json", "w"))
        pickle.dump({"laps": laps[:20], "tags": {"a", "b"}}, open(f"{folder}/state.pkl", "wb"))
        """
    )
    assert len(report["runs"]) == 3
    assert {noise["within"].rpartition("/")[2] for noise in report["result"]["noise"]} >= {
        "result.json",
        "standard error",
    }


def test_equal_runs_cost_two_and_a_program_need_not_draw(project):
    report = project.expect("import random, time\nrandom.seed(0)\ntime.time()\nopen('a', 'w').write('1')")
    assert len(report["runs"]) == 2 and "the written files" in report["result"]["compared"]


def test_without_a_third_run_a_timing_is_not_acquitted(project):
    report = project.check("import time\nprint(f'took {time.process_time()} s')", *NO_SEARCH)
    assert report["verdict"] == "inconclusive" and "the noise that it looks like" in report["reasons"][0]


@pytest.mark.parametrize(
    "code",
    [
        "x, began = 1.0, time.time()\nfor _ in range(999):\n    x *= 1 - time.time() + began  # <- result-differs\nprint(x)",
        "print(time.time_ns() % 1_000_003)  # <- result-differs",
        "total, end = 0, time.time() + 0.1\nwhile time.time() < end:  # <- result-differs\n    total += 0.5\nprint(total)",
        "print(f\"waiting time: {int.from_bytes(os.urandom(3), 'big') / 1e9} s\")  # <- result-differs",
    ],
)
def test_a_schedule_by_the_clock_the_time_of_day_a_time_limit_and_entropy_are_no_noise(project, code):
    project.expect(f"import os, time\n{code}")


def test_a_line_every_so_many_seconds_is_noise(project):
    project.expect(
        """
        import os, time

        last = time.monotonic()
        for step in range(60):
            time.sleep(0.002 * int(os.environ["RNGTRACE_ATTEMPT"]))
            if time.monotonic() - last > 0.05:
                print("at step", step)
                last = time.monotonic()
        print("done")
        """
    )


def test_also_if_it_comes_equally_often_at_other_steps(project):
    project.expect(
        """
        import os, time

        last = time.monotonic()
        for step in range(12):
            time.sleep(0.3 * (step % 4 == int(os.environ["RNGTRACE_ATTEMPT"]) % 3))
            if time.monotonic() - last > 0.25:
                print("at step", step)
                last = time.monotonic()
        """
    )


def test_workers_may_print_at_once_in_any_order(project):
    project.expect(
        """
        import multiprocessing, os, threading, time

        def work(task):
            began = time.time()
            for step in range(50):
                print("task", task, "step", step, "in", os.getpid(), f"took {time.time() - began:.6f} s")

        if __name__ == "__main__":
            print(sorted({"a", "b"}))
            with multiprocessing.Pool(3) as pool:
                pool.map(work, range(6), 1)
            for thread in [threading.Thread(target=work, args=(task,)) for task in range(3)]:
                thread.start()
        """
    )


@pytest.mark.parametrize(("name", "differs"), [("work.log", False), ("predictions.txt", True)])
def test_workers_lines_may_change_places_in_a_log_but_not_in_data(project, name, differs):
    source = f"""
        import os, threading

        def work(task):
            with open("{name}", "a") as file:
                print("task", task, file=file)

        for task in (1, 2) if os.environ["RNGTRACE_ATTEMPT"] == "1" else (2, 1):
            (thread := threading.Thread(target=work, args=(task,))).start()
            thread.join()
        """
    assert project.check(source, *NO_SEARCH)["result"]["differs"] is differs


def test_a_named_line_that_a_worker_breaks_into_stays_whole(project):
    source = """
        import os, threading

        print("RESULT", end=" ")
        (thread := threading.Thread(target=print, args=(os.getpid(),))).start()
        thread.join()
        print(1)
        """
    project.expect(source, "--result", "RESULT")


@pytest.mark.parametrize(("module", "verdict"), [("site-packages/loader.py", "clean"), ("loader.py", "faulty")])
def test_only_a_librarys_messages_may_list_a_set_in_any_order(project, module, verdict):
    source = """
        import logging

        def load():
            logging.warning("unused: %s", list({"a.bias", "a.weight"}))
            for name in {"b.bias", "b.weight"}:
                logging.warning("%s is missing", name)
        """
    project.write(source, module)
    assert project.check("import loader\nloader.load()", env={"PYTHONPATH": "site-packages"})["verdict"] == verdict


def test_with_a_stand_in_for_a_tracker_that_wraps_the_output_while_it_is_on(project):
    source = """
        import logging, sys, types
        class Run:
            def log(self, data): pass
        class Capture:
            def write(self, text): sys.__stderr__.write(text)
            def flush(self): pass
        def init(mode="online"):
            global log
            if mode != "disabled":
                sys.stderr = Capture()
                print("wandb: is on", file=sys.stderr)
            logging.warning("a library's message")
            log = (run := Run()).log
            return run
        """
    project.write(source, "site-packages/wandb.py")
    logs = "import wandb\nwandb.init()\nwandb.log({'eval': {'loss': loss}})"
    result = project.check(program(FROM_A_SET, logs), *NO_SEARCH, env={"PYTHONPATH": "site-packages"})["result"]
    assert result["first_difference"] == "value 1 of the logged `eval/loss`"


def test_a_librarys_table_may_be_sorted_by_its_timings(project):
    source = """
        import logging, os, time

        def profile():
            took = {}
            for number, name in enumerate(("load", "step"), int(os.environ["RNGTRACE_ATTEMPT"])):
                began = time.perf_counter()
                time.sleep(0.2 * (number % 2))
                took[name] = time.perf_counter() - began
            rows = [f"{name} | {100 * took[name] / sum(took.values())}" for name in sorted(took, key=took.get)]
            logging.warning("\\n".join(["task | percentage", *rows]))
        """
    project.write(source, "site-packages/profiler.py")
    assert (
        project.check("import profiler\nprofiler.profile()", env={"PYTHONPATH": "site-packages"})["verdict"] == "clean"
    )


def test_a_pools_tasks_may_return_their_timings(project):
    project.expect(
        """
        import os, time
        from multiprocessing import Pool

        def work(task):
            began = time.time()
            time.sleep(0.2)
            return time.time() - began

        if __name__ == "__main__":
            with Pool(2) as pool:
                print(pool.map(work, range(3), 1 + int(os.environ["RNGTRACE_ATTEMPT"])))
        """
    )


def test_the_marks_of_writers_reach_nobody(project):
    project.write(
        """
        import os, subprocess, sys

        sys.stdout.buffer.write(b"\\0\\x1ern" + b"x" * 9000 + b"\\n")
        print(subprocess.check_output([sys.executable, "-c", "print('child')"]), os.environ.get("PYTHONHASHSEED"))
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 1)
        print("redirected")
        sys.stderr.write(repr(open("log").read()))
        """
    )
    done = project.rngtrace("check", "--", sys.executable, "program.py")
    assert done.stdout.startswith(2 * f"\0\x1ern{'x' * 9000}\nb'child\\n' None\n") and done.returncode == 0
    assert done.stderr.count("'redirected\\n'") == 2


def test_a_set_has_one_order_within_a_run_and_a_fixed_hash_seed_stands(project):
    project.expect(
        "members = {'a', 'b', 'c'}\nfirst = list(members)\nprint(all(a == b for a, b in zip(first, members)))"
    )
    assert project.check(FROM_A_SET + "print(loss)", env={"PYTHONHASHSEED": "1"})["verdict"] == "clean"


def test_a_set_is_turned_round_even_if_the_hashes_agree_in_what_decides_its_order(project):
    project.expect(
        """
        import os

        class Name(str):
            def __hash__(self):
                return len(self) + 1024 * os.getppid() * int(os.environ["RNGTRACE_ATTEMPT"])

        print([name for name in {Name("a"), Name("bb")}])  # <- result-differs
        """
    )


@pytest.mark.parametrize("code", ["print(loss)", "print(loss, file=log, flush=True)"])
def test_a_stopped_run_loses_no_output(project, code):
    source = program(FROM_A_SET, f"import time\nlog = open('log', 'w')\nwhile True:\n    {code}\n    time.sleep(0.1)")
    assert project.check(source, "--for", "2s", *NO_SEARCH, env={"PYTHONUNBUFFERED": ""})["result"]["differs"]


def test_nor_does_one_whose_output_goes_through_a_pipe_of_its_own(project):
    project.write("import os, time\nprint(os.environ['RNGTRACE_ATTEMPT'])\ntime.sleep(60)")
    command = ("sh", "-c", f"{sys.executable} program.py | cat")
    report = project.report("check", "--for", "2s", *NO_SEARCH, "--", *command, env={"PYTHONUNBUFFERED": ""})
    assert report["result"]["values"] == ["1", "2"]


def test_a_file_that_is_written_anew_at_each_step_is_named_if_the_runs_are_stopped(project):
    source = "import time\nwhile True:\n    open('last', 'w').write(f'{time.time_ns()}\\n' * 3)\n    time.sleep(0.1)"
    report = project.check(source, "--for", "2s")
    assert report["verdict"] == "clean" and any("before it was final: last" in text for text in report["caveats"])


def test_a_file_that_cannot_be_compared_is_not_claimed(project):
    report = project.check("import os\nopen('a.bin', 'wb').write(b'\\0%d' % os.getpid())")
    assert report["verdict"] == "inconclusive" and "can't read its format: a.bin" in report["reasons"][0]


def test_what_only_the_first_run_says_as_it_fills_a_cache(project):
    source = """
        import os, sys

        if not os.path.exists(path := os.environ["XDG_CACHE_HOME"] + "/model"):
            print("downloading", file=sys.stderr)
            open(path, "w").close()
        """
    (cache := project.folder / "cache").mkdir()
    report = project.check(source, env={"XDG_CACHE_HOME": str(cache)})
    assert report["verdict"] == "clean" and "starting again" in report["stderr"]


@needs("sklearn")
@pytest.mark.parametrize(
    "fit",
    [
        "DecisionTreeClassifier(max_depth=1).fit(X, y)  # <- unseeded",  # two columns split equally well
        "GridSearchCV(make_pipeline(StandardScaler(), SVC()), {'svc__C': [1, 2]}, cv=2).fit(X, y)",
    ],
)
def test_what_an_estimator_has_learnt_is_a_result(project, fit):
    project.expect(
        f"""
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC
        from sklearn.tree import DecisionTreeClassifier

        X, y = [[row] * 12 for row in range(8)], [0] * 4 + [1] * 4
        model = {fit}
        print(model.score(X, y))
        """
    )


@pytest.mark.parametrize(
    "how", ["map(work, map(copy.deepcopy, [env] * 2), range(2))", "Pool(2).starmap(work, [(env, 0), (env, 1)])"]
)
def test_a_constructors_draws_in_an_env_whose_copies_are_reset(project, how):
    project.expect(
        f"""
        import copy
        from multiprocessing import Pool
        import numpy as np

        class Env:
            def __init__(self):
                self.rng = np.random.default_rng()
                self.goal = self.rng.normal()

            def reset(self, seed):
                self.rng = np.random.default_rng(seed)
                self.goal = self.rng.normal()

        def work(env, seed):
            env.reset(seed)
            return env.goal

        if __name__ == "__main__":
            env = Env()
            print(list({how}))
        """
    )


def test_a_probe_that_cannot_be_read_is_never_clean(project):
    report = project.check("import rngtrace\nrngtrace.probe('state', {'loss': 1, 'rest': iter([])})")
    assert report["verdict"] == "inconclusive" and "could not be read: the probed `state/rest`" in report["reasons"][0]


def test_a_probed_dict_may_hold_timings_but_its_names_acquit_nothing(project):
    probe = "import rngtrace, time\nrngtrace.probe('metrics', {{'reward': 1, 'survival_time': {}}})"
    project.expect(probe.format("time.process_time()"))
    project.expect(program(FROM_A_SET, probe.format("loss")))


def test_padding_is_no_part_of_a_value(project):
    project.expect(
        """
        import os
        import numpy as np, rngtrace

        for dtype in (np.longdouble, np.dtype("i1,f8", align=True)):
            leftovers = np.full(64, int(os.environ["RNGTRACE_ATTEMPT"]), "u1").view(dtype)
            if leftovers.dtype.names:
                leftovers["f0"] = leftovers["f1"] = 1
            else:
                leftovers.view("u1").reshape(len(leftovers), -1)[:, : 10 if np.finfo(dtype).nmant == 63 else None] = 0
            rngtrace.probe("values", leftovers)
        """
    )


def test_a_function_may_return_timings_but_not_what_follows_a_set(project):
    import time

    def train(names):
        began = time.perf_counter()
        return {"survival_time": len(next(iter(names))), "a": time.perf_counter() - began}

    assert rngtrace.check(lambda: train(["a", "bb"])).verdict == "clean"
    report = rngtrace.check(lambda: train({"a", "bb"}))
    assert [finding.source.kind for finding in report.findings] == ["set-order"]
    assert report.result.first_difference == "part `survival_time` of the returned value"


def test_a_returned_object_that_cannot_be_read_is_never_clean(project):
    assert rngtrace.check(lambda: iter([])).verdict == "inconclusive"


def test_a_library_that_was_installed_into_the_project_is_not_the_users(project):
    project.write("import random\ndef roll():\n    return random.Random().random()", "vendor/dice/__init__.py")
    project.write("dice/__init__.py,sha256=x,1\n", "vendor/dice-1.0.dist-info/RECORD")
    report = project.check("import sys\nsys.path.insert(0, 'vendor')\nimport dice\nprint(dice.roll())", *NO_SEARCH)
    assert faults(report) == [("unseeded", 4)]


def test_an_ignore_comment_in_a_script_of_any_name(project):
    project.write("import random\nrandom.Random().random()  # rngtrace: ignore[unseeded]", "train")
    report = project.report("check", "--", sys.executable, "train")
    assert (report["verdict"], len(report["ignored"])) == ("clean", 1)
