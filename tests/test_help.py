"""Each help, followed to the letter, mends its program. test_advice.py has the helps of other libraries.

A case has the words that the help must hold, and the program before and after. Code that the help spells out must
stand in the second as it does there.
"""

import re

import pytest
from helpers import PYTHON, before_and_after, faults, needs

FORK = 'multiprocessing.get_context("fork")'
IN_WORKERS = f"""
          for index in range(2):
              worker = {FORK}.Process(target=work, args=(index,))
              worker.start(), worker.join()
"""
IN_A_POOL = f"""
          with {FORK}.Pool(2) as pool:
              print(pool.map(work, range(8), 1))
"""
HEAD = "\n          import multiprocessing, os, pickle, random, sys, threading, time, zlib, numpy as np\n          seed = 0"
OWN = "seed + 1000 * index"


def case(name, code, marked, words=None, library="numpy"):
    return pytest.param(code, words or code, HEAD + marked, id=name, marks=needs(library))


def copies(name, made, words, child):
    marked = f"""
          rng = {made}
          def work(rng):
              return rng.random()
          with {FORK}.Pool(2) as pool:
        -     print(pool.map(work, [rng] * 4, 1))
        +     n = 4; print(pool.map(work, {child}, 1))
    """
    return case(f"copies of {name}", words, marked)


