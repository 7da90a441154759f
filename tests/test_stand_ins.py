"""What rngtrace replaces must behave like the original, and what it makes up must do no harm."""

import json
import os
import signal
import subprocess
import time

import pytest
from helpers import PYTHON, needs
from test_sources import expect

import rngtrace
from rngtrace.inside.record.sources.pid_uses import uses_pid_as_a_number

both_ways = pytest.mark.parametrize("pure_python", ["", "1"])

PICKLES = """
import concurrent.futures, copy, hashlib, importlib.util, os, pickle, random, threading, time, uuid, weakref
from dataclasses import dataclass, field
from datetime import datetime
import cloudpickle, dill, numpy as np

random.seed(0), np.random.seed(0)
plain, new, old = random.Random(1), np.random.default_rng(2), np.random.RandomState(3)
functions = [hash, uuid.uuid1, concurrent.futures.as_completed, threading.Thread.start, random.Random.choice]
functions += [datetime.now, datetime.utcnow, new.bit_generator.jumped, new.bit_generator.random_raw, {1, 2}.__iter__]
for owner, names in [
    (time, "time time_ns monotonic perf_counter process_time gmtime localtime ctime strftime"),
    (os, "listdir scandir urandom getpid execv execve _exit"),
    (random, "random getrandbits randint choice gauss seed"),
    (plain, "random getrandbits shuffle getstate"),
    (np.random, "rand normal shuffle seed"),
    (old, "randint"),
    (new, "random choice"),
]:
    functions += [getattr(owner, name) for name in names.split()]
def fingerprint(used):
    # As `datasets` does for a function that it maps.
    return dill.dumps(eval("lambda: used()", {"used": used}), recurse=True)
picklers = [pickle.dumps, cloudpickle.dumps, dill.dumps, fingerprint]
if importlib.util.find_spec("joblib"):
    picklers.append(lambda thing: __import__("joblib").hash(thing).encode())
for function in functions:
    print(function.__qualname__, [hashlib.md5(dumps(function)).hexdigest()[:8] for dumps in picklers])
    print(copy.copy(function) == function, copy.deepcopy(function) is function)
print(weakref.WeakMethod(plain.choice)() == plain.choice, weakref.ref(random.getrandbits)() is random.getrandbits)
print(plain.random == plain.random, len({plain.random, plain.random}), repr(plain.random)[:30], pickle.dumps(random.Random.random))
for name in ("supports_fd", "supports_dir_fd", "supports_follow_symlinks", "supports_effective_ids"):
    print(sorted(function.__name__ for function in getattr(os, name) if getattr(os, function.__name__) in getattr(os, name)))

@dataclass
class Trial:
    started: datetime = field(default_factory=datetime.now)
print(type(cloudpickle.loads(cloudpickle.dumps(Trial))().started))
"""


@needs("dill")
@needs("cloudpickle")
@both_ways
def test_replaced_functions_pickle_to_the_same_bytes(project, monkeypatch, pure_python):
    monkeypatch.setenv("RNGTRACE_LEVEL", "sources")
    monkeypatch.setenv("RNGTRACE_PURE_PYTHON", pure_python)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    plain = project.assert_unchanged(PICKLES)
    assert plain.returncode == 0, plain.stderr


FROZEN = """
import contextlib, datetime, pickle, random, time
import cloudpickle, dill, freezegun, numpy as np, rngtrace, time_machine
from rngtrace.model.reader import read_trace

def years():
    return datetime.datetime.now().year, time.gmtime().tm_year, int(time.strftime("%Y")), 1970 + int(time.time() / 31556952)

today, rng = years(), np.random.default_rng(0)
for number, freeze in enumerate([time_machine.travel, freezegun.freeze_time]):
    then = datetime.datetime(1999, 6, 1, tzinfo=datetime.timezone.utc)
    with rngtrace.trace(f"inside-{number}", level="sources"):
        with freeze(then):
            assert years() == (1999,) * 4
        assert years() == today
        frozen = freeze(then)
        frozen.start()
    assert years() == (1999,) * 4
    before = rng.normal, random.choice
    with rngtrace.trace(f"across-{number}", level="sources"):
        assert years() == (1999,) * 4
        frozen.stop()
        assert years() == today
        inside = rng.normal, random.choice, random.getrandbits
        [pickle.loads(each.dumps(before)) for each in (pickle, cloudpickle, dill)]
    [pickle.loads(each.dumps(inside)) for each in (pickle, cloudpickle, dill)]
    assert years() == today

with rngtrace.trace("warm", level="sources"):  # a call site that the interpreter has specialised is still seen
    for _ in range(500):
        hash("text")
print(sum(site.slot.count for site in read_trace("warm").sites))

def frozen():
    with time_machine.travel(0, tick=False):
        start = time.time()  # a free clock is made to run fast, or put forward, which this one must not be
    return start, time.perf_counter()
print([finding.source.line - frozen.__code__.co_firstlineno for finding in rngtrace.check(frozen).findings])
"""


