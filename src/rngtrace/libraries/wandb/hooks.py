"""Keep Weights & Biases off in a check's later runs, even if the program asks for `mode="online"`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.format.notes import Note
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import in_later_runs, observe
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import unlocked

_SHORTEST_NAME = 8  # a shorter one is the user's own, and may also be a part of a result


@unlocked
def _note_names(run: Any, *arguments: Any) -> None:
    """Programs print these, and name folders by them."""
    for name in (getattr(run, "id", None), getattr(run, "name", None)):
        if isinstance(name, str) and len(name) >= _SHORTEST_NAME:
            note(Note.NAME, name)


def _wrap_init(original: Any) -> Any:
    return observe(after=_note_names)(in_later_runs(mode="disabled")(original))


def install(wandb: ModuleType, patches: Patches, fresh: bool) -> None:
    if hasattr(wandb, "init"):  # its own output folder has its name, and can be imported too
        patches.once_results_count(lambda: patches.wrap(wandb, "init", _wrap_init))
