"""Run a notebook in a fresh kernel, and print its cells' outputs. As a program, this is what a check then launches.

It is not traced itself, but the kernel inherits the variable that asks for it.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.errors import RngtraceError
from rngtrace.extras import require
from rngtrace.format import CONTEXT_VARIABLE
from rngtrace.inside.record.context import Context
from rngtrace.usercode.notebooks import NOTEBOOK_VARIABLE, Cell, cells_to_run, read_notebook
from rngtrace.usercode.patched import COPIES

_DEFAULT_KERNEL = "python3"


def _kernel_name(path: str) -> str:
    spec: Any = read_notebook(path).get("metadata")
    spec = spec.get("kernelspec") if isinstance(spec, dict) else None
    spec = spec if isinstance(spec, dict) else {}
    if str(spec.get("language", "python")).lower() != "python":
        raise RngtraceError(f"{path} is in {spec['language']}, and only Python can be traced")
    return str(spec.get("name") or _DEFAULT_KERNEL)


def command_for(path: str) -> list[str]:
    if not cells_to_run(path):
        raise RngtraceError(f"{path} has no code to run")
    require("nbclient", "notebook")
    name = _kernel_name(path)
    if name.lower() not in require("jupyter_client.kernelspec", "notebook").find_kernel_specs():
        remedy = "pip install ipykernel"
        if name != _DEFAULT_KERNEL:
            remedy += f" && python -m ipykernel install --user --name {shlex.quote(name)}"
        raise RngtraceError(f"{path} needs the kernel {name!r}, which is not installed: {remedy}")
    return [sys.executable, "-m", __name__, os.path.abspath(path)]


def _shown(output: Any) -> Iterator[str]:
    if output.output_type == "stream":
        yield output.text
    elif output.output_type != "error" and not any("widget" in kind for kind in output.data):
        yield output.data.get("text/plain", "") + "\n"
        # The text of a picture is the same whatever it shows. Other formats hold ids that differ.
        if picture := output.data.get("image/png"):
            yield f"a picture, number {int(xxh3_64_hexdigest(picture.encode()), 16) % 999_983}\n"


def _print_outputs(cell: Cell, outputs: list[Any]) -> None:
    streams = [sys.stderr if output.get("name") == "stderr" else sys.stdout for output in outputs]
    text = {
        stream: "".join(
            part for output, to in zip(outputs, streams, strict=True) if to is stream for part in _shown(output)
        )
        for stream in (sys.stdout, sys.stderr)
    }
    if text[sys.stdout]:
        print(cell.heading, text[sys.stdout].removesuffix("\n"), sep="\n", flush=True)
    for error in (output for output in outputs if output.output_type == "error"):
        lines = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
        text[sys.stderr] += f"{lines}\nrngtrace: cell {cell.number} raised {error.ename}\n"
    print(text[sys.stderr], end="", file=sys.stderr, flush=True)


def _execute(path: str, scratch: str) -> int:
    nbclient, nodes = require("nbclient", "notebook"), require("nbformat", "notebook").v4
    cells, stored = cells_to_run(path), read_notebook(path)["cells"]
    notebook = nodes.new_notebook(cells=[nodes.new_code_cell(cell.code) for cell in cells])
    for cell, node in zip(cells, notebook.cells, strict=True):
        node.metadata.tags = list(stored[cell.number - 1].get("metadata", {}).get("tags", ()))
    client = nbclient.NotebookClient(notebook, kernel_name=_kernel_name(path), shutdown_kernel="graceful")
    client.resources = {"metadata": {"path": os.path.dirname(path)}}
    client.on_cell_executed = lambda cell, cell_index, **_: _print_outputs(cells[cell_index], cell.outputs)
    manager = client.create_kernel_manager()
    if os.name == "posix":  # no port is opened
        manager.transport, manager.ip = "ipc", os.path.join(scratch, "kernel")
    try:
        client.execute(env={**os.environ, NOTEBOOK_VARIABLE: path}, cleanup_kc=True)
    except nbclient.exceptions.CellExecutionError:
        return 1
    except (RuntimeError, OSError) as error:
        print(f"rngtrace: the kernel failed: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    if context := os.environ.get(CONTEXT_VARIABLE):
        COPIES.update(Context.loads(context).patched)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory(prefix="rngtrace-", ignore_cleanup_errors=True) as folder:
        sys.exit(_execute(sys.argv[1], folder))