@needs("time_machine")
@needs("freezegun")
@needs("dill")
@needs("cloudpickle")
@both_ways
def test_frozen_clocks_and_bound_methods_across_the_edges_of_a_block(project, pure_python):
    project.write(FROZEN)
    result = project.python("program.py", env={"RNGTRACE_PURE_PYTHON": pure_python})
    assert (result.stdout, result.returncode) == ("2000\n[3]\n", 0), result.stderr


LIFETIMES = """
import concurrent.futures as futures, weakref

class Thing:
    def __init__(self, number):
        self.number = number

def tasks(count, done):
    made = [futures.Future() for _ in range(count)]
    for number in done:
        made[number].set_result(None)
    return made

made = tasks(9, range(9))
references, completed = list(map(weakref.ref, made)), futures.as_completed(made)
del made
print([next(completed).done() and sum(each() is not None for each in references) for _ in range(9)])
try:
    for future in futures.as_completed(tasks(3, [1, 2]), 0.01):
        print("done")
except futures.TimeoutError as error:
    print(error)

things = {Thing(number) for number in range(9)}
references, members = list(map(weakref.ref, things)), iter(things)
next(members), things.clear()
print(sum(each() is not None for each in references))
try:
    next(members)
except RuntimeError as error:
    print(error)
"""


def test_futures_and_members_of_sets_are_not_kept_alive(project):
    project.write(LIFETIMES)
    plain, recorded = project.python("program.py"), project.record(None, "run", "--level", "sources")
    replayed = project.rngtrace("replay", "run", "--", PYTHON, "program.py")
    assert plain.stdout == recorded.stdout == replayed.stdout and plain.returncode == 0


@pytest.mark.parametrize(
    ("source", "is_a_number"),
    [
        ("random.seed(base + os.getpid())", True),
        ("seed = os.getpid() % 2**32\nmodel = Model(random_state=seed)", True),
        ("work(os.getpid() % 1000)", True),
        ("print(f'in {os.getpid()}')", True),
        ("print(os.getpid(), file=pid_file)", False),
        ("pid = os.getpid()\nrandom.seed(pid)\nos.sched_setaffinity(pid, [0])", False),
        ("pid = os.getpid()\nos.system('kill {pid}'.format(**locals()))", False),
        ("os.system('kill -0 %d' % os.getpid())", False),
        ("pool.map(watch, [os.getpid()] * 4)", False),
        ("self.pid = os.getpid()", False),
        ("def f(): global pid; pid = os.getpid()", False),
        ("forked = os.getpid() != parent", False),
    ],
)
def test_only_a_pid_that_is_a_mere_number_may_be_held(source, is_a_number):
    assert uses_pid_as_a_number(source, 1, is_main=True, may_print=True) == is_a_number


OWN_PID = """
pid = os.getpid()  {}
assert pid == int(os.readlink("/proc/self")) and os.system(f"kill -0 {{pid}}") == 0
"""


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="needs /proc")
def test_a_pid_that_reaches_the_system_is_real_and_is_blamed_only_if_it_matters(project):
    expect(project, OWN_PID.format("# source: pid") + "loss = pid * 7\nprint(loss)")
    noise = "noise = open('/dev/urandom', 'rb').read(9).hex()  # source: unknown\nprint('loss', int(noise, 16))"
    expect(project, OWN_PID.format("") + noise)


MADE_UP = """
import os, sys, threading
keys = []
def draw():
    keys.append(os.urandom(100).hex())
for thread in [threading.Thread(target=draw) for _ in range(2)]:
    thread.start(), thread.join()
print(keys)
if int(os.environ["RNGTRACE_ATTEMPT"]) > 2:
    with open("fifo", "w") as fifo:
        print(*keys, os.environ["RNGTRACE_CONTEXT"], sep="\\n", file=fifo)
    open("fifo").read()
"""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a FIFO")
def test_made_up_entropy_comes_from_a_secret_that_a_killed_check_does_not_leave_behind(project):
    project.write(MADE_UP)
    os.mkfifo("fifo")
    command = [PYTHON, "-m", "rngtrace", "check", "--", PYTHON, "program.py"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, start_new_session=True, **quiet) as check:
        first, second, context = (project.folder / "fifo").read_text().splitlines()
        os.killpg(check.pid, signal.SIGKILL)
    secret = json.loads(context)["secret"].encode()
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert first != second and len(secret) == 64 and any(path.name == "sources.json" for path in files)
    assert not [path for path in files if secret in path.read_bytes()]


def test_a_function_that_an_experiment_breaks_is_not_said_to_have_failed(project):
    def train():
        if int(os.environ["RNGTRACE_ATTEMPT"]) > 3:
            raise KeyError("private")
        return time.time_ns()

    (caveat,) = rngtrace.check(train).caveats
    assert "rngtrace's experiment broke" in caveat and "raised KeyError" in caveat and "private" not in caveat
