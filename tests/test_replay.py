import os

import numpy as np
import pytest
from helpers import EXAMPLES, PYTHON, ROOT, faults, needs

import rngtrace

EVERY_KIND = """
    import multiprocessing, os, random, time
    import gymnasium, numpy as np
    def work(queue):
        queue.put((random.random(), np.random.default_rng([1, os.getpid()]).random(), np.random.rand()))
    if __name__ == "__main__":
        print(random.random(), np.random.rand(), random.Random().random(), random.Random(str(time.time())).random())
        print(np.random.SeedSequence(time.time_ns()).spawn(1)[0].generate_state(1), gymnasium.spaces.Box(0, 1).sample())
        np.random.seed(None)
        print(np.random.rand(), np.random.RandomState(os.getpid()).rand())
        for method in multiprocessing.get_all_start_methods():
            context = multiprocessing.get_context(method)
            queue = context.SimpleQueue()
            worker = context.Process(target=work, args=(queue,))
            worker.start(), print(queue.get()), worker.join()
"""


def test_each_process_reads_only_its_own_pins(project):
    source = """
        import os, random
        def bytes_read():
            return int(open("/proc/self/io").readline().split()[1])
        for worker in range(2):
            if not os.fork():
                read = bytes_read()
                print(sum(random.Random().random() for _ in range(1 + 3000 * worker)), read > 50_000, flush=True)
                os._exit(0)
            os.wait()
    """
    if not os.path.exists("/proc/self/io"):
        pytest.skip("needs Linux's count of the bytes that a process has read")
    sums = project.record(source).stdout.split()[::2]
    assert replay(project).stdout.split() == [sums[0], "False", sums[1], "True"]


def replay(project, *flags, **options):
    return project.rngtrace("replay", "run", *flags, "--", PYTHON, "program.py", **options)


def test_every_kind_of_entropy_in_every_process_even_after_an_edit(project):
    recorded = project.record(EVERY_KIND).stdout
    project.write(EVERY_KIND.replace("    def work", "    print(end='')\n\n    def work"))
    result = replay(project)
    assert (result.stdout, result.returncode) == (recorded, 0)
    assert "matched the recording" in result.stderr


@needs("torch")
def test_torch(project):
    recorded = project.record("""
        import time, torch
        print(torch.initial_seed(), torch.rand(2), torch.seed(), torch.rand(2))
        print(torch.rand(2, generator=torch.Generator().manual_seed(time.time_ns())))
    """)
    assert replay(project).stdout == recorded.stdout != ""


def test_a_changed_seed_is_not_overridden_silently(project):
    source = "import random, sys\nprint(random.Random({}).random())\nsys.exit(9)"
    recorded = project.record(source.format(1))
    project.write(source.format(2))
    result = replay(project)
    assert (result.stdout, result.returncode) == (recorded.stdout, 9)
    assert "seed at program.py:2 to the recorded 1; the program gave 2" in result.stderr


def test_a_pools_task_seeds_are_left_alone(project):
    recorded = project.record("""
        import multiprocessing, random, time
        def task(seed):
            time.sleep(random.SystemRandom().random() / 100)
            return random.Random(seed).random()
        if __name__ == "__main__":
            with multiprocessing.Pool(3) as pool:
                print(pool.map(task, range(30), 1))
    """)
    assert replay(project).stdout == recorded.stdout


def test_leaving_the_recording_is_said_once(project):
    project.record("import random, time\nend = time.time() + 0.2\nwhile time.time() < end:\n    random.random()")
    stderr = replay(project).stderr
    assert stderr.count("left the recording at program.py:4") == 1 and "replayed" not in stderr


def test_another_program_or_version_is_named(project):
    project.record("import numpy as np\nnp.random.rand()")
    trace = project.folder / "run" / "main.jsonl"
    trace.write_text(trace.read_text().replace(np.__version__, "0.9"))
    project.write("import numpy as np\nnp.random.default_rng().random()", "other.py")
    stderr = project.rngtrace("replay", "run", "--", PYTHON, "other.py").stderr
    assert "is of program.py, but this ran other.py" in stderr and "had numpy 0.9" in stderr and "left the" in stderr


def test_the_hash_seed_on_request(project):
    source = "import random\nprint(random.sample(list({str(n) for n in range(99)}), 9))"
    recorded = project.record(source, "run", "--pin-hash-seed")
    assert replay(project).stdout == recorded.stdout


