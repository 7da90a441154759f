"""The order of completion in `ray.wait`."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from rngtrace.format.events import SourceKind
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.sources.completion import first_done
from rngtrace.inside.record.sources.sites import site_here


def _wrap_wait(original: Any) -> Any:
    def wait(*args: Any, **options: Any) -> Any:
        tasks, wanted = args[0] if len(args) == 1 else None, options.get("num_returns", 1)
        leaves_a_choice = type(tasks) is list and type(wanted) is int and 0 < wanted < len(tasks)
        if not (tasks and leaves_a_choice and (site := site_here(SourceKind.COMPLETION_ORDER, "ray.wait"))):
            return original(*args, **options)

        def done_of(some: Sequence[Any] | None) -> Any:
            if some is None:
                return original(tasks, **options)[0]
            patience = options.get("timeout") if site.pins.experiment else None  # a replay knows that they were done
            return original(list(some), **{**options, "num_returns": len(some), "timeout": patience})[0]

        done = first_done(site, tasks, wanted, done_of)
        return done, [task for task in tasks if task not in done]

    return wait


def install(ray: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap_everywhere({ray.wait: _wrap_wait})