CHECKED = [
    copies("a Generator", "np.random.default_rng(0)", "rng.spawn(n)", "rng.spawn(n)"),
    *(
        copies(made, f"{made}(0)", f"{made}({drawn})", f"[{made}({drawn}) for _ in range(n)]")
        for made, drawn in (("random.Random", "rng.getrandbits(64)"), ("np.random.RandomState", "rng.randint(2**31)"))
    ),
    *(
        case(
            f"{made}({given})",
            OWN,
            f"""
        - print([{made}({given}).random() for index in range(3)])
        + print([{made}({OWN}).random() for index in range(3)])
            """,
        )
        for made, given in (("random.Random", ""), ("random.Random", "seed"), ("np.random.RandomState", "seed"))
    ),
    *(
        case(
            f"{module} in forked workers",
            f"{module}.seed(",
            f"""
          {module}.seed(seed)
          def work(index):
        +     {module}.seed({OWN})
              print({module}.random())"""
            + IN_WORKERS,
            f"{module}.seed(seed) at the start of each worker, with a seed of its own, such as {OWN}",
        )
        for module in ("random", "np.random")
    ),
    case(
        "a pool's tasks",
        OWN,
        f"""
          def work(index):
        +     random.seed({OWN})
              return time.sleep(0.01), random.random()"""
        + IN_A_POOL,
    ),
    case(
        "a seeding that throws the seed away",
        "",
        """
          random.seed(seed)
        - random.seed()
          print(random.random())
        """,
        "leave the call out",
    ),
    case(
        "too late",
        "random.seed(seed)",
        """
        + random.seed(seed)
          print(random.random())
        - random.seed(seed)
        """,
    ),
    case(
        "a parameter",
        "seed=",
        """
          def noise(seed=None):
              return np.random.default_rng(seed).random()
        - print(noise())
        + print(noise(seed=seed))
        """,
    ),
    case(
        "hash() of a tuple",
        "zlib.crc32(str(value).encode())",
        """
          value = ("train", 3)
        - print(np.random.default_rng(abs(hash(value))).random())
        + print(np.random.default_rng(abs(zlib.crc32(str(value).encode()))).random())
        """,
    ),
    case(
        "hash() that native code calls",
        "zlib.crc32(str(value).encode())",
        """
          import pandas as pd
          words = pd.Series(list("abcdefghij"), dtype=object)
        - keys = words.apply(hash)
        + keys = words.apply(lambda value: zlib.crc32(str(value).encode()))
          print(keys.argsort().tolist())
        """,
        library="pandas",
    ),
    case(
        "the process id",
        "",
        """
          def work(index):
        -     print(random.Random(os.getpid()).random())
        +     print(random.Random(index).random())"""
        + IN_WORKERS,
        "index, not the process id",
    ),
    case(
        "OS entropy",
        "",
        """
        - print(sum(os.urandom(40)))
        + print(sum(random.Random(seed).randbytes(40)))
        """,
        "draw one from a seeded generator",
    ),
    case(
        "threads on one stream",
        "",
        """
          from concurrent.futures import ThreadPoolExecutor
          random.seed(seed)
          def work(index):
        -     rng = random
        +     rng = random.Random(index)
              return [time.sleep(os.urandom(1)[0] / 1e5) or rng.random() for _ in range(20)]
          print(list(ThreadPoolExecutor(3).map(work, range(3))))
        """,
        "its own generator",
    ),
    case(
        "a timer",
        "",
        """
          random.seed(seed)
          start, draws = time.time(), []
        - while time.time() < start + 0.02:
        + while len(draws) < 100:
              draws.append(random.random())
          print(sum(draws))
        """,
        "count steps, not seconds",
    ),
    case(
        "a thread in the background",
        "",
        """
          random.seed(seed)
          def beat():
        -     for _ in range(int(os.environ["RNGTRACE_ATTEMPT"])):  # stands in for its timing
        -         random.random()
        +     own = random.Random(seed + 1000)
        +     for _ in range(3):
        +         own.random()
          thread = threading.Thread(target=beat)
          thread.start(), random.random(), thread.join()
          print(random.random())
        """,
        "a generator of its own and a fixed amount of work",
    ),
    case(
        "a seeding in a loop",
        "",
        """
        + random.seed(seed)
          for step in range(4):
        -     random.seed(seed)
              print(random.random())
        """,
        "seed it once, outside the loop",
    ),
    case(
        "a spawned worker",
        "np.random.seed(",
        f"""
          def work(index):
        +     np.random.seed({OWN})
              print(np.random.rand())
          if __name__ == "__main__":
              np.random.seed(seed)
              worker = multiprocessing.get_context("spawn").Process(target=work, args=(1,))
              worker.start(), worker.join()
        """,
        f"call np.random.seed(seed) in each worker, with a seed of its own, such as {OWN}",
    ),
    case(
        "a key that is used again",
        "key, sub = jax.random.split(key)",
        """
          import jax
          key = sub = jax.random.key(seed)
          for step in range(3):
        +     key, sub = jax.random.split(key)
              print(jax.random.normal(sub))
        """,
        library="jax",
    ),
    case(
        "tasks as they complete",
        "",
        """
          from concurrent.futures import ThreadPoolExecutor, as_completed
          pool = ThreadPoolExecutor(8)
          work = lambda index: time.sleep((index * int(os.environ["RNGTRACE_ATTEMPT"])) % 7 / 100) or index
        - print([each.result() for each in as_completed([pool.submit(work, index) for index in range(8)])])
        + print(list(pool.map(work, range(8))))
        """,
        "as map does",
    ),
    case(
        "a library's threads",
        "n_jobs=1",
        """
          from joblib import Parallel, delayed
          order = []
          work = lambda index: time.sleep((index + int(os.environ["RNGTRACE_ATTEMPT"])) * 5 % 8 / 100) or order.append(index)
        - Parallel(n_jobs=8, prefer="threads")(delayed(work)(index) for index in range(8))
        + Parallel(n_jobs=1, prefer="threads")(delayed(work)(index) for index in range(8))
          print(order)
        """,
        library="joblib",
    ),
    case(
        "a number of threads that the program sets",
        "",
        """
          import numba
        - numba.set_num_threads(2)
        + numba.set_num_threads(1)
          total = (numba.get_num_threads() - 1) * int(os.environ["RNGTRACE_ATTEMPT"])  # stands in for a race
          print(total)
        """,
        "change the number at program.py:4 to 1, and set OMP_NUM_THREADS=1 and NUMBA_NUM_THREADS=1",
        "numba",
    ),
    case(
        "a loader's workers",
        "torch.initial_seed() % 2**32",
        """
          import torch
          rng = np.random.RandomState(torch.manual_seed(seed).initial_seed())
          class Rows(list):
              def __getitem__(self, index):
                  return rng.rand()
          def reseed(_):
        -     pass
        +     rng.seed(torch.initial_seed() % 2**32)
          print(list(torch.utils.data.DataLoader(Rows(range(4)), num_workers=2, worker_init_fn=reseed)))
        """,
        library="torch",
    ),
    case(
        "torch's constant seed",
        "torch.Generator().manual_seed(torch.randint(2**31, ()).item())",
        """
          import torch
          torch.manual_seed(seed)
        - generators = [torch.Generator() for _ in range(3)]
        + generators = [torch.Generator().manual_seed(torch.randint(2**31, ()).item()) for _ in range(3)]
          print([torch.rand(1, generator=each) for each in generators])
        """,
        library="torch",
    ),
]


def the_help(report):
    (finding,) = (each for each in report["findings"] if each["severity"] != "note")
    return finding["help"]


@pytest.mark.parametrize(("code", "words", "marked"), CHECKED)
def test_a_checks_help(project, code, words, marked):
    before, after = before_and_after(marked)
    assert words in the_help(project.check(before)) and code in after
    assert project.check(after)["verdict"] == "clean"


NATIVE_ENV = """
    import ctypes, gymnasium, numpy as np

    class Native(gymnasium.vector.VectorEnv):
        def __init__(self):
            self.state = np.zeros(2, np.uint32)

        def reset(self, *, seed=None, options=None):
            self.state[:] = seed or 0
            if seed is None:
                ctypes.CDLL(None).getentropy(ctypes.c_void_p(self.state.ctypes.data), 8)

        def step(self, actions):
            return self.state // 7, 0, False, False, {}

    envs = Native()  # <- unseeded
    envs.reset()
    print(envs.step(None)[0])
"""


