"""Causes that are no generator, found by running real programs. `# source: kind` marks the line to name."""

import json
import os
import re
import signal
import subprocess
import time
from functools import partial
from textwrap import dedent

import pytest
from helpers import PYTHON, needs, wait_until

import rngtrace

PRELUDE = """\
import glob, os, random, sys, time, uuid
from datetime import datetime
rng = random.Random(0)
rng.random()
NAMES = [f"name-{number}" for number in range(30)]
"""


def expect(project, body, *flags, **options):
    """One finding for each mark, and no other."""
    source = PRELUDE + dedent(body).lstrip("\n")
    report = project.check(source, *flags, **options)
    marked = [
        (kind, n) for n, line in enumerate(source.splitlines(), 1) for kind in re.findall(r"# source: (\S+)", line)
    ]
    loud = [finding for finding in report["findings"] if finding["severity"] != "note"]
    named = [(f["source"]["kind"], f["source"]["line"]) if f["source"] else ("", 0) for f in loud]
    assert sorted(named) == sorted(marked), json.dumps(report, indent=1)
    return report


def details(report):
    return {detail["label"]: detail["text"] for detail in report["findings"][0]["details"]}


def test_of_sets_timings_and_names_only_what_reaches_the_result_is_blamed(project):
    report = expect(
        project,
        """
        start = time.time()
        os.makedirs(f"runs/{datetime.now():%Y%m%d-%H%M%S-%f}")
        print("run", uuid.uuid4(), "in process", os.getpid(), set(NAMES[:5]))
        for name in set(NAMES[:9]):
            print("loading", name)
        features = set(NAMES[5:])
        keys = list(features)
        lengths = dict(zip(keys, [len(name) for name in features]))
        order = list(set(NAMES))  # source: set-order
        print("took", time.time() - start)
        print("loss", sum(rng.random() * int(name[5:]) for name in order), lengths["name-7"])
        """,
    )
    assert "sorted()" in report["findings"][0]["help"] and report["stderr"].count("loading") == 18


def test_two_causes_get_two_findings(project):
    expect(
        project,
        """
        os.makedirs(f"runs/{datetime.now():%Y%m%d-%H%M%S-%f}")
        offset = datetime.now().microsecond  # source: clock
        first = next(iter(frozenset(NAMES)))  # source: set-order
        print(first, offset)
        """,
    )


def test_a_loop_that_crashes_with_no_turn_is_one_cause(project):
    report = expect(
        project,
        """
        for budget in (0, 0.05):  # the first loop has no turn to lose
            deadline, scores = time.monotonic() + budget, []
            while time.monotonic() < deadline:  # source: clock
                scores.append(rng.random())
        print(sum(scores) / len(scores))
        """,
    )
    assert report["findings"][0]["code"] == "draw-count" and "not seconds" in report["findings"][0]["help"]


def test_a_periodic_check_is_blamed_and_not_the_start_of_its_period(project):
    expect(
        project,
        """
        rate, last, began = 1, time.time(), time.time()
        for step in range(20_000):
            if time.time() - last > 0.001:  # source: clock
                rate, last = rate + step, time.time()
        print(f"rate {rate} in {time.time() - began:.3f} s")
        """,
    )


def test_a_set_of_objects_is_held_by_what_they_hold(project):
    expect(
        project,
        """
        class Agent:
            def __init__(self, name):
                self.name = name
        # The low bits of addresses can be the same in two runs, unless something else is in the way.
        spare = [Agent("") for _ in range(7 * int(os.environ["RNGTRACE_ATTEMPT"]))]
        agents = {Agent(name) for name in NAMES}
        for agent in agents:  # source: set-order
            agent.wealth = rng.random()
        print(sorted((agent.name, agent.wealth) for agent in agents))
        """,
        env={"PYTHONHASHSEED": "0"},
    )


def test_a_set_that_is_never_iterated_over_is_found_by_its_value(project):
    expect(project, "left = set(NAMES)\npicks = left.pop(), left.pop(), left.pop()  # source: set-order\nprint(picks)")


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a file system that lists files by their age")
@pytest.mark.parametrize(
    "listing", ["glob.glob('*', root_dir=folder)", "[p.name for p in pathlib.Path(folder).iterdir()]"]
)
def test_a_listing_whose_order_varies(project, listing):
    report = expect(
        project,
        f"""
        import pathlib, tempfile
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            turn = int(os.environ["RNGTRACE_ATTEMPT"])
            for name in NAMES[turn:] + NAMES[:turn]:
                pathlib.Path(folder, name).touch()
            files = {listing}  # source: directory-order
        print(files[:3])
        """,
    )
    assert "sorted()" in report["findings"][0]["help"]


