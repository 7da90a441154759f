"""`--seed N` and its like: what would come from OS entropy comes from N."""

import os
import random

import numpy as np
import pytest
from helpers import PYTHON, faults, needs

import rngtrace
from rngtrace.libraries.random.twister import was_just_seeded

PROGRAM = """
import multiprocessing, random, secrets, sys, tempfile
import numpy as np
def make():
    return np.random.default_rng()
def work():
    print("worker", random.random(), make().random())
if __name__ == "__main__":
    {}
    first, second = [make() for _ in range(2)]
    print("main", first.random(), second.random(), random.random(), np.random.rand(), random.Random().random())
    print("explicit", random.Random(3).random(), flush=True)
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start(), worker.join()
    print(secrets.token_hex(), next(tempfile._get_candidate_names()), file=sys.stderr)
"""


def test_it_repeats_with_independent_streams_and_fresh_secrets(project):
    project.write(PROGRAM.format("pass"))
    traced = project.record(None, "run", "--seed", "1")
    (project.folder / "tmp").mkdir()
    alone, other = (project.python("program.py", env={"RNGTRACE_SEED": seed, "TMPDIR": "tmp"}) for seed in "12")
    assert alone.stdout == traced.stdout
    assert sorted(os.listdir()) == ["program.py", "run", "tmp"] and not os.listdir("tmp")
    numbers = [[word for word in run.stdout.split() if word.startswith("0.")] for run in (alone, other)]
    assert len(set(numbers[0])) == 10 and set(numbers[0]) & set(numbers[1]) == {str(random.Random(3).random())}
    assert set(alone.stderr.split()).isdisjoint(traced.stderr.split())
    assert faults(project.report("audit", "run")) == []


def test_an_unrelated_generator_moves_no_other(project):
    runs = [project.record(PROGRAM.format(line), line[:4], "--seed", "1") for line in ("pass", "make().random()")]
    assert runs[0].stdout == runs[1].stdout


def test_the_same_seed_gives_the_same_numbers_in_every_release(project):
    source = """
        import random
        import numpy as np
        rng = np.random.default_rng()
        print(rng.bit_generator.random_raw(), np.random.randint(2**31), random.getrandbits(32),
              random.Random().getrandbits(32))
        """
    assert (
        project.record(source, "run", "--seed", "7").stdout == "13495382513618273110 1753515326 2787895167 3458519575\n"
    )


def test_run_fixes_the_hash_seed_too(project):
    project.write("print(list(set('abcdefghij')))")
    assert project.record(None, "a", "--seed", "1").stdout == project.record(None, "b", "--seed", "1").stdout


@needs("torch")
def test_torch(project):
    project.write("import torch\nfirst = torch.rand(1).item()\ntorch.seed()\nprint(first, torch.rand(1).item())")
    runs = [project.python("program.py", env={"RNGTRACE_SEED": "1"}).stdout for _ in range(2)]
    assert runs[0] == runs[1] and len(set(runs[0].split())) == 2


def test_a_block_seeds_the_global_streams_that_nobody_has(project):
    project.write("""
        import random, sys, numpy as np, rngtrace
        if sys.argv[1:]:
            random.seed(5), np.random.seed(5)
        for _ in range(2):
            with rngtrace.trace(seed=1):
                print(random.random(), np.random.rand(), np.random.default_rng().random())
        """)
    lines = [project.python("program.py").stdout.splitlines() for _ in range(2)]
    assert lines[0] == lines[1] == [lines[0][0]] * 2
    explicit = project.python("program.py", "seeded").stdout.split()
    assert explicit[:2] == [str(random.Random(5).random()), str(np.random.RandomState(5).rand())]


@pytest.mark.parametrize("seed", [0, 42, 2**70, "text", None])
def test_a_chosen_seed_is_told_from_entropy(seed):
    assert was_just_seeded(random.Random(seed).getstate()[1]) is (seed is not None)


def test_pytest_gives_each_test_its_numbers_in_any_order(project):
    project.write(
        """
        import random, numpy as np, pytest
        SHARED = np.random.default_rng().random()
        @pytest.mark.parametrize("name", "ab")
        def test_it(name):
            print("\\nDREW", name, SHARED, random.random(), np.random.rand(), np.random.default_rng().random())
        """,
        "test_it.py",
    )

    def drawn(*arguments):
        output = project.python("-m", "pytest", "-s", "-p", "no:randomly", "--rngtrace-seed=1", *arguments).stdout
        return [line.split()[2:] for line in output.splitlines() if line.startswith("DREW")]

    both = drawn()
    assert drawn("test_it.py::test_it[b]") == both[1:] and set(both[0]) & set(both[1]) == {both[0][0]}


def test_a_finding_in_an_installed_library_offers_it(project):
    project.write("import random\ndef noise():\n    return random.Random().random()", "site-packages/vendor.py")
    report = project.check("import vendor\nvendor.noise()", env={"PYTHONPATH": "site-packages"})
    assert "rngtrace run --seed" in report["findings"][0]["help"]
    env = {"PYTHONPATH": "site-packages", "RNGTRACE_SEED": "0"}
    assert project.report("check", "--", PYTHON, "program.py", env=env)["verdict"] == "clean"


def test_a_bad_seed_is_refused():
    with pytest.raises(rngtrace.RngtraceError, match="whole number"):
        rngtrace.trace(seed=-1)
