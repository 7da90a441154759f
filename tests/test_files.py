"""Every run starts from the same files, and a check leaves them as they were."""

import ctypes
import errno
import json
import os
import random
import resource
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import trees
from helpers import NO_SEARCH, PYTHON, Project, faults, needs, wait_until

from rngtrace.keeper import syscalls

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, signals and a shell")
watched = pytest.mark.skipif(not syscalls.may_be_watched(), reason="needs ptrace")
both_ways = pytest.mark.parametrize(
    "way", [pytest.param({}, marks=watched), {"RNGTRACE_NO_PTRACE": "1"}], ids=["ptrace", "announced"]
)
SEEDED = "import os, random, sys, time\nprint(random.Random(0).random())\n"
# It lets the test act, in the middle of run 1. Later runs get the same input at once.
PAUSE = "print('ready', flush=True)\nsys.stdin.readline()\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """With room beside it, for files outside the working folder."""
    for name in ("work", "outside"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Project(tmp_path / "work")


def start(*command, env=None, **options):
    """A check that has got as far as its program's `ready`."""
    words = [
        PYTHON,
        "-m",
        "rngtrace",
        "check",
        "--json",
        *NO_SEARCH,
        "--",
        PYTHON,
        *map(str, command or ["program.py"]),
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    check = subprocess.Popen(
        words, env={**os.environ, **(env or {})}, text=True, start_new_session=True, **pipes, **options
    )
    assert "ready\n" in iter(check.stderr.readline, "")
    return check


def finish(check):
    return json.loads(check.communicate("\n", timeout=120)[0])


def kill_all(check):
    """As a power cut would: the keeper gets no chance either."""
    family = [psutil.Process(check.pid), *psutil.Process(check.pid).children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(number)
    check.communicate()


def denying(*names):
    """For `preexec_fn`: make these system calls fail, as a container does."""
    numbers = {"mount": (165, 40), "unshare": (272, 97), "ptrace": (101, 117)}
    steps = [(0x20, 0, 0, 0)]
    for name in names:
        steps += [(0x15, 0, 1, numbers[name][syscalls.IS_ARM]), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *step) for step in (*steps, (0x06, 0, 0, 0x7FFF0000)))
    )
    libc, zero = ctypes.CDLL(None), ctypes.c_ulong(0)

    def deny():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits that it is ignored
        if not syscalls.may_be_watched():
            return
        libc.prctl(38, ctypes.c_ulong(1), zero, zero, zero)
        assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps) + 1, ctypes.addressof(code))) == 0

    return deny


@pytest.mark.parametrize(
    "denied", [("mount", "unshare"), ("mount", "unshare", "ptrace")], ids=["no mounts", "no ptrace"]
)
@pytest.mark.parametrize("ending", ["exit", "crash", "Ctrl-C", "kill rngtrace", "kill everything"])
def test_random_changes_that_end_at_a_random_moment(project, tmp_path, ending, denied):
    roots, deny = [project.folder, project.folder.parent / "outside"], denying(*denied)
    for number in range(int(os.environ.get("TEST_ROUNDS", "1"))):
        seed = f"{ending} {denied} {number}"
        rng = random.Random(seed)
        for root in roots:
            for path in root.iterdir():
                path.rename(tmp_path / f"{number} {root.name} {path.name}")
        trees.plant(rng, *roots)
        before, command = trees.snapshot(*roots), [trees.__file__, seed, ending, *roots]
        if ending in ("exit", "crash"):
            words = [PYTHON, "-m", "rngtrace", "check", "--json", *NO_SEARCH, "--", PYTHON, *command]
            report = json.loads(subprocess.run(words, capture_output=True, preexec_fn=deny).stdout)
            assert report["verdict"] == ("clean" if ending == "exit" else "inconclusive"), seed
            assert [kept["run"] for kept in report["written"]] == ["run-1"], seed
        else:
            check = start(*command, preexec_fn=deny)
            family = psutil.Process(check.pid).children(recursive=True)
            time.sleep(rng.random() / 5)
            if ending == "kill everything":
                kill_all(check)
                assert trees.snapshot(*roots) != before
                assert "its changes were undone" in project.rngtrace("check", *NO_SEARCH, "--", PYTHON, "-c", "").stderr
            else:
                os.killpg(check.pid, signal.SIGINT) if ending == "Ctrl-C" else check.kill()
                check.communicate(timeout=50)
            assert not [each for each in psutil.wait_procs(family, 1)[1] if each.status() != psutil.STATUS_ZOMBIE]
        assert trees.snapshot(*roots) == before, seed


