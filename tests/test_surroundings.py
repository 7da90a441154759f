"""Programs that change what the tracer stands on, and the machines that they run on."""

import os
import shlex
import sys

import pytest
from helpers import PYTHON, needs

from rngtrace.inside.record.context import is_rngtrace

DRAWS = "import random\nrandom.seed(0)\nprint(random.random())"


def test_the_tracer_calls_none_of_the_programs_mocks(project):
    plain = project.assert_unchanged("""
        import ast, ctypes, dis, functools, inspect, json, linecache, os, random, re, shutil, signal, subprocess, sys
        import threading, time, tokenize, weakref, zlib, builtins
        from types import BuiltinFunctionType, FunctionType
        import numpy as np
        np.random.seed(0)

        called, saved = [], []

        def spy(owner, name, original):
            def mock(*args, **kwargs):
                called.append(name)
                return original(*args, **kwargs)
            saved.append((owner, name, original))
            setattr(owner, name, mock)

        def work(seed=None):
            queue = []
            for _ in range(2):
                queue.append(random.Random(seed).choice(["a/b", "c"]) if time else queue.put(time.time()))
            random.seed(3), np.random.default_rng(0).random()
            [random.random() for _ in range(20000)]
            thread = threading.Thread(target=random.random)
            thread.start(), thread.join()
            subprocess.run([sys.executable, "-c", ""])
            subprocess.run(["true"], env={})

        modules = ast, ctypes, dis, functools, inspect, json, linecache, os, os.path, re, shutil, signal, time, tokenize
        for module in (*modules, weakref, zlib):
            for name, value in list(vars(module).items()):
                if type(value) in (BuiltinFunctionType, FunctionType) and not name.startswith("_"):
                    spy(module, name, value)
        for owner, name in [(builtins, "open"), (builtins, "print"), (os.environ, "get"), (sys, "gettrace")]:
            spy(owner, name, getattr(owner, name))
        work()
        for owner, name, original in saved:
            setattr(owner, name, original)
        print(sorted(set(called)), random.random())
    """)
    assert plain.returncode == 0, plain.stderr
    assert project.report("audit", "runs")["reasons"] == []


@needs("rich")
def test_a_failure_of_the_tracer_imports_nothing(project):
    project.write("""
        import random, sys
        from rngtrace.inside.record.recorder import recorder
        before = set(sys.modules)
        recorder.pins = None
        random.seed(0)
        print(random.random(), set(sys.modules) - before)
    """)
    result = project.python("program.py", env={"RNGTRACE": "runs"})
    assert (result.stdout, result.stderr.count("tracing has stopped")) == ("0.8444218515250481 set()\n", 1)


@pytest.mark.parametrize("folder", ["", "library"])
def test_the_programs_own_modules_are_neither_run_nor_hidden(project, monkeypatch, folder):
    for name in ("uuid", "datetime", "logging", "json", "shutil", "orjson"):
        project.write(f"print('my {name} runs')\nMINE = True", os.path.join(folder, f"{name}.py"))
    monkeypatch.setenv("PYTHONPATH", folder or ".", prepend=os.pathsep)
    plain = project.assert_unchanged(f"{DRAWS}\nimport subprocess, uuid\nprint(uuid.MINE)")
    assert plain.stdout.count("runs") == 1
    assert project.report("check", "--", PYTHON, "program.py")["verdict"] == "clean"
    project.write("""
        import random, uuid, rngtrace
        with rngtrace.trace() as run:
            random.seed(0), random.random()
        import logging
        print(rngtrace.audit(run).verdict, uuid.MINE)
    """)
    assert project.python("program.py").stdout == "my uuid runs\nmy logging runs\nclean True\n"


def test_children_get_the_variables_and_descriptors_that_they_would(project):
    plain = project.assert_unchanged("""
        import ctypes, os, random, subprocess, sys
        show = "import os, random; random.random(); print(os.environ.get('A'), sorted(os.listdir('/dev/fd')))"
        child = [sys.executable, "-c", show]
        os.putenv("A", "1")
        subprocess.run(child)
        ctypes.CDLL(None).setenv(b"A", b"2", 1)
        subprocess.run(child)
        subprocess.run(child, preexec_fn=lambda: os.environ.update(A="3"))
        subprocess.run([sys.executable, "-c", "import os; print([name for name in os.environ if 'RNG' in name])"], env={})
        [random.seed(seed) for seed in range(100)]
        print(os.open(__file__, os.O_RDONLY))
    """)
    assert [line[0] for line in plain.stdout.splitlines()[:3]] == ["1", "2", "3"]
    assert len(list(project.folder.glob("runs/*/python-*.jsonl"))) == 4


