"""The pytest plugin's options. It loads with every pytest run, so the work is imported only when asked for."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import pytest

_HELD = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rngtrace")
    group.addoption("--rngtrace", action="store_true", help="trace each test, and list findings in the summary")
    group.addoption(
        "--rngtrace-strict", action="store_true", help="also fail a test that draws from an unseeded stream"
    )
    group.addoption("--rngtrace-replay", metavar="RUN", help="give the selected test the randomness of a recorded run")
    group.addoption("--rngtrace-seed", metavar="N", help="derive from N every stream that would come from OS entropy")


def _is_wanted(options: Namespace) -> bool:
    return any(
        getattr(options, name, None) for name in ("rngtrace", "rngtrace_strict", "rngtrace_replay", "rngtrace_seed")
    )


def _hold_hooks(config: pytest.Config, seed: str | None) -> None:
    if not config.stash.get(_HELD, False):
        from rngtrace.testing.seeding import hold_hooks

        config.stash[_HELD] = True
        hold_hooks(config, seed)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Before any conftest, so that a generator made or seeded at import has a known origin.
    if _is_wanted(early_config.known_args_namespace):
        _hold_hooks(early_config, early_config.known_args_namespace.rngtrace_seed)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "reproducible: run the test twice under rngtrace, and fail on a finding or a result that differs"
    )
    if _is_wanted(config.option):
        from rngtrace.testing.tracing import Tracing

        _hold_hooks(config, config.option.rngtrace_seed)
        config.pluginmanager.register(Tracing(config), "rngtrace-tracing")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> Any:
    if item.get_closest_marker("reproducible") is None or item.config.getoption("rngtrace_replay"):
        return None
    from rngtrace.testing.reproducible import run_twice

    run_twice(item, nextitem)
    return True
