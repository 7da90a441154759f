"""Note the temporary names that a run makes up, so that a check knows them in its output."""

from __future__ import annotations

from types import ModuleType

from rngtrace.format.notes import Note
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.notes import note


def install(tempfile: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap(tempfile._RandomNameSequence, "__next__", observe(after=lambda name, _: note(Note.NAME, name)))
