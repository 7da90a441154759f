"""Native vector envs, whose generators can't be traced. An experiment can give their first reset a seed."""

from __future__ import annotations

from itertools import count
from types import FunctionType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.format.pins import Switch
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.sources.sites import LiveSite, site_here
from rngtrace.isolation.stdlib import inspect

_SEED_STEP = 1 << 16  # more than any has envs


class _FirstResets:
    """Each env has a site where it is made. That gets a reading, and a second site, if its first reset has no seed."""

    def __init__(self) -> None:
        self._never_reset: dict[int, LiveSite | None] = {}
        self._seeds = count(0, _SEED_STEP)

    def wrap_constructor(self, original: Any) -> Any:
        def __init__(env: Any, /, *args: Any, **kwargs: Any) -> None:
            site = site_here(SourceKind.ENV, type(env).__name__)
            try:
                original(env, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            self._never_reset[id(env)] = site

        return __init__

    def wrap_reset(self, original: Any) -> Any:
        def reset(env: Any, /, *args: Any, **kwargs: Any) -> Any:
            made = self._never_reset.pop(id(env), None)
            if made and not args and kwargs.get("seed") is None:
                made.log(1)
                site_here(SourceKind.ENV, "reset")
                if Switch.ENV_SEEDS in made.pins.switches:
                    kwargs = {**kwargs, "seed": next(self._seeds)}
            try:
                return original(env, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return reset


_first_resets = _FirstResets()


def watch_first_reset(cls: type, patches: Patches) -> None:
    constructor, reset = vars(cls).get("__init__"), vars(cls).get("reset")
    if recorder.pins.sources.experiment and isinstance(constructor, FunctionType) and isinstance(reset, FunctionType):
        if "seed" in inspect.signature(reset).parameters:
            patches.replace(cls, "__init__", _first_resets.wrap_constructor)
            patches.replace(cls, "reset", _first_resets.wrap_reset)
