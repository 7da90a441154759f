"""Pick out what a resume has lost, from all that differs between its first moment and the whole run's.

Much differs even in a correct resume, such as the step to start from, and more differs as an echo. So each thing gets a
standing, and only those of the best standing are named. This explains a result that is known to differ. It never judges.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from rngtrace.format.notes import MODE, Held, Moment, Occasion
from rngtrace.libraries.known import STATEFUL
from rngtrace.libraries.profile import Stateful, StateRole
from rngtrace.model.trace import Trace
from rngtrace.training.moments import Match, OtherPart
from rngtrace.usercode import variables


class Likelihood(IntEnum):
    """What a differing part is, from the likeliest cause to the least."""

    STATE = auto()  # it is carried from step to step, and the training uses it
    RECORD = auto()  # it is carried too, but only printed, logged or saved
    DERIVED = auto()  # each round of a loop sets it anew
    CONSTANT = auto()  # numbers that are computed once, such as a mean
    INTERNAL = auto()  # a library's own
    SETTING = auto()  # never named


class Lost(NamedTuple):
    thing: Held
    changes: Sequence[OtherPart]  # the most telling first
    likelihood: Likelihood
    match: Match

    @property
    def kind(self) -> Stateful | None:
        return STATEFUL.get(self.thing.kind)

    @property
    def role(self) -> StateRole | None:
        return self.kind.role if self.kind else None

    @property
    def may_choose_the_data(self) -> bool:
        return self.role not in (StateRole.MODEL, StateRole.OPTIMIZER, StateRole.SCHEDULE, StateRole.SCALE)

    @property
    def is_in_another_mode(self) -> bool:
        return self.likelihood is Likelihood.STATE and self.changes[0].part == MODE

    @property
    def is_a_count(self) -> bool:
        return not self.thing.type and all(value and value.text.isdigit() for value in self.changes[0].values)

    @property
    def is_in_the_users_attributes(self) -> bool:
        """Whether what differs is something that the user's class has added, which its library does not save."""
        first = self.changes[0]
        is_the_librarys = " " in first.part or bool(self.kind and _attribute(first) in self.kind.parts)
        return self.thing.is_users and self.role is not StateRole.ENV and not is_the_librarys


def _attribute(change: OtherPart) -> str:
    return re.split(r"[.\[ ]", change.part)[0]


def _of_a_known_kind(thing: Held, kind: Stateful, change: OtherPart, moment: Moment, source: str) -> Likelihood:
    if change.part == MODE:  # it counts only while the model is called, since a loop switches it back and forth
        return Likelihood.STATE if thing.is_at_work and moment.occasion == Occasion.MODEL else Likelihood.CONSTANT
    is_the_users = thing.is_users and variables.is_assigned(source, _attribute(change))
    if is_the_users and variables.is_only_reported(source, f".{_attribute(change)}"):
        return Likelihood.RECORD
    if is_the_users and change.is_constant and not change.is_an_alias:
        return Likelihood.CONSTANT
    is_in_a_models_settings = (
        kind.role is StateRole.MODEL and " " not in change.part and _attribute(change) != change.part
    )
    is_listed = _attribute(change) in kind.parts or not (kind.role is StateRole.FRAMEWORK or is_in_a_models_settings)
    return Likelihood.STATE if is_listed or is_the_users else Likelihood.INTERNAL


def _likelihood(thing: Held, change: OtherPart, moment: Moment, source: str) -> Likelihood:
    ours, theirs = change.values
    if kind := STATEFUL.get(thing.kind):
        return _of_a_known_kind(thing, kind, change, moment, source)
    if change.is_an_alias:
        return Likelihood.STATE
    if change.is_constant:
        return Likelihood.CONSTANT if ours and theirs and ours.is_a_measure else Likelihood.SETTING
    if thing.type and not thing.is_users:
        return Likelihood.INTERNAL
    root = re.split(r"[.\[]", thing.name)[0]
    if variables.is_the_checkpoint(source, root):
        return Likelihood.SETTING
    if variables.is_set_in_each_round(source, thing.scope, root, is_an_object=bool(thing.type)):
        return Likelihood.DERIVED
    names = [root, *re.findall(r"\.\w+", thing.name), *([f".{_attribute(change)}"] if thing.type else [])]
    return Likelihood.RECORD if any(variables.is_only_reported(source, name) for name in names) else Likelihood.STATE


def _telling(change: OtherPart, kind: Stateful | None) -> tuple[int, bool, bool]:
    """Sort first the parts that its profile lists, and then those whose two values read differently."""
    listed = kind.parts if kind else ()
    order = listed.index(_attribute(change)) if _attribute(change) in listed else len(listed)
    texts = [value.text if value else "" for value in change.values]
    return order, texts[0] == texts[1], "[" in texts[0] or not texts[1]


def _all_in(match: Match, trace: Trace) -> list[Lost]:
    found = []
    for thing, changes in match.differences:
        source = trace.source_of(thing.file)
        likelihoods = [_likelihood(thing, change, match.pair[1], source) for change in changes]
        best = [change for change, each in zip(changes, likelihoods, strict=True) if each is min(likelihoods)]
        best.sort(key=partial(_telling, kind=STATEFUL.get(thing.kind)))
        found.append(Lost(thing, best, min(likelihoods), match))
    return found


def _is_an_echo(lost: Lost, others: Sequence[Lost]) -> bool:
    """Return whether another of the lost things accounts for it."""
    if any(lost.thing.name.startswith(f"{other.thing.name}[") for other in others):
        return True
    if lost.match.is_after_a_step and lost.role is StateRole.MODEL and not lost.is_in_another_mode:
        if any(other.role is not StateRole.MODEL for other in others):  # whatever was lost has moved the weights
            return True
    if lost.role is StateRole.OPTIMIZER and all(change.part.startswith("lr") for change in lost.changes):
        return any(other.role in (StateRole.SCHEDULE, StateRole.FRAMEWORK, None) for other in others)

    def digests(each: Lost) -> set[tuple[object, ...]]:
        # A wrapper has a mode of its own, so the digests of modes don't compare.
        return {
            (MODE,) if c.part == MODE else tuple(value and value.digest for value in c.values) for c in each.changes
        }

    # One model or optimizer may be reached by several names: as a part of another, or through a wrapper.
    models = [
        other for other in others if other.role is lost.role and lost.role in (StateRole.MODEL, StateRole.OPTIMIZER)
    ]
    earlier = models[: next((index for index, other in enumerate(models) if other is lost), 0)]
    return any(digests(lost) < digests(other) for other in models) or any(digests(lost) == digests(e) for e in earlier)


def lost_at(match: Match, trace: Trace) -> list[Lost]:
    """Return all that differs at this moment and may be worth naming, less its echoes."""
    found = [each for each in _all_in(match, trace) if each.likelihood is not Likelihood.SETTING]
    if match.is_after_a_step:  # so what was restored rightly may differ already
        never_loaded = [
            each for each in found if not variables.is_loaded(trace.source_of(each.thing.file), each.thing.name)
        ]
        found = never_loaded if any(each.likelihood is Likelihood.STATE for each in never_loaded) else found
    return [each for each in found if not _is_an_echo(each, [o for o in found if o.likelihood <= each.likelihood])]
