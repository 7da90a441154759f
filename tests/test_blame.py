"""The line that a finding points at, and whether its help can be followed."""

import os

import pytest
from helpers import NO_SEARCH

LAZY = """
    import random

    class Noise:
        def __init__(self, scale=1, seed=None):
            self._seed, self._rng = seed, None

        def sample(self):
            if self._rng is None:
                self._rng = random.Random(self._seed)
            return self._rng.random()

    class Agent:
        def __init__(self, seed=None):
            self.own, self.other = Noise(seed=seed), Noise(2, seed and seed + 1)
"""


@pytest.fixture
def install(project, monkeypatch):
    """Put a module where it counts as an installed library."""
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"), prepend=os.pathsep)
    return lambda source: project.write(source, "site-packages/toolkit.py")


def only(report):
    (finding,) = (finding for finding in report["findings"] if finding["severity"] != "note")
    return finding


def test_a_lazy_generator_is_blamed_on_the_call_that_built_its_owner(project):
    program = (
        LAZY
        + """
    seeded, unused = Noise(seed=1), Noise()
    agent = Agent()  # <- unseeded
    noise = Noise(3)  # <- unseeded
    print(seeded.sample(), agent.own.sample(), agent.other.sample(), noise.sample())
    """
    )
    report = project.expect(program, "--prove")
    assert report["proof"]["complete"]
    assert [finding["help"][:10] for finding in report["findings"]] == ["pass seed="] * 2
    fixed = program.replace("Agent()", "Agent(seed=5)").replace("Noise(3)", "Noise(3, seed=9)")
    project.expect(fixed.replace("<-", ""))


def test_one_run_alone_names_the_lazy_owners_class(project):
    project.record(LAZY + "\n    print(Noise().sample())")
    assert only(project.report("audit", "run"))["help"] == "pass a seed where this Noise is built"


def test_a_function_that_is_checked_gets_the_owners_line_and_its_tracer_back(project):
    project.write(
        LAZY
        + """
    import sys, rngtrace

    def train():
        noise = Noise()
        return noise.sample()

    print([finding.site.line for finding in rngtrace.check(train).findings], sys.gettrace())
    """
    )
    assert project.python("program.py").stdout == "[19] None\n"


def test_generated_code_is_not_the_users(project, install):
    install(
        """
        import importlib.util, random, tempfile

        def from_a_template():
            with tempfile.NamedTemporaryFile("w", prefix="layer_", suffix=".py") as file:
                print("import random\\ndef call(): return random.Random().random()", file=file, flush=True)
                spec = importlib.util.spec_from_file_location("layer", file.name)
                module = importlib.util.module_from_spec(spec)
                exec(compile(spec.loader.get_source("layer"), file.name, "exec"), vars(module))
            return module.call

        def compiled(name):
            namespace = {"random": random}
            exec(compile("def call(): return random.Random().random()", name, "exec"), namespace)
            return namespace["call"]
        """
    )
    project.expect(
        """
        import toolkit

        print(toolkit.compiled("<class 'argmap'> compilation 5")())  # <- unseeded
        print(toolkit.compiled("<string>")())  # <- unseeded
        print(toolkit.from_a_template()())  # <- unseeded
        """,
        *NO_SEARCH,
    )


