"""The `rngtrace` command starts here, before any import that a module in the user's folder could answer."""

from rngtrace.isolation.own_imports import own_imports


def main() -> int:
    with own_imports():
        from rngtrace.cli import main as cli

        return cli.main()
