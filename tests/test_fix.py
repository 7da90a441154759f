"""`check --diff` and `--fix`: what is proved, what is refused, and what happens to the user's files."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from helpers import PYTHON, before_and_after, faults, needs

UNSEEDED = "import random\nprint(random.Random().random())\n"
SEEDED = UNSEEDED.replace("Random()", "Random(42)")


def case(name, marked, library="numpy"):
    return pytest.param(marked, id=name, marks=needs(library))


MENDED = [
    case(
        "a set, and hash()",
        """
        + import hashlib
          import random

          names = [f"name {number}" for number in range(20)]
          random.seed(0)
        - print(random.sample(list(set(names)), 5))
        - print(max(names, key=hash))
        + print(random.sample(sorted(set(names)), 5))
        + print(max(names, key=lambda value: int(hashlib.sha256(str(value).encode()).hexdigest()[:15], 16)))
        """,
    ),
    case(
        "items that can't be sorted",
        """
          import enum
          Colour = enum.Enum("Colour", "red green blue cyan pink teal")
        - for colour in set(list(Colour) * 2):
        + for colour in dict.fromkeys(list(Colour) * 2):
              print(colour.value * 10 ** len(colour.name), end=" ")
        """,
    ),
    case(
        "two lines that count on one order",
        """
          words = set("abcdefghij")
        - numbers = {word: number for number, word in enumerate(words)}
        - letters = [word for word in words]
        + numbers = {word: number for number, word in enumerate(sorted(words))}
        + letters = [word for word in sorted(words)]
          assert all(letters[numbers[word]] == word for word in "abc")
          print(numbers["a"], numbers["b"], numbers["c"])
        """,
    ),
    pytest.param(
        """
          import os, pathlib, tempfile
          with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
              turn = int(os.environ["RNGTRACE_ATTEMPT"])
              for name in "abcdefghijklmnopq"[turn:] + "abcdefghijklmnopq"[:turn]:
                  pathlib.Path(folder, name).touch()
        -     print(os.listdir(folder)[:3])
        +     print(sorted(os.listdir(folder))[:3])
        """,
        id="a listing",
        marks=pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a file system that lists files by age"),
    ),
    case(
        "a seed from hash()",
        """
          import random
        + import zlib

          def stream(name: str):
        -     return random.Random(hash(name))
        +     return random.Random(zlib.crc32(name.encode()))

          print(stream("train").random())
        """,
    ),
    case(
        "too late, and only if it is not zero",
        """
          import random
          seed = 0
        + if seed is not None:
        +     random.seed(seed)
          data = random.random()
        - if seed:
        -     random.seed(seed)
          print(data, random.random())
        """,
    ),
    case(
        "an env beside a generator that has the seed",
        """
          import gymnasium as gym, numpy as np
          def main(seed):
              print(np.random.default_rng(seed).random())
        -     print(gym.make("CartPole-v1").reset())
        +     print(gym.make("CartPole-v1").reset(seed=seed + 1000))
          main(seed=int("5"))
        """,
        "gymnasium",
    ),
    case(
        "a cause behind a cause",
        """
          import gymnasium as gym

          class Env(gym.Env):
              def reset(self, *, seed=None, options=None):
        +         super().reset(seed=seed)
                  return self.np_random.random(), {}

          env, seed = Env(), 3
        - print(env.reset())
        + print(env.reset(seed=seed))
        """,
        "gymnasium",
    ),
    case(
        "a loop's counter that is not enough",
        """
          import random

          def episodes(seed):
              for episode in range(2):
        -         yield random.Random().random()
        +         yield random.Random(random.getrandbits(32)).random()

          random.seed(1)
          print([*episodes(1)])
          print([*episodes(1)])
        """,
    ),
    case(
        "an estimator in a pool",
        """
          from sklearn.ensemble import ExtraTreesRegressor
          from sklearn.model_selection import cross_val_score
          import joblib
          joblib.parallel_config("multiprocessing")
          rows = [[n, n * 7 % 11] for n in range(40)]
        - forest = ExtraTreesRegressor(2, max_depth=2)
        + forest = ExtraTreesRegressor(2, max_depth=2, random_state=42)
          print(cross_val_score(forest, rows, range(40), cv=4, n_jobs=2))
        """,
        "sklearn",
    ),
    case(
        "a loader's workers",
        """
          import random
          import torch

          class Rows(list):
              def __getitem__(self, index):
                  return self.rng.random()

              def __init__(self):
                  self += range(4)
                  self.rng = random.Random(0)

          torch.manual_seed(0)
        - print(list(torch.utils.data.DataLoader(Rows(), num_workers=2)))
        +
        +
        + def seed_worker(worker_id):
        +     torch.utils.data.get_worker_info().dataset.rng = random.Random(torch.initial_seed() % 2**32)
        +
        +
        + print(list(torch.utils.data.DataLoader(Rows(), num_workers=2, worker_init_fn=seed_worker)))
        """,
        "torch",
    ),
    case(
        "ranks with one dropout and one order",
        """
          import tempfile, torch, torch._dynamo  # or each rank would import it
          from torch import distributed, nn
          from torch.utils.data import DataLoader, DistributedSampler

          def train(rank, seed):
              torch.manual_seed(seed)
              model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 1)))
              rows, optimizer = torch.randn(32, 4), torch.optim.SGD(model.parameters(), 0.1)
              loader = DataLoader(rows, 4, sampler=DistributedSampler(rows))
        +     torch.manual_seed(seed + 1000 * rank)
              for epoch in range(3):
        +         loader.sampler.set_epoch(epoch)
                  for batch in loader:
                      model(batch).mean().backward()
                      optimizer.step()

          def main(rank):
              distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
              train(rank, 1)
              distributed.barrier()
              distributed.destroy_process_group()

          import torch._dynamo
          with tempfile.TemporaryDirectory() as folder:
              torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
        """,
        "torch",
    ),
]


@pytest.mark.parametrize("marked", MENDED)
def test_it_is_mended(project, marked):
    before, after = before_and_after(marked)
    report = project.check(before, "--fix")
    assert (project.folder / "program.py").read_text() == after, report["stderr"]
    assert (report["verdict"], faults(report), report["patch"]["applied"]) == ("clean", [], True)
    if "random_state=" in after:
        (help,) = (finding["help"] for finding in report["patch"]["mends"])
        assert help.startswith("pass random_state=") and "run --seed" not in help


def test_the_programs_own_seed_still_reaches_everything(project):
    project.write("""
        import argparse, random, time, numpy as np
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int, default=0)
        args = parser.parse_args()
        first, second = random.Random(), random.Random()
        agents = [np.random.RandomState() for _ in range(3)]
        clocked = np.random.default_rng(time.time_ns())
        print(first.random(), second.random(), [each.rand() for each in agents], np.random.rand(), clocked.random())
    """)
    assert project.report("check", "--fix", "--", PYTHON, "program.py")["verdict"] == "clean"
    assert project.report("check-seeds", "--", PYTHON, "program.py", "--seed", "{seed}")["verdict"] == "clean"
    numbers = re.findall(r"0\.\d+", project.python("program.py").stdout)
    assert len(set(numbers)) == 7


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_diff_is_all_that_is_printed_and_fits_a_file_as_it_was_saved(project):
    before = '# coding: latin-1\r\nimport random\r\n\r\ndef f():\r\n\tprint(ascii("\xe9"), random.random())\r\nf()'
    after = before.replace("\r\nf()", "\r\nrandom.seed(42)\r\nf()")
    path = project.folder / "my program.py"
    path.write_bytes(before.encode("latin-1"))
    path.chmod(0o750)
    untouched = path.stat().st_ctime_ns
    hint = project.rngtrace("check", "-o", "runs", "--", PYTHON, path.name).stderr.rpartition("apply it): ")[2]
    assert shlex.split(hint) == ["rngtrace", "check", "--diff", "--", PYTHON, path.name]
    printed = subprocess.run([PYTHON, "-m", *shlex.split(hint)], capture_output=True)
    assert (printed.returncode, path.stat().st_ctime_ns) == (1, untouched)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=printed.stdout, check=True)
    assert path.read_bytes() == after.encode("latin-1")
    path.write_bytes(before.encode("latin-1"))
    path.chmod(0o750)
    assert project.rngtrace("check", "--fix", "--", PYTHON, path.name).returncode == 0
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after.encode("latin-1"), 0o750)


def test_a_module_is_tried_in_every_process_and_leaves_no_bytecode_behind(project):
    project.write("import random\ndef draw():\n    return random.Random().random()\n", "noise.py")
    (project.folder / "noise.py").write_bytes(b"\xef\xbb\xbf" + (project.folder / "noise.py").read_bytes())
    source = """
        import multiprocessing, random, noise
        def work():
            print(noise.draw(), random.Random().uniform(1, 2), __file__)
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start(), worker.join()
    """
    patch = project.check(source, "--diff", env={"PYTHONDONTWRITEBYTECODE": ""})["patch"]
    assert sorted(map(os.path.basename, patch["files"])) == ["noise.py", "program.py"] and patch["verdict"] == "clean"
    assert len({project.python("-c", "import noise; print(noise.draw())").stdout for _ in range(2)}) == 2


def test_a_file_that_pytest_would_rewrite(project):
    project.write("import random\ndef test():\n    assert print(random.Random().random()) is None\n", "test_it.py")
    command = [PYTHON, "-m", "pytest", "-qs", "-p", "no:randomly", "-p", "no:hypothesispytest", "test_it.py"]
    report = project.report(
        "check", "--diff", "--result", r"^0\.", "--", *command, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert "+    assert print(random.Random(42)" in report["patch"]["diff"]


def test_a_file_that_has_changed_meanwhile_is_left(project):
    project.write(
        f"import os\nif os.environ['RNGTRACE_ATTEMPT'] == '5': open(__file__, 'a').write('# mine\\n')\n{UNSEEDED}"
    )
    report = project.report("check", "--fix", "--keep", "program.py", "--", PYTHON, "program.py")
    assert (report["verdict"], report["patch"]["obstacle"]) == (
        "faulty",
        "program.py has changed since the check began",
    )
    assert (project.folder / "program.py").read_text().endswith(f"{UNSEEDED}# mine\n")


@pytest.mark.parametrize(
    ("source", "flags", "why"),
    [
        (UNSEEDED, ["--max-runs", "4"], "--max-runs left no runs"),
        (f"{UNSEEDED}raise SystemExit(3)\n", [], "the program fails, with it as without"),
        (UNSEEDED.replace("Random()", "Random(*[])"), [], "no edit is known"),
        (
            f"{UNSEEDED}import linecache\nassert 'Random()' in linecache.getline(__file__, 2)\n",
            [],
            "the program then failed",
        ),
    ],
    ids=["no runs left", "a program that fails", "no edit", "an edit that breaks it"],
)
def test_what_is_not_proved_is_not_applied(project, source, flags, why):
    report = project.check(source, "--fix", *flags)
    assert why in report["findings"][0]["why_no_patch"] and "patch" not in report
    assert (project.folder / "program.py").read_text() == source


def test_a_timer_is_left_and_the_rest_is_mended(project):
    project.write(f"{UNSEEDED}import time\nprint(int(time.time() * 1e7) % 99991)\n")
    done = project.rngtrace("check", "--fix", "--result", ".", "--", PYTHON, "program.py")
    assert done.returncode == 1 and (project.folder / "program.py").read_text().startswith(SEEDED)
    assert re.search(
        r"(?s)fixed\[unseeded\].*\+print.*error\[result-differs\].*no patch: .* the clock's place", done.stdout
    )


@needs("matplotlib")
def test_the_patch_is_in_sarif_and_on_the_page(project):
    project.write(UNSEEDED + "# <b>\n")
    sarif = json.loads(
        project.rngtrace("check", "--diff", "--format=sarif", "-o", "runs", "--", PYTHON, "program.py").stdout
    )
    ((change,),) = (fix["artifactChanges"] for fix in sarif["runs"][0]["results"][0]["fixes"])
    region = {"startLine": 2, "startColumn": 1, "endLine": 3, "endColumn": 1}
    assert change["replacements"] == [{"deletedRegion": region, "insertedContent": {"text": SEEDED.partition("\n")[2]}}]
    project.rngtrace("report", "runs", "-o", "page.html")
    page = (project.folder / "page.html").read_text()
    assert "+print(random.Random(42).random())" in page and "# &lt;b&gt;" in page


def test_sarif_escapes_braces_and_names_no_file_for_code_on_the_command_line(project):
    code = "import random\nfor _ in range(3): print(random.Random('{a}').random())"
    done = project.rngtrace("check", "--format=sarif", "--", PYTHON, "-c", code)
    (result,) = json.loads(done.stdout)["runs"][0]["results"]
    assert "seed '{{a}}'" in result["message"]["text"] and result["locations"] == [] and "--diff" not in done.stderr


@needs("nbclient")
def test_a_notebook_gets_the_new_text_of_its_cells(project):
    sources = ["import random\n%precision 9\nseed = 5", "rng = random.Random()\nrng.random()"]
    cells = [{"cell_type": "code", "source": each, "metadata": {}, "outputs": []} for each in sources]
    path = project.write(json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 4, "metadata": {}}), "n.ipynb")
    before, done = path.read_text(), project.rngtrace("check", "--fix", "n.ipynb")
    assert "# n.ipynb, cell 2 should read:\nrng = random.Random(seed)\nrng.random()\n" in done.stdout
    assert (done.returncode, path.read_text()) == (1, before)
