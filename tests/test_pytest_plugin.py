import re
import shlex

import pytest
from helpers import needs

PLAIN = ("-p", "no:randomly")
SUITE = """
    import random
    import gymnasium, numpy as np, pytest
    shared = np.random.default_rng()

    @pytest.fixture
    def env():
        return gymnasium.make("CartPole-v1")

    def test_seeded(env):
        env.reset(seed=0)

    def test_shared():
        shared.random()

    def test_accepted():
        random.Random().random()  # rngtrace: ignore[unseeded]

    @pytest.mark.parametrize("name", ["it's odd; echo"])
    def test_flaky(env, name):
        shared.random()
        assert False, f"saw {env.reset()[0]} {shared.random()} {random.random()} {np.random.rand()}"
"""


def run(project, *arguments):
    return project.python("-m", "pytest", "-q", *arguments)


def test_it_does_nothing_unless_asked(project):
    project.write("import sys\ndef test_it():\n    assert 'rngtrace.inside.record' not in sys.modules", "test_it.py")
    assert run(project).returncode == 0 and not (project.folder / ".rngtrace").exists()


def test_a_traced_pytest_has_no_warning_to_turn_into_an_error(project):
    project.write("def test_it():\n    pass", "test_it.py")
    assert project.python("-m", "pytest", "-W", "error", env={"RNGTRACE": "1"}).returncode == 0


@pytest.mark.parametrize("company", [PLAIN, ("-n", "2", *PLAIN), pytest.param((), marks=needs("pytest_randomly"))])
def test_findings_by_test_and_a_command_that_fails_again(project, company):
    project.write(SUITE, "test_it.py")
    output = run(project, "--rngtrace", *company).stdout
    summary = output.partition("= rngtrace =")[2]
    assert "test_it.py::test_shared\nerror[unseeded]" in summary and "test_seeded" not in summary
    assert "4 tests traced, 2 with findings (1 ignored)" in summary and "1 failed, 3 passed" in summary
    assert len(list(project.folder.glob(".rngtrace/*/main.jsonl"))) == 2
    command = shlex.split(re.search("replay it with: (.*)", summary)[1])
    again = project.python("-m", *command, *(PLAIN if company else ())).stdout
    assert re.search(r"AssertionError: saw .*", output)[0] in again and "matched the recording" in again


def test_strict_fails_a_passing_test_that_draws_unseeded(project):
    project.write(SUITE, "test_it.py")
    output = run(project, "--rngtrace-strict", *PLAIN).stdout
    assert "FAILED test_it.py::test_shared" in output and "2 failed, 2 passed" in output


@pytest.mark.parametrize("company", [PLAIN, ("-n", "2")])
def test_the_marker_runs_a_test_twice(project, company):
    project.write(
        """
        import os, random, pytest
        pytestmark = pytest.mark.reproducible

        @pytest.fixture(scope="module")
        def data():
            yield [random.Random(1).random()]
            open("torn-down", "a").write("x")

        @pytest.fixture
        def rng():
            return random.Random(0)

        def test_steady(data, rng):
            assert rng.random() == random.Random(0).random()

        class TestInAClass:
            def test_without_draws(self, data):
                pass

        def test_uneven(rng):
            [rng.random() for _ in range(int(os.environ["RNGTRACE_ATTEMPT"]))]

        def test_plainly_wrong():
            assert 1 == 2

        @pytest.mark.skip
        def test_skipped():
            pass
        """,
        "test_it.py",
    )
    output = run(project, *company).stdout
    assert "error[draw-count]" in output and "assert 1 == 2" in output and "2 failed, 2 passed, 1 skipped" in output
    assert (project.folder / "torn-down").read_text() in (["x"] if company == PLAIN else ["x", "xx"])


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs subtests")
def test_subtests_are_reported_once(project):
    source = """
        import random, pytest

        @pytest.mark.reproducible
        def test_parts(subtests):
            random.seed(0)
            for number in range(3):
                with subtests.test(number=number):
                    assert random.random() and number < 2
    """
    output = project.python("-m", "pytest", "-q", *PLAIN, project.write(source, "test_parts.py")).stdout
    assert "contains 1 failed subtest" in output and "2 failed, 2 subtests passed" in output, output