def test_a_block_of_draws_that_a_handler_cut_into_is_not_damage(project):
    project.record("import random\nrandom.seed(0)\n[random.random() for _ in range(20000)]")
    path = project.folder / "run" / "main.jsonl"
    lines = path.read_bytes().splitlines(True)
    block = next(index for index, line in enumerate(lines) if line.startswith(b'{"event":"draws"'))
    path.write_bytes(b"".join([*lines[: block + 1], *lines[block:]]))
    report = project.report("audit", "run")
    assert (report["verdict"], report["draws"]) == ("clean", 20000)


def test_tracing_goes_on_after_the_working_folder_is_deleted(project):
    project.assert_unchanged("""
        import os, random
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        exec(compile("random.seed(0); print(random.random())", "settings.py", "exec"))
        if not os.fork():
            random.seed(1), random.random()
            os._exit(0)
        os.wait()
    """)
    report = project.report("audit", "runs")
    assert (report["verdict"], report["processes"]) == ("clean", 2)


def test_a_draw_needs_two_more_frames_at_most(project):
    project.write("""
        import random, sys

        def descend(depth):
            return descend(depth - 1) if depth else random.random()

        def fits(depth):
            try:
                return descend(depth)
            except RecursionError:
                return False

        random.seed(0)
        print(next(filter(fits, range(sys.getrecursionlimit(), 0, -1))))
    """)
    plain, traced = project.python("program.py"), project.record()
    assert int(plain.stdout) - int(traced.stdout) <= 2
    assert "recursion limit" in project.report("audit", "run")["reasons"][0]


@pytest.mark.parametrize(("flags", "status"), [([], 2), (["-o", "../kept"], 0)])
def test_a_check_of_a_program_that_deletes_the_working_folder(project, flags, status):
    program = project.write(f"{DRAWS}\nimport shutil\nshutil.rmtree({str(project.folder / 'work')!r}, True)")
    check = shlex.join([PYTHON, "-m", "rngtrace", "check", *flags, "--", PYTHON, str(program)])
    result = project.execute("sh", "-c", f"mkdir work && cd work && {check}")
    assert result.returncode == status and "Traceback" not in result.stderr, result.stdout + result.stderr


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_check_with_a_closed_stream(project, closing):
    project.write(DRAWS)
    result = project.execute("sh", "-c", f'"$0" -m rngtrace check -- "$0" program.py {closing}', PYTHON)
    assert result.returncode == 0 and "Traceback" not in result.stderr


def test_a_command_to_paste_is_quoted(project):
    (project.folder / "my $runs").mkdir()
    assert "-o 'my $runs' --" in project.rngtrace("audit", "my $runs").stderr


def names(project, run="run"):
    return sorted(path.stem for path in (project.folder / run).glob("[!_]*.jsonl"))


def test_a_batch_jobs_only_process_is_main_and_an_older_trace_of_one_still_replays(project):
    recorded = project.record("import random\nprint(random.random())", env={"SLURM_PROCID": "0", "SLURM_JOB_ID": "7"})
    assert names(project) == ["main"]
    as_a_rank = project.record(None, "old", env={"RANK": "0"})
    for run, result in (("run", recorded), ("old", as_a_rank)):
        assert project.rngtrace("replay", run, "--", PYTHON, "program.py").stdout == result.stdout


def test_a_launcher_under_srun_leaves_the_name_to_its_rank(project):
    project.write(DRAWS)
    launcher = (
        "import os, subprocess, sys\nsubprocess.run([sys.executable, 'program.py'], env={**os.environ, 'RANK': '0'})"
    )
    step = {"SLURM_PROCID": "0", "SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "RNGTRACE_RUN": "run"}
    project.python(project.write(launcher, "torchrun"), env=step)
    assert names(project) == ["launcher-0", "rank-0"]


def test_the_console_script_on_windows_is_recognised():
    assert is_rngtrace([sys.executable, os.path.join("Scripts", "rngtrace.EXE"), "audit"])


def test_a_free_threaded_build_is_refused(project):
    project.write("import sys, rngtrace\nsys.abiflags = 't'  # a stand-in\nrngtrace.trace()")
    assert "free-threaded Python is not supported" in project.python("program.py").stderr
