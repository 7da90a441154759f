"""Put together what one process lost in a resume: its variables, its place in the data, its gradients and its streams."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rngtrace.format.notes import Occasion
from rngtrace.libraries.profile import StateRole
from rngtrace.model.trace import Trace
from rngtrace.streams.resume import Lapse, Misplaced
from rngtrace.training.lost import Likelihood, Lost, lost_at
from rngtrace.training.moments import Match

_UNSAVED = (Lapse.NEVER_SAVED, Lapse.NOT_RESTORED, Lapse.RESEEDED, Lapse.SAVED_ELSEWHEN, Lapse.OF_ANOTHER_RANK)


class Symptoms(NamedTuple):
    """How the resume shows to have gone wrong."""

    misplaced: Sequence[Misplaced]
    is_in_the_steps: bool  # of an optimizer or an env, which a variable that is only printed can't be behind
    words: Collection[str]  # of the results that differ
    harmless: Collection[str]  # the names of things that an earlier resume has lost with no effect


class Accumulation(NamedTuple):
    """Gradients that had been added up towards the next step when the checkpoint was saved."""

    step: Match
    done: int  # batches
    needed: int


class Losses(NamedTuple):
    things: Sequence[Lost] = ()
    data: Match | None = None  # at which the model gets another batch
    gradients: Match | None = None  # at which fewer parameters have one
    accumulation: Accumulation | None = None

    def __bool__(self) -> bool:
        return bool(self.things or self.data or self.gradients or self.accumulation)

    @property
    def is_sure(self) -> bool:
        """Whether it is more than what may differ in any resume."""
        return bool(self.data or self.gradients) or any(each.likelihood is Likelihood.STATE for each in self.things)

    def account_for(self, misplaced: Misplaced) -> bool:
        """Return whether a stream is elsewhere only because the data is, or through a counter or a model's mode."""
        follows = (
            misplaced.lapse in (Lapse.OTHER_SEED, Lapse.OTHER_KEY)
            or misplaced.is_moved_by_usual_draws
            or misplaced.is_a_librarys
        )
        state = (each for each in self.things if each.likelihood is Likelihood.STATE)
        steers = any(each.may_choose_the_data or each.is_in_another_mode for each in state)
        return follows and bool(self.data or steers)


def _first_at(matches: Sequence[Match], occasion: Occasion) -> Match | None:
    return next((match for match in matches if match.pair[1].occasion == occasion), None)


def _other_batch(matches: Sequence[Match], lost: Sequence[Lost], misplaced: Sequence[Misplaced]) -> Match | None:
    """Return the model's first call if it gets another batch, and nothing else accounts for that."""
    match = _first_at(matches, Occasion.MODEL)
    if match is None or not (other := match.other_batch) or _first_at(matches, Occasion.ENV):
        return None
    if other.instead and match.pair[0].position != match.pair[1].position:
        return match
    # A later batch may follow from the weights, or from draws that a lost mode or counter has shifted.
    if other.due > match.offset + 1 and (lost or not (other.instead or match.pair[0].position)):
        return None
    by_a_stream = any(each.lapse in _UNSAVED and each.may_choose_the_data for each in misplaced)
    # Without a loader, the input may be another model's output.
    by_a_variable = any(each.may_choose_the_data or match.pair[0].position is None for each in lost)
    return None if by_a_stream or by_a_variable else match


def _fewer_gradients(matches: Sequence[Match], lost: Sequence[Lost]) -> Match | None:
    steps = (match for match in matches if match.pair[1].occasion == Occasion.OPTIMIZER)
    fewer = next((match for match in steps if (match.pair[1].given or 0) < (match.pair[0].given or 0)), None)
    return None if any(each.role is StateRole.MODEL or each.changes[0].is_an_alias for each in lost) else fewer


def _accumulation(matches: Sequence[Match]) -> Accumulation | None:
    model, step = _first_at(matches, Occasion.MODEL), _first_at(matches, Occasion.OPTIMIZER)
    if not (model and step) or model.total % step.total:
        return None
    needed = model.total // step.total
    return Accumulation(step, model.offset % needed, needed) if model.offset % needed else None


def _best(lost: Sequence[Lost], symptoms: Symptoms) -> list[Lost]:
    """Of what is no state, only the first is named: a loop's own variable, say, and not all that follows from it."""
    records = [each for each in lost if each.likelihood is Likelihood.RECORD]
    if records and not symptoms.is_in_the_steps:
        return [each for each in records if each.thing.name in symptoms.words] or records
    return sorted((each for each in lost if each not in records), key=lambda each: each.likelihood)[:1]


def _state(lost: Sequence[Lost], closest: Match, matches: Sequence[Match], trace: Trace) -> list[Lost]:
    """Return the state among what is lost. A model's mode shows only as it is called, which may be a later moment."""
    state = [each for each in lost if each.likelihood is Likelihood.STATE]
    if (model := _first_at(matches, Occasion.MODEL)) and model is not closest:
        state += [each._replace(changes=each.changes[:1]) for each in lost_at(model, trace) if each.is_in_another_mode]
    return state


def losses_of(matches: Sequence[Match], trace: Trace, symptoms: Symptoms) -> Losses:
    """`matches` are one process's, in the order of its moments. The closest is the one before any echo has spread."""
    closest, misplaced = min(matches, key=lambda match: (match.is_after_a_step, match.distance)), symptoms.misplaced
    lost = [each for each in lost_at(closest, trace) if each.thing.name not in symptoms.harmless]
    state = [] if closest.is_after_a_step and misplaced else _state(lost, closest, matches, trace)
    losses = Losses(state, _other_batch(matches, state, misplaced), _fewer_gradients(matches, state))
    if losses.data and not state and not misplaced and losses.data.pair[0].position == losses.data.pair[1].position:
        # A loop's own counter says more than that the batch is another.
        counters = [each for each in lost if each.likelihood is Likelihood.DERIVED and each.is_a_count]
        return losses._replace(things=counters[:1], data=None) if counters else losses
    if losses or misplaced:
        return losses
    if symptoms.is_in_the_steps and (accumulation := _accumulation(matches)):
        return Losses(accumulation=accumulation)
    return Losses(_best(lost, symptoms))