@both_ways
def test_each_run_starts_from_the_same_files(project, way):
    (project.folder / "data").symlink_to("../outside")
    project.write("3", "data/epoch")
    report = project.check(
        SEEDED
        + """
os.makedirs("out")
os.makedirs("logs", exist_ok=True)
os.mkdir(f"logs/version_{len(os.listdir('logs'))}")
first = int(open("data/epoch").read())
print(os.listdir("logs"), first, sorted(name for _, _, names in os.walk(".") for name in names if name.endswith(".pt")))
open("data/epoch", "w").write(str(first + 1))
open("out/same.pt", "w").write("weights")
open("out/other.pt", "w").write(os.environ["RNGTRACE_ATTEMPT"])
""",
        "--result",
        "version",
        env=way,
    )
    assert (report["verdict"], report["caveats"]) == ("clean", [])
    assert sorted(os.listdir()) == [".rngtrace", "data", "program.py"] and Path("data/epoch").read_text() == "3"
    first, second = (Path(kept["folder"]) for kept in report["written"])
    assert (first / "out/same.pt").read_text() == "weights"
    assert next(first.glob("outside/**/epoch")).read_text() == "4"
    assert [(path.name, path.read_text()) for path in second.rglob("*.pt")] == [("other.pt", "2")]


def test_a_faulty_split_that_is_cached_is_found_and_experiments_leave_nothing(project):
    project.write("the user's own", "checkpoints/1.pt")
    source = (
        SEEDED
        + """
import secrets
if not os.path.exists("split"):
    open("split", "w").write(" ".join(set("abcdefghijkl")))  # <- result-differs
print(open("split").read())
open(f"checkpoints/{time.time_ns()}.pt", "w").write(secrets.token_hex())
os.remove("checkpoints/" + min(os.listdir("checkpoints")))
"""
    )
    project.write(source)
    before = trees.snapshot(project.folder)
    report = project.report("check", "--result", ".", "--", PYTHON, "program.py")
    assert faults(report) == [("result-differs", 6)] and len(report["runs"]) > 3
    assert trees.snapshot(project.folder) == before
    assert sorted(path.parts[2] for path in Path().glob(".rngtrace/**/*.pt")) == ["run-1", "run-2"]


WRITERS = """
import os, random, sqlite3, subprocess
import h5py, numpy, pyarrow, pyarrow.parquet, safetensors.numpy, torch

def train():
    for folder in (".", "../outside"):
        for name in ("old", "new"):
            torch.save(torch.ones(2), f"{folder}/{name}.pt")
            safetensors.numpy.save_file({"w": numpy.ones(2)}, f"{folder}/{name}.safetensors")
            pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), f"{folder}/{name}.parquet")
            with h5py.File(f"{folder}/{name}.h5", "a" if name == "new" else "w") as file:
                file["w"] = [1]
            database = sqlite3.connect(f"{folder}/{name}.db")
            database.execute("pragma journal_mode = wal")
            database.execute("create table runs (loss)")
            database.close()
    assert not os.system("echo more >> old.txt && mkdir made && mv old.log made && tar xf packed.tar")
    subprocess.run(["rm", "-r", "old"], check=True)
    open("made/mine", "w").close()
    return random.Random(0).random()
"""