WORKERS = """
import concurrent.futures as futures, multiprocessing
def work(number):
    time.sleep(0.02 * ((number + int(os.environ.get("RNGTRACE_ATTEMPT", 0))) % 3))
    return number
"""
COMPLETIONS = {
    "as_completed": """
with futures.ThreadPoolExecutor(4) as pool:
    tasks = {pool.submit(work, number) for number in range(4)}
    print([task.result() for task in futures.as_completed(tasks)])  # source: completion-order
""",
    "wait": """
with futures.ThreadPoolExecutor(3) as pool:
    done, _ = futures.wait([pool.submit(work, n) for n in range(3)], None, "FIRST_COMPLETED")  # source: completion-order
    print([task.result() for task in done])
""",
    "imap_unordered": """
with multiprocessing.get_context("fork").Pool(3) as pool:
    print(list(pool.imap_unordered(work, range(3))))  # source: completion-order
""",
}


@pytest.mark.parametrize("how", COMPLETIONS)
def test_the_order_of_completion(project, how):
    expect(project, WORKERS + COMPLETIONS[how])


@pytest.mark.parametrize(
    ("kind", "value"),
    [("entropy", "uuid.uuid4().int % 10**9"), ("pid", "os.getpid() * 7"), ("hash", "hash(NAMES[0]) % 10**9")],
)
def test_values_from_the_system(project, kind, value):
    expect(
        project, f"harmless = uuid.uuid4(), os.getpid(), hash('text')\nvalue = {value}  # source: {kind}\nprint(value)"
    )


def test_a_recorded_pid_never_gets_a_signal(project):
    expect(
        project,
        """
        import psutil
        os.kill(os.getpid(), 0), psutil.Process(os.getpid()).memory_info()
        print(os.getpid() * 7)  # source: pid
        """,
    )


def test_a_source_in_a_worker(project):
    report = expect(
        project,
        """
        import multiprocessing
        def work(queue):
            queue.put(list(set(NAMES)))  # source: set-order
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            queue = context.SimpleQueue()
            context.Process(target=work, args=(queue,)).start()
            print(queue.get())
        """,
    )
    assert report["findings"][0]["process"] == "work-0"


def test_an_ignore_comment_counts_at_the_source(project):
    report = project.check(PRELUDE + "names = list(set(NAMES))  # rngtrace: ignore[draw-input]\nrng.sample(names, 9)")
    assert (report["findings"], len(report["ignored"])) == ([], 1)


def test_a_function_is_searched_in_its_own_process_which_is_left_as_it_was(project):
    def train():
        return time.time_ns()

    before = time.time, os.urandom, hash, set.__iter__
    (finding,) = rngtrace.check(train).findings
    assert (finding.source.kind, finding.source.line) == ("clock", train.__code__.co_firstlineno + 1)
    assert all(now is then for now, then in zip((time.time, os.urandom, hash, set.__iter__), before, strict=True))


def test_the_first_value_that_differs_is_shown_and_not_stored(project):
    report = expect(
        project,
        """
        import ctypes, tempfile
        libc = ctypes.CDLL(None)
        folder = tempfile.mkdtemp(dir=".")
        scratch = libc.getpid()
        scratch = 0
        class Env:
            def step(self):
                self.state = [f"private-{libc.getpid()}"]  # source: unknown
        env = Env()
        env.step()
        print(sum(map(ord, env.state[0] * 3)), env.state[0][-3:])
        """,
        "-o",
        "runs",
    )
    assert re.fullmatch(r"\['private-\d+'\]", details(report)["value 2"])
    assert not [path for path in project.folder.glob("runs/**/*.*") if b"private-" in path.read_bytes()]


def test_a_race_between_threads_that_draw_nothing(project):
    expect(
        project,
        """
        import threading
        order = []
        def work(number):
            time.sleep(0.02 * ((number + int(os.environ["RNGTRACE_ATTEMPT"])) % 5))
            order.append(number)  # source: threads
        threads = [threading.Thread(target=work, args=(number,)) for number in range(5)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(order)
        """,
    )


@needs("torch")
def test_the_first_torch_op_that_differs_may_be_a_backward_one(project):
    """A custom op that reads the pid stands in for a GPU kernel that is not deterministic."""
    report = expect(
        project,
        """
        import ctypes, torch
        torch.library.define("toy::shaky", "(Tensor x) -> Tensor")
        torch.library.impl("toy::shaky", "cpu", lambda x: x + (
            0 if torch.are_deterministic_algorithms_enabled() else ctypes.CDLL(None).getpid()))
        torch.manual_seed(0)
        weights = torch.randn(3, requires_grad=True)
        hidden = weights * 2
        hidden.register_hook(torch.ops.toy.shaky)
        hidden.sum().backward()  # source: kernels
        print(weights.grad)
        """,
    )
    assert "use_deterministic_algorithms" in report["findings"][0]["help"]
    assert "toy.shaky, in MulBackward0 gave other outputs" in report["findings"][0]["message"]


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")
def test_what_repeats_on_one_thread_is_put_down_to_threads(project):
    """A value that follows the variable stands in for a native pool's race."""
    report = expect(
        project,
        """
        import ctypes
        total = (os.environ["OMP_NUM_THREADS"] != "1") * ctypes.CDLL(None).getpid() * 7  # source: threads
        print(total)
        """,
        env={"OMP_NUM_THREADS": "2"},
    )
    assert "OMP_NUM_THREADS=1" in report["findings"][0]["help"]


