"""The `rngtrace` command starts here, before any import that a module in the user's folder could answer."""

import gc

from rngtrace.isolation.own_imports import own_imports

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # modules and traces are many objects, of which few become garbage


def main() -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with own_imports():
        from rngtrace.cli import main as cli

        status = cli.main()
    gc.freeze()  # or the interpreter would go through every trace once more as it ends
    return status
