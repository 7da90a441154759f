"""Tracing never changes the program."""

import copy
import pickle
import random
import signal
import tempfile

import numpy as np
import pytest
from helpers import needs
from hypothesis import given, settings
from hypothesis import strategies as st

import rngtrace
from rngtrace.inside.record.speedups import speedups


def test_types_pickles_and_introspection(project):
    plain = project.assert_unchanged("""
        import copy, hashlib, inspect, os, pickle, random
        from unittest import mock
        import numpy as np
        class Dice(random.Random):
            def random(self):
                return 0.25
        things = [np.random.default_rng(1), np.random.RandomState(2), np.random.Philox(3), np.random.SeedSequence(4),
                  random.Random(5), Dice(6)]
        np.random.seed(0), random.seed(0)
        for thing in things:
            print(type(thing), type(copy.deepcopy(thing)), hashlib.sha1(pickle.dumps(thing)).hexdigest())
        for function in (random.random, random.choice, np.random.rand, things[0].normal, random.Random.choice, os._exit):
            print(function.__name__, function.__doc__, pickle.loads(pickle.dumps(function)).__name__)
        print(inspect.signature(random.choices), things[-1].uniform(0, 8), things[-1].choice(range(100)))
        with mock.patch.object(random.Random, "choice", autospec=True, return_value=7):
            print(things[4].choice([1]))
        with mock.patch("random.random", return_value=0.5), mock.patch("os.getpid", return_value=1), mock.patch("time.time"):
            print(random.random(), random.Random(1).random())
        print(random.random(), random.Random("text").random(), random.Random(-1.5).random(), random.Random(-9).random())
    """)
    assert plain.returncode == 0, plain.stderr


def test_exceptions_tracebacks_warnings_and_status(project):
    plain = project.assert_unchanged("""
        import random, sys, traceback
        import numpy as np
        rng = np.random.default_rng(0)
        for call in (lambda: rng.integers(0), lambda: random.choice([]), lambda: np.random.seed(-1),
                     lambda: np.random.default_rng("x"), lambda: random.seed([]), lambda: rng.shuffle(3),
                     lambda: np.random.SeedSequence(1.5), lambda: random.setstate(())):
            try:
                call()
            except Exception as error:
                files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
                print(repr(error), files if sys.version_info >= (3, 11) else "")
        rng.multivariate_normal([0, 0], [[1, 2], [2, 1]])
        sys.exit(7)
    """)
    assert plain.returncode == 7 and "program.py:12: RuntimeWarning" in plain.stderr


@needs("rich")
def test_importing_rich_after_seeding(project):
    project.assert_unchanged("""
        import random, sys
        random.seed(0)
        print("rich" in sys.modules, "structlog" in sys.modules, "numpy" in sys.modules, "asyncio" in sys.modules)
        import rich.console, structlog
        print(random.random(), structlog.dev.rich is rich)
    """)


@needs("rich")
def test_opening_a_block_after_seeding(project):
    project.write("""
        import contextlib, random, sys
        import rich, rngtrace
        random.seed(0)
        with rngtrace.trace() if sys.argv[1:] else contextlib.nullcontext() as run:
            print(random.random())
        run and str(rngtrace.audit(run))
        import rich.console
        print(random.random())
    """)
    assert project.python("program.py", "traced").stdout == project.python("program.py").stdout != ""


def test_a_program_that_closes_and_reuses_descriptors(project):
    plain = project.assert_unchanged("""
        import os, random
        [random.seed(seed) for seed in range(50)]
        os.closerange(3, 1024)
        files = [open(f"own{index}", "w+") for index in range(5)]
        random.seed(0), random.random()
        print([file.read() for file in files], [os.path.getsize(file.name) for file in files])
    """)
    assert "[0, 0, 0, 0, 0]" in plain.stdout


