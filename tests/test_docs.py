"""The README's examples and the notebook really run."""

import re
import shlex
import shutil

from helpers import EXAMPLES, PYTHON, ROOT, needs

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


def test_the_python_example(project):
    (source,) = blocks("python")
    result = project.python(project.write(source))
    assert result.stdout.count("error[unseeded]") == 2 and "`seed` is left as None" in result.stdout, result.stderr


@needs("matplotlib")
def test_the_commands(project):
    shutil.copytree(EXAMPLES, "examples")
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("rngtrace")]
    assert len(lines) >= 6
    for line in lines:
        words = [re.sub(r"^python\b", PYTHON, word) for word in shlex.split(line, comments=True)[1:]]
        result = project.rngtrace(*words)
        assert result.returncode in (0, 1) and "rngtrace: error" not in result.stderr, line


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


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