WORKERS = """
    import multiprocessing, random, threading, time

    def work():
        print(random.Random().random())

    def in_a_process(method):
        process = multiprocessing.get_context(method).Process(target=work)
        process.start()
        process.join()

    def fit(seed, n_jobs):
        rng, sums, barrier = random.Random(seed), [0.0] * n_jobs, threading.Barrier(n_jobs)

        def part(index):
            barrier.wait()
            for _ in range(200):
                sums[index] += rng.random()
                time.sleep(1e-5)

        threads = [threading.Thread(target=part, args=[index]) for index in range(n_jobs)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        return sums
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_librarys_worker_is_blamed_on_the_line_that_started_it(project, install, method):
    install(WORKERS)
    program = f"""
        import toolkit

        if __name__ == "__main__":
            toolkit.in_a_process({method!r})  # <- unseeded
    """
    finding = only(project.expect(program, *NO_SEARCH))
    assert (finding["origin"]["function"], finding["site"]["file"]) == ("work", str(project.folder / "program.py"))


def test_a_librarys_threads_are_blamed_on_the_call_that_raced_and_its_parameter_is_named(project, install):
    install(WORKERS)
    program = """
        import toolkit

        print(toolkit.fit(0, n_jobs=1))
        print(toolkit.fit(1, n_jobs=4))  # <- draw-order
    """
    assert only(project.expect(program))["help"].endswith("pass n_jobs=1")


def test_a_seed_that_was_lost(project):
    report = project.expect(
        """
        import random
        import gymnasium as gym

        class Env(gym.Env):
            action_space = gym.spaces.Discrete(2**30)

            def reset(self, seed=None):
                super().reset(seed=seed)
                self.action_space = gym.spaces.Discrete(2**30)

        env, other = Env(), Env()
        env.reset(seed=0), other.reset(seed=1)
        env.action_space.seed(0)
        env.reset()
        print(env.action_space.sample())  # <- unseeded
        print(other.action_space.sample())  # <- unseeded
        random.seed(0)
        random.seed()  # <- unseeded
        print(random.random())
        """,
        *NO_SEARCH,
    )
    stories = [finding["message"].partition("; ")[2] for finding in report["findings"]]
    assert stories == [
        "you seeded this space at line 13, and the call replaced it at line 9",
        "",
        "you seeded it at line 17, and the call reseeded it at line 18",
    ]


def test_a_parameter_is_named_only_if_the_call_takes_it(project, install):
    install(
        """
        import random
        from types import SimpleNamespace

        def generator(seed=None):
            return random.Random(seed)

        def hands_on(size=1, **options):
            return generator(**options)

        def keeps(**options):
            return generator()

        def by_settings(random_state=None):
            return build(SimpleNamespace(value=random_state))

        def build(settings):
            return generator(settings.value)
        """
    )
    report = project.expect(
        """
        import random, toolkit

        def ignores(seed=None):
            return random.Random()  # <- unseeded

        print(toolkit.hands_on().random())  # <- unseeded
        print(toolkit.keeps().random())  # <- unseeded
        print(toolkit.by_settings().random())  # <- unseeded
        print(ignores().random())
        """,
        *NO_SEARCH,
    )
    starts = ["pass seed=", "this line is toolkit's", "your call leaves `random_state` as None", "pass a seed"]
    assert [finding["help"][: len(start)] for finding, start in zip(report["findings"], starts, strict=True)] == starts


def test_a_librarys_generators_with_one_fault_are_one_finding_at_a_line_that_uses_them(project, install):
    install(
        """
        import random

        shared = random.Random()

        def name():
            return shared.random()

        class Part:
            rng = random.Random(0)

            def reseed(self):
                self.rng.seed()

        class Model:
            rng, part = random.Random(1), Part()

            def reseed(self):
                self.rng.seed()
                self.part.reseed()
        """
    )
    project.expect(
        """
        import toolkit

        print(toolkit.name())  # <- unseeded
        model = toolkit.Model()
        model.reseed()  # <- unseeded
        print(model.rng.random(), model.part.rng.random())
        """,
        *NO_SEARCH,
    )


def test_the_copies_of_all_that_one_line_seeded_are_one_finding(project, install):
    install(
        """
        import random

        class Transform:
            def __init__(self, seed):
                self.first = random.Random(seed)
                self.second = random.Random(seed + 1)

            def __call__(self):
                self.first.random()
                self.second.random()
        """
    )
    project.expect(
        """
        import multiprocessing, toolkit

        transform = toolkit.Transform(0)  # <- duplicate-stream
        for worker in range(2):
            process = multiprocessing.get_context("fork").Process(target=transform)
            process.start()
            process.join()
        """
    )