@needs("torch")
def test_torch(project):
    plain = project.assert_unchanged("""
        import copy, pickle, random, warnings
        import torch
        warnings.simplefilter("ignore")
        torch.manual_seed(0), random.seed(0)
        generator = torch.Generator().manual_seed(1)
        print(type(generator), [torch.rand(1, generator=g) for g in (generator.clone_state(), copy.deepcopy(generator))])
        print(pickle.loads(pickle.dumps(torch.randn)) is torch.randn, torch.randperm(5), torch.normal(1.0, torch.ones(2)))
        layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        x = torch.randn(2, 3, 8)
        print(layer(x).sum().item(), layer.eval()(x).sum().item())
        def noisy(x):
            return torch.nn.functional.dropout(x, 0.5) + torch.randn_like(x)
        print(torch.jit.script(noisy)(x).sum().item())
        print(torch.func.grad(lambda x: noisy(x).sum())(x).sum(), torch.vmap(noisy, randomness="different")(x).sum())
        print(torch.vmap(lambda p: torch.multinomial(p, 1), randomness="different")(torch.ones(2, 9)))
        with torch.device("meta"):
            print(torch.nn.Linear(2, 2).weight.device)
        for call in (lambda: torch.multinomial(-torch.ones(2), 1), lambda: generator.manual_seed("x"),
                     lambda: torch.Generator(1, 2, 3), lambda: torch.ones(1).uniform_(2, 1)):
            try:
                call()
            except Exception as error:
                print(repr(error))
    """)
    assert plain.returncode == 0, plain.stderr


@needs("torch")
def test_torch_compile_builds_the_same_graphs(project):
    # In pure Python `random.random` is no built-in, so it costs Dynamo one graph break less: a documented limit.
    fraction = "random.random()" if speedups.Hook else "0.5"
    plain = project.assert_unchanged(
        """
        import random, warnings
        import numpy as np, torch
        warnings.simplefilter("ignore"), torch._logging.set_logs(all=40)
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        graphs = []
        def backend(graph, inputs):
            graphs.append(len(graph.graph.nodes))
            return graph.forward
        def noisy(x):
            return torch.nn.functional.dropout(x, 0.5) + torch.randn(4) * random.uniform(0, 1) + random.randint(1, 9)
        def broken_up(x):
            torch.manual_seed(3)
            return x * random.gauss(0, 1) * (x + 1) * FRACTION + torch.from_numpy(np.random.rand(4)) + random.choice([1, 2, 3])
        for compiled in (torch.compile(noisy, backend=backend, fullgraph=True), torch.compile(noisy, backend="aot_eager"),
                         torch.compile(broken_up, backend=backend)):
            print([compiled(torch.ones(4)).tolist() for _ in range(2)], graphs)
        weight = torch.ones(2, requires_grad=True)
        weight.grad, optimizer = torch.ones(2), torch.optim.SGD([weight], 0.1)
        torch.compile(optimizer.step, backend=backend)()
        print(weight, graphs, random.random(), np.random.rand(), torch.rand(1))
    """.replace("FRACTION", fraction)
    )
    assert plain.returncode == 0, plain.stderr


NUMBA = """
    import contextlib, random, sys
    import numpy as np, rngtrace
    {before}
    def compiled():
        import numba
        @numba.njit
        def draw():
            np.random.seed(1), random.seed(1)
            return np.random.rand() + random.random() + np.random.normal(0, 1) + random.randint(0, 9)
        return draw(), numba.njit(lambda rng: rng.random())(np.random.default_rng(2))
    with rngtrace.trace("run") if sys.argv[1:] else contextlib.nullcontext():
        print(compiled())
        np.random.seed(0), np.random.rand()
    print(compiled())
"""


@needs("numba")
@pytest.mark.parametrize("before", ["", "import numba; numba.njit(lambda: np.random.rand() + random.random())()"])
def test_numba_whichever_comes_first(project, before):
    project.write(NUMBA.format(before=before))
    plain, traced = project.python("program.py"), project.python("program.py", "traced")
    assert (traced.stdout, traced.returncode) == (plain.stdout, 0), traced.stderr
    assert project.report("audit", "run")["draws"]


NEIGHBOURLY = """
    import random
    import numpy as np
    def make(seed=None):
        return np.random.default_rng(seed)
    random.seed(0)
    make().random()
    print([random.randrange(100) for _ in range(50)], make(1).permutation(5))
"""


@pytest.mark.parametrize(
    "tool",
    [
        pytest.param(["-m", "coverage", "run"], marks=needs("coverage")),
        ["-m", "pdb", "-c", "b 7", "-c", "c", "-c", "c"],
    ],
)
def test_under_coverage_and_pdb(project, tool):
    project.assert_unchanged(NEIGHBOURLY, *tool)
    assert [f["site"]["line"] for f in project.report("audit", "runs")["findings"] if f["severity"] == "error"] == [6]


