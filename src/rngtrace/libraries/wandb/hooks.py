"""Note what is logged to Weights & Biases, and keep it off in a check's later runs, whatever mode is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from rngtrace.format.notes import Note
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import in_later_runs, observe
from rngtrace.inside.record.metrics import noting_metrics
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import unlocked

_SHORTEST_NAME = 8  # a shorter one is the user's own, and may also be a part of a result
_IN_LIGHTNINGS_BARS = ("v_num=", "v_num: ")  # what they put before the end of the id


@unlocked
def _note_names(run: Any, *arguments: Any) -> None:
    """Programs print these, and name folders by them."""
    identifier = getattr(run, "id", None)
    for name in (identifier, getattr(run, "name", None)):
        if isinstance(name, str) and len(name) >= _SHORTEST_NAME:
            note(Note.NAME, name)
    if isinstance(identifier, str):
        for label in _IN_LIGHTNINGS_BARS:
            note(Note.NAME, label + identifier[-4:])


def _logged(*args: Any, data: Any = None, **_: Any) -> list[Any]:
    """Return the dict, whether or not the run comes before it."""
    return [each for each in (*args, data) if isinstance(each, Mapping)]


def _patch(wandb: Any, patches: Patches) -> None:
    watched: list[object] = []

    @unlocked
    def watch_the_log(run: Any, *arguments: Any) -> None:
        """A run that is switched off has a `log` of its own: on a subclass, or in older versions on itself."""
        owner = next(each for each in (run, *type(run).__mro__) if "log" in vars(each))
        if not any(each is owner for each in watched):
            watched.append(owner)
            is_the_global_one = wandb.log == run.log
            patches.wrap(owner, "log", noting_metrics(_logged))
            if is_the_global_one:
                wandb.log = run.log

    def wrap_init(original: Any) -> Any:
        return observe(after=watch_the_log)(observe(after=_note_names)(in_later_runs(mode="disabled")(original)))

    patches.wrap(wandb, "init", wrap_init)


def install(wandb: ModuleType, patches: Patches, fresh: bool) -> None:
    if hasattr(wandb, "init"):  # its own output folder has its name, and can be imported too
        patches.once_results_count(lambda: _patch(wandb, patches))