@needs("torch")
@needs("h5py")
@needs("pyarrow")
@needs("safetensors")
@both_ways
@pytest.mark.parametrize("how", ["command", "function"])
def test_native_writers_and_shell_commands(project, way, how):
    roots = [project.folder, project.folder.parent / "outside"]
    for root in roots:
        for suffix in ("pt", "safetensors", "parquet", "h5", "txt", "log"):
            (root / f"old.{suffix}").write_text("the user's own")
        with closing(sqlite3.connect(root / "old.db")) as database:
            database.execute("create table mine (loss)")
    project.write("packed", "unpacked/file")
    subprocess.run("tar cf packed.tar unpacked && mv unpacked old", shell=True, check=True)
    ending = (
        "train()" if how == "command" else "import json, rngtrace\nprint(json.dumps(rngtrace.check(train).to_dict()))"
    )
    project.write(WRITERS + ending)
    before = trees.snapshot(*roots)
    if how == "command":
        report = project.report("check", "--", PYTHON, "program.py", env=way)
    else:
        report = json.loads(project.python("program.py", env=way).stdout)
    assert (report["verdict"], report["reasons"], report["caveats"]) == ("clean", [], [])
    assert trees.snapshot(*roots) == before
    assert Path(report["written"][0]["folder"], "old.txt").read_text() == "the user's ownmore\n"


UNKNOWN_WRITER = (
    SEEDED + "import ctypes\nlibc = ctypes.CDLL(None)\nos.write(libc.open(b'model.bin', os.O_WRONLY), b'new')\n"
)


@watched
def test_a_writer_that_no_profile_knows(project):
    project.write("old", "model.bin")
    assert project.check(UNKNOWN_WRITER)["verdict"] == "clean" and Path("model.bin").read_text() == "old"


def test_without_ptrace_such_a_writer_is_named_and_gets_no_experiment(project):
    project.write("old", "model.bin")
    report = project.check(UNKNOWN_WRITER + "print(random.random())", env={"RNGTRACE_NO_PTRACE": "1"})
    assert len(report["runs"]) == 2 and report["reasons"][0].startswith("model.bin could not be put back")


@both_ways
def test_what_another_program_writes_is_left_alone_and_is_no_result(project, way):
    project.write(SEEDED + "os.mkdir('out')\nopen('out/ours.csv', 'w').write('1')\n" + PAUSE)
    project.write("old", "notes.txt")
    check = start(env=way)
    for name in ("notes.txt", "theirs.csv", "../outside/theirs"):
        project.write("theirs", name)
    assert finish(check)["verdict"] == "clean"
    assert {Path(name).read_text() for name in ("notes.txt", "theirs.csv", "../outside/theirs")} == {"theirs"}
    assert not Path("out").exists()


