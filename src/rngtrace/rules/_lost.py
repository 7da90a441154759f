"""The causes of `state-not-restored` that are no generator."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

from rngtrace.format.frames import Frame, Location
from rngtrace.format.notes import Held, Moment
from rngtrace.libraries.known import OBJECTS_HELP, STATEFUL
from rngtrace.libraries.profile import StateRole
from rngtrace.model.blame import Place
from rngtrace.model.trace import Process, Trace
from rngtrace.report.findings import Detail
from rngtrace.rules._rule import Cause, Wording
from rngtrace.training.losses import Accumulation, Losses
from rngtrace.training.lost import Likelihood, Lost
from rngtrace.training.moments import Match, OtherPart
from rngtrace.usercode.variables import where_it_is_made
from rngtrace.words import listing

CODE = "state-not-restored"
_PLAIN = re.compile(r"[-+.\de]+|True|False|None|-?inf|a text")
_DATA_HELP = (
    "save the epoch and the number of batches done in it. On a resume, shuffle as that epoch did and skip those batches; "
    "or save only at the end of an epoch"
)


def _place(location: Location | None) -> Place:
    return Place((Frame(*location, "", user=True),)) if location else Place()


def _made_at(thing: Held, moment: Moment, trace: Trace, attribute: str = "") -> Place:
    made = where_it_is_made(trace.source_of(thing.file), thing.file, thing.scope, f"{thing.name}.{attribute}")
    return Place((made,)) if made else _place(moment.at)


def _titled(thing: Held) -> str:
    if thing.name == "self":
        return f"the {thing.type}"
    return f"`{thing.name}`" + (f" ({thing.type})" if thing.type else "")


def _both_values(change: OtherPart) -> str:
    ours, theirs = (value.text if value else "missing" for value in change.values)
    if change.is_an_alias:
        return f"its `{change.part}` is {ours} itself in the whole run, and another object after the resume"
    if ours == theirs:
        return f"{change.part or 'it'} is {ours} in both, and differs further in"
    return f"{change.part or 'it'} is {ours} in the whole run and {theirs} after the resume"


def with_objects_help(help: str, process: Process | None) -> str:
    """Add what the loaded libraries' checkpoints need, for a help that says to save an object."""
    return "; ".join([help, *(text for name, text in OBJECTS_HELP.items() if process and name in process.versions)])


def _frameworks_data_help(match: Match) -> str | None:
    return next(filter(None, (STATEFUL[thing.kind].data_help for thing in match.pair[1].things if thing.kind)), None)


class _AfterAResume(Cause):
    code = CODE

    def __init__(self, place: Place, process: Process | None, resume: str) -> None:
        """`resume` says which one it is, if there are several."""
        self._resume = resume
        super().__init__(place=place, processes=[process] if process else [])

    def same_for_all_ranks(self) -> Hashable:
        return type(self).__name__, self.place.file_line


class ThingNotRestored(_AfterAResume):
    def __init__(self, lost: Lost, trace: Trace, resume: str) -> None:
        self._lost = lost
        is_one_attribute = (
            lost.is_in_the_users_attributes and len(lost.changes) == 1 and not lost.changes[0].is_an_alias
        )
        place = _made_at(lost.thing, lost.match.pair[1], trace, lost.changes[0].part if is_one_attribute else "")
        super().__init__(place, trace.by_name.get(lost.match.process), resume)

    def same_for_all_ranks(self) -> Hashable:
        return re.sub(r"\[\d+\]", "[]", self._lost.thing.name)

    def _help(self) -> str:
        lost, name, first = self._lost, self._lost.thing.name, self._lost.changes[0]
        framework = STATEFUL.get(lost.thing.framework)
        if first.is_an_alias:
            return f"load the checkpoint into the object that is there; or make `{name}` only after the loading"
        if framework and (help := framework.takes_over.get(lost.role or StateRole.OTHER)):
            return help.replace("{}", name)
        if lost.kind and lost.likelihood is not Likelihood.INTERNAL and not lost.is_in_the_users_attributes:
            return lost.kind.part_help.get(first.part.partition(" ")[0], lost.kind.help).replace("{}", name)
        if lost.likelihood is Likelihood.DERIVED:
            usual = f"save what `{name}` follows from in the checkpoint, and on a resume go on from there"
            return (lost.is_a_count and _frameworks_data_help(lost.match)) or usual
        attributes = [f"`{name}.{re.split(r'[.[]', change.part)[0]}`" for change in lost.changes if lost.thing.type]
        help = f"save {listing(attributes) or f'`{name}`'} in the checkpoint, and load it on a resume"
        values = (value.text for change in lost.changes for value in change.values if value)
        return help if all(map(_PLAIN.fullmatch, values)) else with_objects_help(help, next(iter(self.processes), None))

    def wording(self) -> Wording:
        changes = self._lost.changes
        others = listing(change.part for change in changes[1:] if self._lost.thing.type)
        details = [Detail("also", None, others), Detail("compared at", self._lost.match.pair[1].at)]
        message = f"{_titled(self._lost.thing)} was not restored{self._resume}"
        if (help := self._help()).startswith("pickle "):
            help = with_objects_help(help, next(iter(self.processes), None))
        return Wording(message, help, "", details, _both_values(changes[0]))