@needs("gymnasium")
def test_a_native_env_is_blamed_where_it_is_made(project):
    report = project.check(NATIVE_ENV, "--fix")
    (finding,) = report["patch"]["mends"]
    assert (finding["site"]["line"], finding["source"]["line"], report["verdict"]) == (15, 16, "clean")
    assert "env.reset(seed=seed)" in finding["help"] and "+envs.reset(seed=42)" in report["patch"]["diff"]


def test_seeds_that_are_spread_out_share_no_stream(project):
    source = "import sys, numpy as np\nseed = int(sys.argv[1])\nprint([np.random.RandomState({}).rand() for index in range(3)])"
    project.write(source.format("seed + index"))
    advised = re.search(r"as in (.*)", the_help(project.report("check-seeds", "--", PYTHON, "program.py", "{seed}")))
    project.write(source.format(advised[1]))
    assert project.report("check-seeds", "--", PYTHON, "program.py", "{seed}")["verdict"] == "clean"


@pytest.mark.parametrize(
    ("words", "marked"),
    [
        (
            "derive this seed from the run's seed",
            """
        - rng = random.Random(5)
        + rng = random.Random(seed)
          print(rng.random())
            """,
        ),
        (
            "leave the call out",
            """
          random.seed(seed)
        - random.seed(5)
          print(random.random())
            """,
        ),
    ],
    ids=["a constant", "a later seeding"],
)
def test_the_help_for_a_seed_that_does_not_arrive(project, words, marked):
    before, after = before_and_after(f"{HEAD}; seed = int(sys.argv[1]){marked}")
    command = ("check-seeds", "--", PYTHON, "program.py", "{seed}")
    project.write(before)
    assert words in the_help(project.report(*command))
    project.write(after)
    assert project.report(*command)["verdict"] == "clean"


def test_the_help_for_an_option_that_shifts_a_stream(project):
    marked = """
          random.seed(seed)
          if sys.argv[1:]:
        -     preview = random.random()
        +     preview = random.Random(seed + 1).random()
          print(random.random())
    """
    before, after = before_and_after(HEAD + marked)
    command = ("compare", f"{PYTHON} program.py", f"{PYTHON} program.py --preview")
    project.write(before)
    assert "a generator of their own" in the_help(project.report(*command))
    project.write(after)
    assert project.report(*command)["verdict"] == "clean"


RESUMED = """
    import pickle, random, sys, numpy as np, torch
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    legacy = np.random.RandomState(1)
    usual = np.random.default_rng(2)
    philox = np.random.Generator(np.random.Philox(3))
    own = random.Random(4)
    step, total = 0, 0.0
    if sys.argv[1] == "resume":
        step, total, states = torch.load("checkpoint")
        {restore}
    for step in range(step + 1, 4 if sys.argv[1] == "half" else 7):
        total += sum(each.random() for each in (random, np.random, legacy, usual, philox, own))
    torch.save((step, total, [{save}]), "checkpoint")
    print(total)
"""


@needs("torch")
def test_states_that_are_saved_as_advised_pass_through_torch_load(project):
    project.write(RESUMED.format(restore="pass", save=""))
    report = project.report("check-resume", *(f"{PYTHON} program.py {leg}" for leg in ("all", "half", "resume")))
    advised = [
        re.fullmatch(r"save (.*) in the checkpoint, and on a resume run (.*)", f["help"]) for f in report["findings"]
    ]
    restore = "; ".join(f"state = states[{at}]; {each[2]}" for at, each in enumerate(advised))
    project.write(RESUMED.format(restore=restore, save=", ".join(each[1] for each in advised)))
    whole, _, resumed = (project.python("program.py", leg).stdout for leg in ("all", "half", "resume"))
    assert len(advised) == 6 and whole == resumed != ""


def test_run_with_a_seed_says_when_that_will_not_do(project):
    pooled = f"{HEAD}\n          def work(index): return random.random(){IN_A_POOL}"
    assert (
        "may not repeat: the draws at program.py:3 are in a pool" in project.record(pooled, "a", "--seed", "1").stderr
    )
    assert "run --seed" not in the_help(project.check(pooled))
    timed = "import random, time\nprint(random.Random(time.time_ns()).random())"
    assert "looks like the clock at program.py:2" in project.record(timed, "b", "--seed", "1").stderr
    assert "may not repeat" not in project.record("import random\nprint(random.random())", "c", "--seed", "1").stderr


def test_a_text_seed_is_shown_as_text(project):
    project.record("import random\nprint([random.Random('agent').random() for _ in range(3)])")
    report = project.report("audit", "run")
    assert faults(report) == [("duplicate-stream", 2)] and "seed 'agent'" in report["findings"][0]["message"]