@watched
def test_another_programs_file_is_not_a_result_file(project):
    project.write(SEEDED + "open('ours.csv', 'w').write('1')\n" + PAUSE)
    words = [PYTHON, "-m", "rngtrace", "check", "--json", "--result-file", "*.csv", "--", PYTHON, "program.py"]
    check = subprocess.Popen(words, text=True, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
    assert "ready\n" in iter(check.stderr.readline, "")
    project.write("theirs", "theirs.csv")
    assert finish(check)["verdict"] == "clean"


def journal_lines():
    return [
        json.loads(line)
        for path in Path().glob(".rngtrace/*/saved-*/journal")
        for line in path.read_text().splitlines()
    ]


@both_ways
@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_file_that_another_program_changes_too_is_not_restored_and_ends_the_check(project, way, how):
    project.write(SEEDED + "with open('results.csv', 'a') as file:\n    file.write(' run')\n" + PAUSE)
    project.write("old", "results.csv")
    check = start(env=way)
    if way:  # without ptrace, it takes a moment to see that the run has closed it
        wait_until(lambda: any(line[0] == "stamps" for line in journal_lines()))
    project.write("theirs", "results.csv" if how == "in place" else "new.csv").replace("results.csv")
    report = finish(check)
    assert Path("results.csv").read_text() == "theirs"
    assert (report["verdict"], len(report["runs"])) == ("inconclusive", 1)
    assert report["reasons"][0].startswith("results.csv could not be put back")
    assert next(Path().glob(".rngtrace/*/originals/results.csv")).read_text() == "old"


@watched
def test_a_run_is_stopped_before_it_overwrites_another_programs_change(project):
    save = "with open('best.pt', 'w') as file:\n    file.write('run')\n"
    project.write(SEEDED + save + PAUSE + save)
    check = start()
    project.write("theirs", "best.pt")
    report = finish(check)
    assert Path("best.pt").read_text() == "theirs"
    assert report["verdict"] == "inconclusive" and "stopped before it could overwrite" in report["reasons"][0]


def test_an_edit_made_after_a_power_cut_is_not_undone(project):
    project.write(SEEDED + "for name in 'ab':\n    with open(name, 'w') as file:\n        file.write('run')\n" + PAUSE)
    for name in "ab":
        project.write("old", name)
    check = start()
    wait_until(lambda: sum(line[0] == "stamps" for line in journal_lines()) == 2)
    kill_all(check)
    project.write("edited since", "a")
    told = project.rngtrace("check", *NO_SEARCH, "--", PYTHON, "-c", "").stderr
    assert [Path(name).read_text() for name in "ab"] == ["edited since", "old"]
    assert "a was not put back" in told and next(Path().glob(".rngtrace/*/originals/a")).read_text() == "old"


def test_two_checks_in_one_folder_take_turns(project):
    project.write(SEEDED + "os.mkdir('out')\n" + PAUSE)
    first = start()
    words = [PYTHON, "-m", "rngtrace", "check", "--json", "-o", "../outside/runs", "--", PYTHON, "program.py"]
    second = subprocess.Popen(words, text=True, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
    assert "waiting for another check" in second.stderr.readline()
    assert [finish(check)["verdict"] for check in (first, second)] == ["clean", "clean"]
    assert not Path("out").exists()


@both_ways
def test_without_room_to_save_a_file_the_run_is_stopped_before_it_writes(project, way):
    Path("best.pt").write_bytes(b"mine" * 2**19)
    project.write(SEEDED + "try:\n    open('best.pt', 'w')\nfinally:\n    print('went on')")
    done = subprocess.run(
        [PYTHON, "-m", "rngtrace", "check", "--", PYTHON, "program.py"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        env={**os.environ, **way},
        capture_output=True,
        text=True,
    )
    if Path("best.pt").stat().st_size == 2**21 and done.returncode == 0:
        pytest.skip("this file system copies without room")
    assert done.returncode == 2 and "best.pt, which could not be saved first" in done.stderr, done.stderr
    assert Path("best.pt").read_bytes() == b"mine" * 2**19 and "went on" not in done.stdout


def test_the_program_cannot_delete_what_was_saved(project):
    project.write("old", "best.pt")
    project.write(SEEDED + "import shutil\nopen('best.pt', 'w')\nshutil.rmtree('out')")
    done = project.rngtrace("check", "-o", "out/check", "--", PYTHON, "program.py")
    assert done.returncode == 2 and "keep the runs outside its reach" in done.stderr
    assert Path("best.pt").read_text() == "old"


def test_caches_and_kept_paths_are_written_for_real(project):
    project.write('[tool.rngtrace]\nkeep = ["by_setting"]', "pyproject.toml")
    paths = ["data/mnist/train", "by_setting", "../outside/cache/model"]
    source = (
        SEEDED + f"for path in {[*paths, 'other']}:\n    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)\n"
    )
    source += "    open(path, 'a').write('x')"
    cache = {"XDG_CACHE_HOME": str(project.folder.parent / "outside" / "cache")}
    assert project.check(source, "--keep", "data/mnist", "-o", "../outside/runs", env=cache)["verdict"] == "clean"
    assert [Path(path).read_text() for path in paths] == ["xx"] * 3
    assert sorted(os.listdir()) == ["by_setting", "data", "program.py", "pyproject.toml"]


def test_only_the_legs_of_a_resume_share_their_files(project):
    project.write(
        """
        import os, pickle, random, sys
        first, rng = pickle.load(open("last", "rb")) if os.path.exists("last") else (0, random.Random(0))
        for step in range(first, int(sys.argv[1])):
            print("step", step, rng.random())
        pickle.dump((step + 1, rng), open("last", "wb"))
        """
    )
    report = project.report("check-resume", *(f"{PYTHON} program.py {steps}" for steps in (6, 3, 6)))
    assert report["verdict"] == "clean" and not Path("last").exists()


@watched
def test_signals_do_not_make_a_watched_call_fail(project):
    source = """
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
for _ in range(200):
    os.mkdir("a"), os.rename("a", "b"), os.rmdir("b")
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    assert project.check(SEEDED + source)["verdict"] == "clean"


@watched
def test_a_program_that_needs_ptrace_itself_is_started_again_without_it(project):
    source = """
import ctypes
os.mkdir("out")
if not os.fork():
    os._exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))
sys.exit(os.wait()[1])
"""
    report = project.check(SEEDED + source)
    assert (report["verdict"], len(report["runs"])) == ("clean", 2) and not Path("out").exists()
    assert "starting again without ptrace" in report["stderr"]


def test_a_process_that_outlives_the_program_writes_nothing_afterwards(project):
    writer = "import time\nwhile True:\n    open('late', 'w').close()\n    time.sleep(0.01)"
    project.write(SEEDED + f"import subprocess\nprint(subprocess.Popen([sys.executable, '-c', {writer!r}]).pid)")
    report = project.report("check", *NO_SEARCH, "--", PYTHON, "program.py", env={"RNGTRACE_NO_PTRACE": "1"})
    assert "outlived the program" in report["reasons"][0] and not Path("late").exists()
    pids = [int(line) for line in report["stderr"].splitlines() if line.isdigit()]
    assert len(pids) == 2
    wait_until(lambda: not any(psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie" for pid in pids), 5)


@both_ways
def test_files_that_were_open_before_a_function_is_checked(project, way):
    source = """
        import logging, random, sqlite3, rngtrace
        logging.basicConfig(filename="log", filemode="w", format="%(message)s")
        database = sqlite3.connect("runs.db", isolation_level=None)
        database.execute("create table runs (loss)")
        logging.error("before")
        print(rngtrace.check(lambda: (logging.error("during"), random.Random(0).random())).verdict)
        logging.error("after")
        report = rngtrace.check(lambda: (database.execute("insert into runs values (1)").rowcount, random.Random(0).random()))
        print(len(report.runs), *report.reasons)
    """
    done = project.python(project.write(source), env=way)
    assert done.stdout.startswith("clean\n1 runs.db could not be put back"), done
    assert Path("log").read_text() == "before\nafter\n"


def test_a_check_inside_a_checked_program_does_not_wait_for_it(project):
    source = (
        SEEDED + "import rngtrace\nprint(rngtrace.check(lambda: (os.mkdir('out'), random.Random(0).random())).verdict)"
    )
    report = project.check(source, *NO_SEARCH, timeout=60)
    assert report["stderr"].count("\nclean\n") == 2 and not Path("out").exists()


def test_a_download_into_a_kept_path_is_no_difference_but_a_fault_in_it_is(project):
    source = SEEDED + "if not os.path.exists('data'):\n    print('Downloading')\n    open('data', 'w').write({})"
    assert project.check(source.format("'rows'"), "--keep", "data")["verdict"] == "clean"
    os.remove("data")
    assert faults(project.check(source.format("str(random.random())"), "--keep", "data")) == [("unseeded", 5)]
    os.remove("data")
    skipping = "rng = random.Random(1)\n" + source.format("str(rng.random())") + "\nprint(rng.random())"
    assert faults(project.check("import random\n" + skipping, "--keep", "data", "--max-runs", "4")) == [
        ("draw-count", 7)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how another process has opened a file")
def test_a_log_that_another_job_is_writing_is_not_emptied(project):
    with open("train.log", "w", buffering=1) as log:
        log.write("the other job's\n")
        report = project.check(SEEDED + "open('train.log', 'w').write('run')")
    assert Path("train.log").read_text() == "the other job's\n"
    assert report["verdict"] == "inconclusive" and "stopped before it could overwrite" in report["reasons"][0]


def test_a_functions_forked_child_does_not_end_the_check(project):
    source = """
        import os, random, sys, rngtrace
        def train():
            os.mkdir("out")
            if not os.fork():
                sys.exit()
            os.wait()
            return os.listdir("out"), random.Random(0).random()
        print(rngtrace.check(train).verdict)
    """
    done = project.python(project.write(source))
    assert (done.stdout, done.stderr) == ("clean\n", "") and not Path("out").exists()


def test_the_checks_folder_may_hold_files_of_the_users(project):
    project.write("old", "saved/best.pt")
    assert project.check(SEEDED + "open('saved/best.pt', 'w')", "-o", ".")["verdict"] == "clean"
    assert Path("saved/best.pt").read_text() == "old"


def test_the_file_that_rngtrace_prints_to_is_not_lost_with_its_folder(project):
    project.write("earlier\n", "out/log")
    project.write(SEEDED + "import shutil\nshutil.rmtree('out')")
    project.execute("sh", "-c", f"exec {PYTHON} -m rngtrace check -- {PYTHON} program.py >> out/log")
    assert Path("out/log").read_text().startswith("earlier\n") and "\nclean: " in Path("out/log").read_text()


def test_without_ptrace_another_jobs_folder_stays_and_the_runs_own_command_is_undone(project):
    project.write("old", "best.pt")
    saving = "os.makedirs('runs', exist_ok=True)\nwith open('best.pt', 'w') as file:\n    file.write('run')\n"
    saving += "with open('log', 'w') as file:\n    file.write('run')\n"
    project.write(SEEDED + saving + PAUSE + "os.system('sed -i.old s/u/a/ best.pt; rm best.pt.old; gzip log')")
    check = start(env={"RNGTRACE_NO_PTRACE": "1"})
    project.write("theirs", "runs/other/best.pt")
    wait_until(lambda: sum(line[0] == "stamps" for line in journal_lines()) == 2)
    assert finish(check)["verdict"] == "clean"
    assert [Path(name).read_text() for name in ("best.pt", "runs/other/best.pt")] == ["old", "theirs"]
    assert not Path("log.gz").exists()


@both_ways
def test_a_process_goes_on_unharmed_after_a_function_was_checked_in_it(project, way):
    source = """
        import concurrent.futures, functools, logging, mmap, os, random, sqlite3, tempfile, threading, rngtrace
        pool = concurrent.futures.ThreadPoolExecutor(1)
        pool.submit(int).result()
        asked, saved = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (asked.wait(), os.mkdir("downloaded"), saved.set())).start()
        scratch = functools.cache(tempfile.TemporaryDirectory)

        def train():
            asked.set(), saved.wait()
            pool.submit(os.mkdir, "logs").result()
            logging.basicConfig(filename="logs/train", format="%(message)s")
            logging.error("trained")
            return os.listdir(scratch().name), random.Random(0).random()

        print(rngtrace.check(train).verdict, *sorted(os.listdir()))
        train()

        def reasons(function):
            print(*rngtrace.check(lambda: (function(), random.Random(0).random())[1]).reasons)

        connect = functools.cache(lambda: sqlite3.connect("runs.db", isolation_level=None))
        reasons(lambda: connect().execute("create table runs (loss)"))
        connect().execute("insert into runs values (1)")
        with open("table", "w") as table:
            reasons(lambda: table.write("held back"))
        with open("table", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped.write(b"a")
            reasons(lambda: mapped.write(b"b"))
    """
    done = project.python(project.write(source), env=way)
    verdict, *reasons = done.stdout.splitlines()
    assert (verdict, done.stderr) == ("clean .rngtrace downloaded program.py", "")
    assert [reason.partition(" could not be put back")[0] for reason in reasons] == ["runs.db", "table", "table"]
    assert Path("logs/train").read_text() == "trained\n"


def test_a_socket_that_is_made_while_its_folder_is_removed_gives_no_traceback(project):
    report = project.expect("""
        import multiprocessing.util, random, sys
        random.Random(0).random()
        folder = multiprocessing.util.get_temp_dir()
        print(folder, file=sys.stderr)
        sys.addaudithook(lambda event, _: event == "os.rmdir" and open(f"{folder}/listener", "w").close())
    """)
    folders = [line for line in report["stderr"].splitlines() if "pymp-" in line]
    assert len(folders) == 2 and not any(map(os.path.exists, folders))
