"""Checks of the source's structure that the layers in pyproject.toml can't express. It prints each breach."""

import ast
import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

import grimp
from radon.complexity import cc_visit

from rngtrace.libraries.known import PROFILES

MAX_COMPLEXITY = 20
MAX_TOP_FILES = 10
PACKAGE = Path(__file__).parent.parent / "src" / "rngtrace"
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}


def cycles():
    """Imports inside functions count too."""
    graph = grimp.build_graph("rngtrace", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield f"an import cycle: {' <- '.join(error.args[1])}"


def complex_functions():
    for path, source in SOURCES.items():
        blocks = cc_visit(source)
        while blocks:
            block = blocks.pop()
            blocks += getattr(block, "closures", [])
            if block.complexity > MAX_COMPLEXITY:
                yield f"{path}:{block.lineno}: {block.name} has a complexity of {block.complexity}"


def library_names():
    """The standard library is let off: the rules' examples are written with it. So is pytest, a way in."""
    names = {*PROFILES, "np", "scikit", "dataloader", "rllib", "seedsequence"} - sys.stdlib_module_names - {"pytest"}
    pattern = re.compile(rf"\b({'|'.join(names)})\b", re.IGNORECASE)
    for path, source in SOURCES.items():
        if path.parts[0] in ("rules", "streams", "results", "numerics", "training", "steps", "search", "mending") and (
            name := pattern.search(source)
        ):
            yield f"{path} names {name[0]}; put what it knows in that library's profile"


def crowded_top():
    if (count := sum(path.is_file() for path in PACKAGE.iterdir())) > MAX_TOP_FILES:
        yield f"{count} files are at the top of the package; move one into the folder for its job"


def shared_class_names():
    homes = defaultdict(list)
    for path, source in SOURCES.items():
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path))
    yield from (f"{name} names a type in each of {', '.join(paths)}" for name, paths in homes.items() if len(paths) > 1)


if __name__ == "__main__":
    sys.exit(
        "\n".join([*cycles(), *complex_functions(), *library_names(), *crowded_top(), *shared_class_names()]) or None
    )
