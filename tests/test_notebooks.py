"""`rngtrace check FILE.ipynb`."""

import json

import pytest
from helpers import needs

needs_a_kernel = needs("ipykernel")


def write(project, *sources, name="analysis.ipynb", kernel="python3"):
    cells = [
        {
            "cell_type": "markdown" if source.startswith("# ") else "code",
            "metadata": {},
            "source": source.splitlines(True),
        }
        for source in sources
    ]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": {"name": kernel}}, "cells": cells}
    return project.write(json.dumps(notebook), name)


@needs_a_kernel
def test_a_finding_has_its_cell_line_and_source_and_the_file_is_left_alone(project):
    path = write(
        project,
        "# A title",
        "import numpy as np\nprint('loaded')",
        "",
        "\n%%time\nrng = np.random.default_rng()",
        "other = np.random.default_rng()  # rngtrace: ignore\nother.random();",
        "rng.random()",
    )
    before = path.read_bytes()
    result = project.rngtrace("check", "analysis.ipynb", "--max-runs", "2")
    assert result.returncode == 1
    assert "--> analysis.ipynb, cell 4, line 3\n  3 | rng = np.random.default_rng()" in result.stdout
    assert "first at    line 1 of cell 6's output" in result.stdout
    assert "faulty: 1 error" in result.stdout and "1 ignored" in result.stdout
    assert path.read_bytes() == before
    annotation = project.rngtrace("audit", "--format", "github", next(project.folder.glob(".rngtrace/*/run-1"))).stdout
    assert "file=analysis.ipynb,line=1," in annotation and "cell 4, line 3" in annotation


@needs_a_kernel
def test_a_seeded_notebook_is_clean_and_runs_in_its_own_folder(project):
    project.write("3", "my work/data.txt")
    cells = "import numpy as np\nnp.random.seed(int(open('data.txt').read()))", "print('é', object())\nnp.random.rand()"
    write(project, *cells, name="my work/a b.ipynb")
    assert project.report("check", "my work/a b.ipynb")["verdict"] == "clean"


@needs_a_kernel
def test_the_search_names_a_line_of_a_cell(project):
    write(project, "import random\nrandom.seed(0)", "x = random.random()\nnames = list(set('abcdefghijkl'))", "names")
    (finding,) = (f for f in project.report("check", "analysis.ipynb")["findings"] if f["severity"] != "note")
    assert (finding["source"]["kind"], finding["source"]["line"]) == ("set-order", 2)
    assert finding["source"]["file"].endswith("analysis.ipynb, cell 2")


@needs_a_kernel
def test_a_cell_that_raises_is_not_clean(project):
    write(project, "import random\nrandom.seed(0)\nrandom.random()", "1 / 0")
    report = project.report("check", "analysis.ipynb")
    assert report["verdict"] == "inconclusive"
    assert "cell 2 raised ZeroDivisionError" in report["stderr"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("<<<<<<< HEAD", "is not a notebook"),
        ('{"worksheets": []}', "not a notebook of format 4"),
        ('{"cells": [3]}', "damaged cell"),
        ('\ufeff{"cells": []}', "no code to run"),
    ],
)
def test_a_bad_file(project, text, message):
    if text:
        (project.folder / "bad.ipynb").write_bytes(text.encode())
    result = project.rngtrace("check", "bad.ipynb")
    assert result.returncode == 2 and message in result.stderr


@needs_a_kernel
def test_a_missing_kernel_gets_the_command_that_installs_it(project):
    write(project, "1", kernel="my env")
    assert "python -m ipykernel install --user --name 'my env'" in project.rngtrace("check", "analysis.ipynb").stderr


def test_a_missing_extra_gets_the_command_that_installs_it(project):
    write(project, "1")
    project.write("raise ImportError", "nbclient.py")
    assert "pip install 'rngtrace[notebook]'" in project.rngtrace("check", "analysis.ipynb").stderr


@needs_a_kernel
def test_a_kernel_that_hangs_on_its_way_out_leaves_a_whole_trace(project):
    """A start-up file stands in for the kernel's own exit handler, which hangs only now and then."""
    project.write("import atexit, time\natexit.register(time.sleep, 60)", "ipython/profile_default/startup/hang.py")
    write(project, "import atexit, random\nrandom.seed(0)\natexit.register(random.random);", "random.random()")
    report = project.report("check", "analysis.ipynb", env={"IPYTHONDIR": str(project.folder / "ipython")})
    assert (report["verdict"], report["reasons"], report["draws"]) == ("clean", [], 2)