def test_the_debugger_opens_at_the_first_draw_that_differs(project):
    source = "import random\nfor step in range(100):\n    random.randrange({})\nprint('end')"
    project.record(source.format("10"))
    assert "(Pdb)" not in replay(project, "--break").stdout
    project.write(source.format("10 + (step >= 70)"))
    result = replay(project, "--break", input="p step + 1000\nc\n")
    assert "program.py(3)" in result.stdout and "1070" in result.stdout and result.stdout.endswith("end\n")


def test_under_a_debugger(project):
    recorded = project.record("import random\nprint(random.Random().random(), random.random())")
    result = project.rngtrace("replay", "run", "--", PYTHON, "-m", "pdb", "program.py", input="c\nq\n")
    assert recorded.stdout in result.stdout


def test_a_block(project, capsys):
    earlier = np.random.default_rng()

    def work():
        return earlier.random(), np.random.default_rng().random(), np.random.rand()

    with rngtrace.trace() as run:
        recorded = work()
    with rngtrace.replay(run):
        assert work() == recorded
    assert "all 3 draws matched" in capsys.readouterr().err
    assert work() != recorded


def test_the_flaky_example_crashes_the_same_way_every_time(project):
    script = EXAMPLES / "flaky.py"
    runs = (project.python(script, env={"RNGTRACE": "runs"}) for _ in range(300))
    crash = next(run for run in runs if run.returncode)
    for _ in range(10):
        result = project.rngtrace("replay", "runs", "--", PYTHON, script)
        assert (result.stdout, result.returncode) == (crash.stdout, 1) and result.stderr.startswith(crash.stderr)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_sample_of_format_1_replays(project):
    traces = ROOT / "tests" / "traces"
    result = project.rngtrace("replay", traces / "format-1", "--", PYTHON, traces / "sample.py")
    assert "replayed: all 20,106 draws matched the recording" in result.stderr


def changes(report):
    return {f["site"]["line"]: f["changes_result"] for f in report["findings"] if f["severity"] != "note"}


def test_prove_tells_causes_that_matter_from_one_that_did_not(project):
    source = """
        import random, time
        import numpy as np
        needed = np.random.default_rng().random()
        unused = random.Random().random()
        timed = random.Random(time.time()).random()
        print("RESULT", needed + timed)
        print(time.time())
    """
    report = project.check(source, "--prove", "--result", "^RESULT")
    assert changes(report) == {3: True, 4: False, 5: True}
    assert report["proof"]["complete"] and report["proof"]["runs"] == len(
        list(project.folder.glob(".rngtrace/*/run-*"))
    )


def test_prove_halves_many_causes(project):
    lines = [f"values.append(random.Random().random() * {int(index == 11)})" for index in range(16)]
    report = project.check("\n".join(["import random", "values = []", *lines, "print(values)"]), "--prove")
    assert [line for line, changed in changes(report).items() if changed] == [14]
    assert report["proof"]["runs"] < 16 and None not in changes(report).values()


def test_prove_tries_the_hash_seed(project):
    source = (
        "import random\nprint(random.Random(0).sample(list({str(n) for n in range(99)}), 9))\nprint(random.random())"
    )
    report = project.check(source, "--prove")
    assert faults(report) == [("draw-input", 2), ("unseeded", 3)]
    assert changes(report) == {2: True, 3: True} and report["proof"]["complete"]


def test_a_timer_is_proved(project):
    source = """
        import random, time
        total, end = 0, time.time() + 0.2
        rng = random.Random()
        while time.time() < end:
            total += rng.random()
        print(total)
    """
    report = project.check(source, "--prove")
    assert report["proof"]["complete"] and changes(report) == {3: True, 5: True}


def test_a_result_that_differs_is_never_proved_clean(project):
    report = project.check(
        "import random\nprint({name: random.Random(name).random() for name in set('abcdefghij')})", "--prove"
    )
    assert faults(report) == [("result-differs", 2)] and report["proof"]["complete"]
    report = project.check(
        "import os, random\nprint(random.Random(0).random(), os.environ['RNGTRACE_ATTEMPT'])", "--prove"
    )
    assert (report["verdict"], report["proof"]["complete"]) == ("faulty", False)
