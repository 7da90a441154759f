"""A step, a kind of result, a rule and a library are each added by adding files, as CONTRIBUTING.md shows."""

import re
import shutil
from pathlib import Path

from helpers import NO_SEARCH, ROOT, faults

import rngtrace

DESIGN = (ROOT / "CONTRIBUTING.md").read_text()


def extended_copy(project):
    """The variables that make a process use a copy of the package, with the manual's example files in it."""
    shutil.copytree(Path(rngtrace.__file__).parent, "extended/rngtrace")
    for source, name in re.findall(r"^```python\n(# (\S+)\n.*?)^```", DESIGN, re.DOTALL | re.MULTILINE):
        project.write(source, f"extended/rngtrace/{name}")
    return {"PYTHONPATH": str(project.folder / "extended")}


def test_a_new_step(project):
    env, commands = extended_copy(project), project.folder / "extended/rngtrace/steps/commands.py"
    commands.write_text(commands.read_text().replace('"find_sources"', '"find_sources", "third_run"'))
    report = project.check(
        "import os, random\nprint(random.Random(0).random(), os.environ['RNGTRACE_ATTEMPT'] == '3')", env=env
    )
    assert (report["verdict"], report["reasons"]) == ("inconclusive", ["a third run gave another result"])


def test_a_new_kind_of_result(project):
    source = """
        import os, random, subprocess, sys
        random.Random(0).random()
        for _ in range(int(os.environ["RNGTRACE_ATTEMPT"])):
            subprocess.run([sys.executable, "-c", ""])
        """
    result = project.check(source, *NO_SEARCH, env=extended_copy(project))["result"]
    assert (result["first_difference"], result["values"]) == ("the number of child processes", ["1", "2"])


def test_a_new_rule(project):
    env = extended_copy(project)
    assert "Random(7)" in project.rngtrace("explain", "seed-42", env=env).stdout
    assert faults(project.check("import random\nprint(random.Random(42).random())", env=env)) == [("seed-42", 2)]
    ignored = project.check("import random\nprint(random.Random(42).random())  # rngtrace: ignore[seed-42]", env=env)
    assert (ignored["verdict"], len(ignored["ignored"])) == ("clean", 1)


def test_a_new_library(project):
    project.write(
        """
        import random
        def ticket():
            return random.Random().random()
        def roll():
            return random.random()
        """,
        "site-packages/dice.py",
    )
    source = "import sys\nsys.path.append('site-packages')\nimport dice\ndice.ticket()\ndice.roll()"
    assert faults(project.check(source)) == [("unseeded", 4), ("unseeded", 5)]
    report = project.check(source, env=extended_copy(project))
    assert faults(report) == [("unseeded", 5)] and "ticket numbers" in report["findings"][1]["message"]
    assert report["caveats"] == ["not traced: dice's loaded mode"]
