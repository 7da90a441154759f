"""One of the user's files, and edits to its text.

An edit replaces some characters, which the syntax tree locates. All others stay as they are, and so do the comments, the
encoding and the line ends. A notebook is edited as one text, with a comment between its cells.
"""

from __future__ import annotations

import ast
import io
import json
import re
import tokenize
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rngtrace.usercode.notebooks import cell_file, cells_to_run
from rngtrace.usercode.patched import as_patched
from rngtrace.usercode.syntax import Function, nodes_of

N = TypeVar("N")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_CELL_START = re.compile(r"^# rngtrace: cell (\d+)\n", re.MULTILINE)
_CELL_MAGIC = re.compile(r"(?m)^(# rngtrace: cell \d+\n\s*)(%%(?!time\b)[\s\S]*?)(?=^# rngtrace: cell|\Z)")


class Edit(NamedTuple):
    file: str
    start: int
    end: int
    text: str


def _without_magics(text: str) -> str:
    """Turn a notebook's magics into comments of the same length."""
    text = _CELL_MAGIC.sub(lambda match: match[1] + re.sub(r"(?m)^.", "#", match[2]), text)
    return re.sub(r"(?m)^[%!]", "#", text)


def is_a_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


class Script:
    def __init__(self, file: str, data: bytes, text: str, encoding: str = "utf-8") -> None:
        """`data` is what is on the disk. There are no nodes if the text does not parse."""
        self.file, self.data, self.text, self._encoding = file, data, text, encoding
        self.nodes = nodes_of(_without_magics(text) if self.is_a_notebook else text)
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self._lines: list[str] = _LINE.findall(text)
        self._starts = [0, *accumulate(map(len, self._lines))]

    @classmethod
    def read(cls, file: str) -> Script:
        data = Path(as_patched(file)).read_bytes()
        if file.endswith(".ipynb"):
            cells = (f"# rngtrace: cell {cell.number}\n{cell.source}\n" for cell in cells_to_run(file))
            return cls(file, data, "".join(cells))
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return cls(file, data, data.decode(encoding), encoding)

    @property
    def is_a_notebook(self) -> bool:
        return self.file.endswith(".ipynb")

    @property
    def body(self) -> list[ast.stmt]:
        return self.all(ast.Module)[0].body

    def edited(self, edits: Iterable[Edit]) -> Script | None:
        """Return None if two of them overlap. Insertions at one place keep their order."""
        newline = "\r\n" if self._lines[0].endswith("\r\n") else "\n"
        parts, done = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
            if edit.start < done:
                return None
            parts += [self.text[done : edit.start], re.sub(r"\r?\n", newline, edit.text)]
            done = edit.end
        text = "".join(parts) + self.text[done:]
        return Script(self.file, self._bytes_of(text), text, self._encoding)

    def _bytes_of(self, text: str) -> bytes:
        if not self.is_a_notebook:
            return text.encode(self._encoding)
        notebook, (_, *parts) = json.loads(self.data), _CELL_START.split(text)
        for number, source in zip(parts[::2], parts[1::2], strict=True):
            notebook["cells"][int(number) - 1]["source"] = source.removesuffix("\n")
        return json.dumps(notebook).encode()

    def line_in(self, file: str, line: int) -> int:
        """Return the number here of a line that a frame names, which in a notebook counts from the top of its cell."""
        starts = (each for each in _CELL_START.finditer(self.text) if cell_file(self.file, int(each[1])) == file)
        start = next(starts, None)
        return line + bisect_right(self._starts, start.start()) if start else line

    # Nodes.

    def all(self, kind: type[N]) -> list[N]:
        return [node for node in self.nodes if isinstance(node, kind)]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that it lies in, the innermost first."""
        while node in self._parents:
            yield (node := self._parents[node])

    def function_around(self, node: ast.AST) -> Function | None:
        return next((each for each in self.around(node) if isinstance(each, Function)), None)

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parent(statement)) if isinstance(value, list))
        return next(block for block in fields if statement in block)

    def _offset(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode(errors="ignore"))

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def text_of(self, node: ast.AST) -> str:
        return self.text[self.start(node) : self.end(node)]

    def indent_of(self, node: Any) -> str:
        line: str = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    @property
    def indent_step(self) -> str:
        steps = (self.indent_of(each.body[0]) for each in self.body if isinstance(each, Function | ast.ClassDef))
        return next(filter(None, steps), "    ")

    def _begins_its_line(self, node: ast.stmt | ast.expr | ast.keyword) -> bool:
        return node.col_offset == len(self.indent_of(node)) and not self.text.startswith("elif", self.start(node))

    def statement_of(self, node: ast.AST) -> ast.stmt:
        """Return the innermost statement around it that a line can be put before or after."""
        statements = [each for each in (node, *self.around(node)) if isinstance(each, ast.stmt)]
        return next(filter(self._begins_its_line, statements), statements[-1])

    def has_lines_of_its_own(self, statement: ast.stmt) -> bool:
        rest = self.text[self.end(statement) : self._starts[statement.end_lineno or 0]]
        return self._begins_its_line(statement) and not rest.partition("#")[0].strip()

    # Edits.

    def insert(self, at: int, text: str) -> Edit:
        return Edit(self.file, at, at, text)

    def replace(self, node: ast.AST, text: str) -> Edit:
        return Edit(self.file, self.start(node), self.end(node), text)

    def _indented(self, statement: ast.stmt, text: str) -> str:
        return "".join(f"{self.indent_of(statement) if line else ''}{line}\n" for line in text.split("\n"))

    def before(self, node: ast.AST, text: str) -> Edit:
        """Put lines before a statement, and before the comment that heads it."""
        statement = self.statement_of(node)
        line = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        block = self.block_of(statement)
        earlier = block[: block.index(statement)]
        # Comments at the top of a file are about the file.
        least = (earlier[-1].end_lineno or 0) + 1 if earlier else 2 if block is not self.body else line
        while line > least and re.match(r"\s*#(?! rngtrace: cell)", self._lines[line - 2]):
            line -= 1
        return self.insert(self._starts[line - 1], self._indented(statement, text))

    def after(self, node: ast.AST, text: str) -> Edit:
        statement = self.statement_of(node)
        at, lines = self._starts[statement.end_lineno or 0], self._indented(statement, text)
        return self.insert(at, lines if self.text[at - 1] in "\r\n" else "\n" + lines.removesuffix("\n"))

    def as_a_definition_before(self, statement: ast.stmt, text: str) -> Edit:
        """Put it at the top level, with two blank lines on each side."""
        edit = self.before(statement, f"{text}\n\n")
        earlier = self.text[: edit.start]
        blank_lines = earlier[len(earlier.rstrip()) :].count("\n") - 1
        return edit._replace(text="\n" * max(2 - blank_lines, 0) + edit.text)

    def first_in(self, block: list[ast.stmt]) -> ast.stmt:
        """Return the first statement that does some work."""
        at_work = (
            each for each in block if not isinstance(each, ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom)
        )
        return next((each for each in at_work if not is_a_docstring(each)), block[-1])

    def remove(self, statement: ast.stmt) -> Edit:
        if len(self.block_of(statement)) == 1 or not self.has_lines_of_its_own(statement):
            return self.replace(statement, "pass")
        return Edit(self.file, self._starts[statement.lineno - 1], self._starts[statement.end_lineno or 0], "")

    def lines_of(self, statement: ast.stmt) -> str:
        """Return its text with its comment, and without its indent."""
        lines = self._lines[statement.lineno - 1 : statement.end_lineno]
        return "\n".join(line.removeprefix(self.indent_of(statement)).rstrip("\r\n") for line in lines)

    def add_argument(self, call: ast.Call, text: str) -> Edit:
        """Add it as the last one, on a line of its own if the one before has that."""
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        closing = self.end(call) - 1
        if not given:
            return self.insert(closing, text)
        last = max(given, key=self.start)
        if self.end(last) > closing:  # a generator that shares the call's brackets
            return self.replace(last, f"({self.text_of(last)}, {text})")
        rest = re.sub(r"#.*", lambda comment: " " * len(comment[0]), self.text[self.end(last) : closing])
        end, on_its_own = self.end(last) + rest.rfind(")") + 1, self._begins_its_line(last)
        if on_its_own and "," in rest and last.end_lineno != call.end_lineno:
            return self.insert(self._starts[(call.end_lineno or 0) - 1], f"{self.indent_of(last)}{text},\n")
        return self.insert(end, f",\n{self.indent_of(last)}{text}" if on_its_own and given[1:] else f", {text}")