class PlaceInTheDataLost(_AfterAResume):
    def __init__(self, match: Match, trace: Trace, resume: str) -> None:
        self._match, moment = match, match.pair[1]
        super().__init__(_place(moment.loader or moment.at), trace.by_name.get(match.process), resume)

    def wording(self) -> Wording:
        match, (due, instead) = self._match, self._match.other_batch or (0, None)
        message = f"the place in the data was not restored{self._resume}: where the whole run has its batch {due:,}, "
        message += f"the resumed run gets {f'batch {instead:,}' if instead else 'another'}"
        return Wording(message, _frameworks_data_help(match) or _DATA_HELP)


class GradientsLost(_AfterAResume):
    def __init__(self, match: Match, trace: Trace, resume: str) -> None:
        self._match, moment = match, match.pair[1]
        self._optimizer = next((thing for thing in moment.things if thing.is_at_work), None)
        place = _made_at(self._optimizer, moment, trace) if self._optimizer else _place(moment.at)
        super().__init__(place, trace.by_name.get(match.process), resume)

    def wording(self) -> Wording:
        subject = _titled(self._optimizer) if self._optimizer else "the optimizer"
        ours, theirs = (moment.given for moment in self._match.pair)
        message = f"{subject} steps weights that get no gradient any more{self._resume}: {ours} of its parameters "
        message += f"have one in the whole run, and {theirs} after the resume"
        help = "load the checkpoint into the model that the optimizer and the loss were made with, and freeze the same layers"
        return Wording(message, help, details=[Detail("steps at", self._match.pair[1].at)])


class AccumulationLost(_AfterAResume):
    def __init__(self, accumulation: Accumulation, trace: Trace, resume: str) -> None:
        self._accumulation, step = accumulation, accumulation.step
        super().__init__(_place(step.pair[1].at), trace.by_name.get(step.process), resume)

    def wording(self) -> Wording:
        _, done, needed = self._accumulation
        message = (
            f"the accumulated gradients were not restored{self._resume}: the checkpoint was saved after {done} of "
        )
        message += f"the {needed} batches of a step"
        return Wording(message, "save only just after the optimizer's step, or save each parameter's .grad too")


def causes_for(all_losses: Sequence[Losses], trace: Trace, resume: str) -> list[Cause]:
    """Return one cause for each lost thing, however many processes have lost it."""
    found: dict[Hashable, Cause] = {}
    for losses in all_losses:
        causes: list[_AfterAResume] = [ThingNotRestored(lost, trace, resume) for lost in losses.things]
        causes += [PlaceInTheDataLost(losses.data, trace, resume)] if losses.data else []
        causes += [GradientsLost(losses.gradients, trace, resume)] if losses.gradients else []
        causes += [AccumulationLost(losses.accumulation, trace, resume)] if losses.accumulation else []
        for cause in causes:
            first = found.get(key := cause.same_for_all_ranks())
            found[key] = first.revised(processes=[*first.processes, *cause.processes]) if first else cause
    return list(found.values())
