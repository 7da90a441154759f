"""The manual's examples and the notebook really run, and print what is shown."""

import re
import shlex
import shutil

import pytest
from helpers import EXAMPLES, PYTHON, ROOT, needs

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
NUMBERS_THAT_VARY = re.compile(r"\d+\.\d+|\d,\d{3}")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def session(page, text):
    library = "torch" if re.search("examples/(resume|ranks|port)", text) else "numpy"
    return pytest.param(text, id=page.stem, marks=needs(library))


@pytest.mark.parametrize("text", [session(page, text) for page in PAGES for text in blocks(page, "console")])
def test_a_session_prints_what_is_shown(project, text):
    """A line of three dots stands for lines that are left out."""
    shutil.copytree(EXAMPLES, "examples")
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", text):
        command = re.sub(r"\bpython\b", PYTHON, command)
        words = shlex.split(command)
        result = project.rngtrace(*words[1:]) if words[0] == "rngtrace" else project.execute("sh", "-c", command)
        assert result.returncode in (0, 1) and "rngtrace: error" not in result.stderr, command
        printed = NUMBERS_THAT_VARY.sub("N", result.stdout + result.stderr)
        assert [part for part in NUMBERS_THAT_VARY.sub("N", shown).split("...\n") if part not in printed] == []


def test_the_readmes_script_differs_until_it_is_fixed(project):
    shutil.copy(EXAMPLES / "bandit.py", "bandit.py")
    assert project.python("bandit.py").stdout != project.python("bandit.py").stdout
    assert project.rngtrace("check", "--fix", "--", PYTHON, "bandit.py").returncode == 0
    assert project.python("bandit.py").stdout == project.python("bandit.py").stdout


def test_the_python_example(project):
    (source,) = blocks(ROOT / "docs" / "reference.md", "python")
    result = project.python(project.write(source))
    assert result.stdout.count("error[unseeded]") == 2 and result.returncode == 0, result.stderr


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text()) if page.suffix == ".md" else []
    return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}


def test_links_lead_somewhere():
    found = ((page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()))
    links = [(page.parent / file if file else page, anchor) for page, (file, anchor) in found]
    assert links and [link for link in links if not link[0].exists() or link[1] not in anchors_in(link[0])] == []


@needs("nbclient")
def test_the_notebook(project):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "notebooks" / "one_seed_two_results.ipynb", 4)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text") or output["data"].get("text/html", "") for output in outputs)
    assert "return learn(env, ReplayBuffer())" in text and "the same in both runs" in text
    assert "seed-ignored" in text
    assert "these 2 causes explain everything" in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