STEPS = [
    lambda s, n: s["new"].random(n % 4),
    lambda s, n: s["new"].choice(n + 1, 2),
    lambda s, n: s["new"].integers(n),
    lambda s, n: [s["new"].integers(5) for _ in range(n)],
    lambda s, n: s["new"].multivariate_normal([0], [[n]]),
    lambda s, n: s.update(new=s["new"].spawn(2)[1]),
    lambda s, n: (
        s.update(new=np.random.Generator(s["new"].bit_generator.jumped(n))) or s.update(new=np.random.default_rng(n))
    ),
    lambda s, n: s.update(old=copy.deepcopy(s["old"]), plain=pickle.loads(pickle.dumps(s["plain"]))),
    lambda s, n: s["old"].seed([n, 1]),
    lambda s, n: s["old"].normal(size=n % 3),
    lambda s, n: s["old"].set_state(np.random.get_state()),
    lambda s, n: s["plain"].sample(range(50), n),
    lambda s, n: [s["plain"].gauss(0, 1) for _ in range(n)],
    lambda s, n: random.setstate(s["plain"].getstate()),
    lambda s, n: random.seed(str(n)),
    lambda s, n: random.choices("abc", k=n),
    lambda s, n: np.random.permutation(n),
    lambda s, n: np.random.seed(n - 1),
]


def interpret(program):
    random.seed(0)
    np.random.seed(0)
    streams = {"new": np.random.default_rng(0), "old": np.random.RandomState(0), "plain": random.Random(0)}
    results = []
    for step, number in program:
        try:
            results.append(repr(STEPS[step](streams, number)))
        except ValueError as error:
            results.append(repr(error))
    return results, random.getstate(), np.random.rand(), pickle.dumps(streams)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(STEPS) - 1), st.integers(0, 120)), max_size=25))
def test_random_programs_give_the_same_results_and_traces(program):
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for name in "ab":
            with rngtrace.trace(f"{folder}/{name}"):
                results.append(interpret(program))
        assert results == [interpret(program)] * 2
        report = rngtrace.diff(f"{folder}/a", f"{folder}/b")
    assert report.reasons == [] and {f.code for f in report.findings} <= {"repeated-seed", "duplicate-stream"}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_an_exception_from_a_signal_handler_reaches_the_program(project):
    plain = project.assert_unchanged("""
        import random, signal
        def give_up(number, frame):
            raise TimeoutError
        signal.signal(signal.SIGALRM, give_up)
        caught = 0
        for attempt in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                for seed in range(200_000):
                    random.Random(seed).choice(["a", "b"])
            except TimeoutError:
                caught += 1
        print(caught)
    """)
    assert plain.stdout == "500\n"
    assert project.report("audit", "runs")["reasons"] == []


def test_a_finaliser_inside_the_tracer_cannot_hang_the_program(project):
    project.write("""
        import gc, random, threading
        from rngtrace.inside.record import interruptions
        from rngtrace.inside.record.recorder import recorder
        interruptions.PATIENCE_S = 0.2
        lock, held, inside = threading.Lock(), threading.Event(), threading.Event()
        def seed_under_lock():
            with lock:
                held.set(), inside.wait(), random.seed(1)
        def finaliser(phase, info):
            if recorder.lock.is_held() and threading.current_thread() is threading.main_thread() and not inside.is_set():
                inside.set()
                with lock:
                    print("finalised")
        threading.Thread(target=seed_under_lock).start(), held.wait()
        gc.callbacks.append(finaliser), gc.set_threshold(1)
        while not inside.is_set():
            random.Random(0).random()
    """)
    result = project.python("program.py", env={"RNGTRACE": "1"}, timeout=60)
    assert (result.stdout, result.returncode, result.stderr.count("tracing has stopped")) == ("finalised\n", 0, 1)


def test_deep_copies_of_bound_methods_and_the_lifetime_of_locals(project):
    plain = project.assert_unchanged("""
        import copy, random, weakref
        import numpy as np
        for draw in (random.Random(0).random, random.Random(0).gauss, np.random.default_rng(0).random):
            arguments = (0, 1) if draw.__name__ == "gauss" else ()
            print(copy.deepcopy(draw)(*arguments), draw(*arguments))
        def train(seed=None):
            large = np.zeros(9)
            reference = weakref.ref(large)
            np.random.default_rng(seed)
            del large
            return reference()
        print(train())
    """)
    assert plain.stdout.endswith("None\n")


def test_reading_a_time_check_does_not_warn_of_the_source_again(project):
    source = """
        import random, time
        pattern = "\\d"
        if time.time() > 0:
            random.Random(0).random()
    """
    assert project.assert_unchanged(source, "-W", "always").stderr.count("invalid escape") == 1
