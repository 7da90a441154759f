"""Switch the hooks on for a pytest session; with `--rngtrace-seed`, also for what is made while tests are collected."""

from __future__ import annotations

from dataclasses import replace

import pytest

from rngtrace import folders
from rngtrace.errors import RngtraceError
from rngtrace.inside.record.context import configure, parse_seed
from rngtrace.inside.tracing.session import session


def hold_hooks(config: pytest.Config, seed: str | None) -> None:
    session.hold(fresh=True)
    config.add_cleanup(session.release)
    if seed is None:
        return
    try:
        context = replace(configure("seeds", seed=parse_seed(seed)), stores=False, strict=False)
        block = session.open_block(folders.until_exit(), context)
    except RngtraceError as error:
        raise pytest.UsageError(f"rngtrace: {error}") from None
    config.add_cleanup(lambda: session.close_block(block, failed=False))