LONG = """
order = list(set(NAMES))  # source: set-order
for step in range(140):
    print(step, sum(rng.random() * int(name[5:]) for name in order), flush=True)
    time.sleep(0.03)
print("end", file=open("ends", "a"))
"""


def test_an_experiment_stops_once_its_answer_is_known(project):
    project.write("", "ends")  # a check starts again if only its first run makes a file at a kept path
    report = expect(project, LONG, "--keep", "ends")
    assert len(report["runs"]) > (project.folder / "ends").read_text().count("end") == 4


def test_ctrl_c_gives_what_is_known(project):
    project.write(
        PRELUDE
        + "print(list(set(NAMES)))\nif os.environ['RNGTRACE_ATTEMPT'] == '5':\n    open('5', 'w'), time.sleep(60)"
    )
    command = [PYTHON, "-m", "rngtrace", "check", "--json", "--", PYTHON, "program.py"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=heed) as check:
        wait_until((project.folder / "5").exists)
        check.send_signal(signal.SIGINT)
        report = json.loads(check.communicate(timeout=60)[0])
    assert (check.returncode, report["verdict"], report["result"]["differs"]) == (130, "inconclusive", True)


EVERYTHING = (
    PRELUDE
    + WORKERS
    + "".join(COMPLETIONS.values())
    + """
steps, end = 0, time.perf_counter() + 0.05
while time.perf_counter() < end:
    steps += rng.random()
print(steps, list(set(NAMES)), hash("text"), os.getpid(), datetime.now(), time.strftime("%S"), len(os.listdir(".")) > 0)
"""
)


def test_a_run_at_level_sources_replays_to_the_same_result(project):
    project.write(EVERYTHING)
    recorded = project.python("program.py", env={"RNGTRACE_RUN": "run", "RNGTRACE": "1", "RNGTRACE_LEVEL": "sources"})
    project.write("print(end='')\n" + EVERYTHING)
    replayed = project.rngtrace("replay", "run", "--", PYTHON, "program.py", env={"RNGTRACE_ATTEMPT": "1"})
    assert replayed.stdout == recorded.stdout != "" and "replayed: all" in replayed.stderr


def test_a_crash_that_depends_on_timing_comes_back_under_the_debugger(project):
    source = "end, steps = time.time() + 0.05, 0\nwhile time.time() < end:\n    steps += 1\nraise ValueError(steps)"
    crash = project.record(PRELUDE + source, "run", "--level", "sources").stderr.splitlines()[-2]
    replayed = project.rngtrace("replay", "run", "--", PYTHON, "-m", "pdb", "program.py", input="c\nq\nq\n")
    assert crash.startswith("ValueError") and crash in replayed.stdout + replayed.stderr


def test_a_wait_that_polls_more_often_shifts_no_later_reading(project):
    source = """
        import os, time
        def wait(polls):
            start = time.time()
            for _ in range(polls):
                last = time.time()
            return last
        wait(int(os.environ["POLLS"]))
        print(wait(2))
        """
    recorded = project.record(source, "run", "--level", "sources", env={"POLLS": "3"})
    for polls in ("1", "9"):
        assert (
            project.rngtrace("replay", "run", "--", PYTHON, "program.py", env={"POLLS": polls}).stdout
            == recorded.stdout
        )


def test_entropy_is_neither_stored_nor_made_up_outside_an_experiment(project):
    recorded = project.record(PRELUDE + "print(os.urandom(16).hex())", "run", "--level", "sources")
    replayed = project.rngtrace("replay", "run", "--", PYTHON, "program.py")
    assert replayed.stdout != recorded.stdout and "not replayed at program.py:6" in replayed.stderr
    assert recorded.stdout.strip() not in (project.folder / "run" / "main.jsonl").read_text()


def test_level_sources_does_not_change_the_program(project, monkeypatch):
    monkeypatch.setenv("RNGTRACE_LEVEL", "sources")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    project.assert_unchanged(
        PRELUDE
        + dedent("""
        import pickle
        class Timer:
            clock = time.time
        class Later(datetime):
            pass
        print(Timer().clock() > 0, pickle.dumps([time.time, os.listdir, hash]), time.time, os.listdir in os.supports_fd)
        print(type(Later.now()), type(iter(set(NAMES))), list(set(NAMES)), hash("text"), list(range(3)))
        for wrong in (lambda: os.listdir("missing"), lambda: hash([]), lambda: list(1), lambda: datetime.now(1)):
            try:
                wrong()
            except Exception as error:
                print(repr(error))
        names = set(NAMES)
        try:
            for name in names:
                names.add(name * 2)
        except RuntimeError as error:
            print(error)
        """)
    )


def test_ordinary_tracing_hooks_no_source(project):
    result = project.record("import os, time\nprint(type(time.time), type(hash), type(set.__iter__), type(os.urandom))")
    assert "rngtrace" not in result.stdout and result.stdout.count("builtin_function") == 3
