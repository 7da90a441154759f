"""Write a library's names as the user's file does, and keep its imports in step with a patch.

A template has whole names in backticks: "`random.seed`({})". They stay marked in the text of an edit until all edits
to a file are known. Then each is shortened by the imports that the file has, and an import is added for the others.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence

from rngtrace.libraries.known import USUAL_ALIASES
from rngtrace.mending.scopes import bindings_in, names_in
from rngtrace.mending.script import Edit, Script, is_a_docstring

_Import = ast.Import | ast.ImportFrom
_MARK = "\0"  # which no Python source can hold
_MARKED = re.compile(f"{_MARK}([\\w.]+){_MARK}")


def code(template: str, *parts: object) -> str:
    return template.replace("`", _MARK).format(*parts)


def first_name_in(template: str) -> str:
    return template.split("`")[1]


def _bound_by(statement: _Import) -> Iterator[tuple[str, str]]:
    """Yield each name that it binds, with the whole name of what that stands for."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, f"{'.' * statement.level}{statement.module}.{alias.name}"
        else:
            package = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (package, package)


def _imports_at(script: Script, at: int) -> dict[str, str]:
    """Return what has been imported by the time that the code at an offset runs."""
    is_in_a_function = any(script.start(each) < at <= script.end(each) for each in script.all(ast.FunctionDef))
    found: dict[str, str] = {}
    for statement in (node for node in script.nodes if isinstance(node, _Import)):
        function, is_earlier = script.function_around(statement), script.start(statement) < at
        if (is_earlier and at <= script.end(function)) if function else (is_earlier or is_in_a_function):
            found.update(_bound_by(statement))
    return found


def whole_name(script: Script, node: ast.expr) -> str:
    """Return `a.b.c` with its first name as it was imported."""
    first, dot, rest = ast.unparse(node).partition(".")
    return _imports_at(script, script.start(node)).get(first, first) + dot + rest


def _shortened(name: str, imported: dict[str, str]) -> str | None:
    fitting = [short for short, whole in imported.items() if f"{name}.".startswith(f"{whole}.")]
    short = max(fitting, key=lambda short: len(imported[short]), default=None)
    return short and short + name.removeprefix(imported[short])


def _module_of(statement: _Import) -> str:
    return statement.names[0].name if isinstance(statement, ast.Import) else statement.module or ""


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _import(script: Script, package: str, alias: str, needed_at: int) -> Edit:
    """Put it where isort would: the standard library's first, and in the order of the alphabet."""
    text = f"import {package}" + (f" as {alias}" if alias != package else "")
    body = [each for each in script.body if not (isinstance(each, ast.ImportFrom) and each.module == "__future__")]
    earlier = [each for each in body if isinstance(each, _Import) and script.start(each) < needed_at]
    alike = [each for each in earlier if _is_standard(_module_of(each)) == _is_standard(package)]
    for each in alike:
        if isinstance(each, ast.ImportFrom) or _module_of(each) > package:
            return script.before(each, text)
    if alike:
        return script.after(alike[-1], text)
    if earlier and not _is_standard(package):
        return script.after(earlier[-1], f"\n{text}")
    return script.before(next(each for each in (*earlier, *body) if not is_a_docstring(each)), f"{text}\n")


def _import_from(script: Script, module: str, needed_at: int) -> ast.ImportFrom | None:
    """Return the line by which the file takes single names from a module."""
    earlier = (each for each in script.body if isinstance(each, ast.ImportFrom) and script.start(each) < needed_at)
    return next(
        (each for each in earlier if each.module == module and not each.level and each.names[0].name != "*"), None
    )


def _spelt_out(script: Script, edits: Sequence[Edit]) -> list[Edit]:
    added: dict[str, Edit] = {}
    taken = bindings_in(script.nodes[0])
    used = {*taken, *names_in(script.nodes[0]), *(each.arg for each in script.all(ast.arg))}

    def spell(name: str, at: int) -> str:
        if short := _shortened(name, _imports_at(script, at)):
            return short
        module, _, last = name.rpartition(".")
        if last not in used and (statement := _import_from(script, module, at)):
            added.setdefault(name, script.insert(script.end(statement.names[-1]), f", {last}"))
            return last
        package = name.partition(".")[0]
        alias = USUAL_ALIASES.get(package, package)
        alias = f"{package}_module" if alias in taken else alias
        if package not in added:
            added[package] = _import(script, package, alias, at)
        return alias + name.removeprefix(package)

    def spelt(edit: Edit) -> Edit:
        return edit._replace(text=_MARKED.sub(lambda marked: spell(marked[1], edit.start), edit.text))

    in_order = list(map(spelt, sorted(edits, key=lambda edit: edit.start)))
    return [*(added[package] for package in sorted(added)), *in_order]


def _unused_imports(before: Script, after: Script) -> Iterator[Edit]:
    """Only the standard library's, such as a `time` that gave the seed. Others may be imported for their effects."""
    unused = names_in(before.nodes[0]) - names_in(after.nodes[0])
    for statement in (each for each in after.body if isinstance(each, _Import)):
        bound = zip(statement.names, _bound_by(statement), strict=True)
        kept = [alias for alias, (name, whole) in bound if name not in unused or not _is_standard(whole)]
        if kept and kept != statement.names:
            start, end = after.start(statement.names[0]), after.end(statement.names[-1])
            yield Edit(after.file, start, end, ", ".join(map(after.text_of, kept)))
        elif not kept:
            edit = after.remove(statement)
            is_a_paragraph = not after.text[: edit.start].split("\n")[-2:][0].strip()
            blank = re.match(r"\r?\n", after.text[edit.end :])
            yield edit._replace(end=edit.end + blank.end()) if blank and is_a_paragraph else edit


def with_edits(script: Script, edits: Sequence[Edit]) -> Script | None:
    """Return None if they don't fit together, or the result is no Python."""
    edited = script.edited(_spelt_out(script, edits))
    return edited.edited(_unused_imports(script, edited)) if edited and edited.nodes else None
