"""Gather the menders' proposals for a cause, or say why there are none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from rngtrace.format.events import SourceKind
from rngtrace.format.frames import Frame
from rngtrace.mending import menders
from rngtrace.mending.imports import with_edits
from rngtrace.mending.mender import Mender, Task
from rngtrace.mending.own_seed import constant_seed, named_seeds, setting_the_seed
from rngtrace.mending.program import Proposal, UserCode, side_by_side
from rngtrace.mending.script import Script
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.plugins import load_all
from rngtrace.rules._ranks import PartedRanks
from rngtrace.rules._repeats import RepeatCause
from rngtrace.rules._rule import Cause
from rngtrace.rules.unseeded import FromEntropy
from rngtrace.streams.known import Varies
from rngtrace.usercode.files import is_edited

_MENDERS: list[Mender] = sorted((m for each in load_all(menders, "MENDERS") for m in each), key=lambda m: m.rank)
_MOST_PROPOSALS = 6
_A_RACE = "no small edit ends a race; the work has to be divided or gathered in another way"
_BY_SOURCE = {
    SourceKind.CLOCK: "only you can say what should take the clock's place",
    SourceKind.THREADS: _A_RACE,
    SourceKind.COMPLETION_ORDER: _A_RACE,
    SourceKind.KERNELS: "no switch was shown to be enough",
    SourceKind.UNKNOWN: "what varies here is not known",
}


def _of_all_menders(task: Task[Cause]) -> Iterator[Proposal]:
    fitting = (mender for mender in _MENDERS if isinstance(task.cause, mender.causes))
    usual = (proposal for mender in fitting for proposal in mender.propose(task) if proposal)
    if not (task.cause.streams and (setting := setting_the_seed(task.program))):
        yield from usual
        return
    # The program may seed everything, once its seed is no longer None.
    yield [setting]
    for proposal in usual:
        uses_it = any("seed" in edit.text.rpartition("(")[2].rpartition("=")[2].lower() for edit in proposal)
        yield [setting, *proposal] if uses_it else proposal


def _by_call(cause: Cause) -> list[Cause]:
    """Return it once for each call that lacks a seed, since one line may have several."""
    if not isinstance(cause, FromEntropy):
        return [cause]
    groups: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in cause.streams:
        frame = blame.nearest_user(stream.stack).frame
        groups[frame.column if frame and frame.file_line == cause.place.file_line else None].append(stream)
    if len(groups) == 1 or None in groups:
        return [cause]
    return [cause.revised(streams=each, place=blame.nearest_user(each[0].stack)) for each in groups.values()]


def proposals_for(program: UserCode, cause: Cause, earlier: Sequence[Cause] = ()) -> Sequence[Proposal]:
    """Return them with the likeliest first. `earlier` are the causes that the same patch mends."""
    seeded = [part.streams[0] for each in earlier if each.streams for part in _by_call(each)]
    of_each = []
    for part in _by_call(cause):
        of_each.append(list(islice(_of_all_menders(Task(program, part, list(seeded))), 4 * _MOST_PROPOSALS)))
        seeded += part.streams[:1]
    return list(dict.fromkeys(side_by_side(of_each)))[:_MOST_PROPOSALS]


def scripts_with(program: UserCode, proposals: Sequence[Proposal]) -> list[Script] | None:
    """Return the scripts that they change, as they leave them; or None if they don't fit together."""
    edits = [edit for proposal in proposals for edit in proposal]
    files = dict.fromkeys(edit.file for edit in edits)
    scripts = [with_edits(program.scripts[file], [edit for edit in edits if edit.file == file]) for file in files]
    return list(filter(None, scripts)) if all(scripts) else None


def _is_out_of_the_seeds_reach(program: UserCode, frame: Frame | None) -> bool:
    script, nodes = program.script_of(frame), program.nodes_at(frame)
    return bool(script and nodes and constant_seed(program) is None and not named_seeds(program, script, nodes[0]))


def _why_it_cannot_be_edited(program: UserCode, frame: Frame) -> str:
    if not frame.user:
        return f"the line is inside {frame.package or 'a library'}, and no argument is known that reaches it"
    if is_edited(frame.file, program.trace.file_digests):
        return "the file has changed since the check began"
    return "the line is in no file that can be edited"


def why_none(program: UserCode, cause: Cause) -> str:
    """Return why a cause has no proposal."""
    source = cause.sources[0] if cause.sources else None
    place = source.place if source else cause.place
    if cause.varies is Varies.THREADS or (source and source.kind in _BY_SOURCE and not cause.streams):
        return _BY_SOURCE[source.kind] if source else _A_RACE
    if place.frame and not program.script_of(place.frame):
        return _why_it_cannot_be_edited(program, place.frame)
    if isinstance(cause, PartedRanks):
        return "this takes more than a small edit, so follow the help by hand"
    if isinstance(cause, RepeatCause) and cause.twins.processes == 1:
        return "only you can say whether these numbers should be fixed or fresh"
    if any(stream.in_a_pool for stream in cause.streams):
        return "each of the pool's tasks needs a seed, and there is no place here to pass one"
    if isinstance(cause, FromEntropy) and _is_out_of_the_seeds_reach(program, place.frame):
        return "your seed can't be read at this line; hand it in, or hand in a generator that is made from it"
    return "no edit is known for code of this shape"
