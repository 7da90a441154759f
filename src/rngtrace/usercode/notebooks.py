"""Notebook files, and how their cells are named: `analysis.ipynb, cell 2` stands where a file's name would."""

from __future__ import annotations

from typing import Any, NamedTuple

from rngtrace.errors import RngtraceError
from rngtrace.isolation.stdlib import json, re
from rngtrace.usercode.patched import as_patched

NOTEBOOK_VARIABLE = "RNGTRACE_NOTEBOOK"
_CELL_FILE = re.compile(r"(.*\.ipynb), cell ([0-9]{1,9})", re.DOTALL)
_HEADING = re.compile(r"\[cell ([0-9]+)\]")


class Cell(NamedTuple):
    number: int  # among all cells, from 1
    source: str

    @property
    def code(self) -> str:
        """As it is run. IPython would drop blank lines at the top, and hide the lines under `%%time`."""
        blank = re.match(r"(?:[ \t]*\n)*", self.source)[0]  # type: ignore[index]
        rest = re.sub(r"^%%time[ \t]*\n", "#\n", self.source[len(blank) :])
        # A comment would keep IPython from seeing another cell magic, or an indent to remove.
        return self.source if rest.startswith(("%%", " ", "\t")) else "#\n" * blank.count("\n") + rest

    @property
    def heading(self) -> str:
        """What is printed above its output."""
        return f"[cell {self.number}]"


def read_notebook(path: str) -> dict[str, Any]:
    try:
        with open(as_patched(path), "rb") as file:
            notebook = json.load(file)
    except OSError as error:
        raise RngtraceError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise RngtraceError(f"{path} is not a notebook: {error}") from None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise RngtraceError(f"{path} is not a notebook of format 4; open it in Jupyter and save it again")
    return notebook


def cells_to_run(path: str) -> list[Cell]:
    try:
        cells = [
            Cell(number, "".join(cell["source"]).replace("\r\n", "\n"))
            for number, cell in enumerate(read_notebook(path)["cells"], 1)
            if cell["cell_type"] == "code" and "skip-execution" not in cell.get("metadata", {}).get("tags", ())
        ]
    except (KeyError, TypeError, AttributeError):
        raise RngtraceError(f"{path} has a damaged cell; open it in Jupyter and save it again") from None
    return [cell for cell in cells if cell.source.strip()]


def cell_file(path: str, number: int) -> str:
    return f"{path}, cell {number}"


def split_cell_file(file: str) -> tuple[str, int | None]:
    """The file on disk, and the cell's number if it is one."""
    match = _CELL_FILE.fullmatch(file)
    return (match[1], int(match[2])) if match else (file, None)


def cell_source(file: str) -> str:
    """Nothing, if `file` names no cell that is still there."""
    path, number = split_cell_file(file)
    try:
        return next((cell.source for cell in cells_to_run(path) if cell.number == number), "") if number else ""
    except RngtraceError:
        return ""


def place_in_output(output: str, line: int) -> tuple[int, int] | None:
    """The cell that printed this line of a notebook's output, and which of its lines it is."""
    lines = output.split("\n")[:line]
    headings = ((index, _HEADING.fullmatch(text)) for index, text in reversed(list(enumerate(lines, 1))))
    found = next(((int(match[1]), max(line - index, 1)) for index, match in headings if match), None)
    return found if _HEADING.match(output) else None
