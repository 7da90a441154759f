"""`state-not-restored`: after a resume, a stream or a variable is not as the whole run had it.

This file has the streams, and `_lost.py` all else.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from rngtrace.libraries.known import profile_of
from rngtrace.libraries.profile import HiddenState
from rngtrace.model import blame
from rngtrace.model.blame import Place
from rngtrace.model.trace import Slot, Stream, Trace
from rngtrace.rules import _details
from rngtrace.rules._lost import CODE, with_objects_help
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.resume import Lapse, Misplaced, Resumption
from rngtrace.usercode.files import source_line
from rngtrace.words import at_resume, plural, times

_SAYS = {
    Lapse.NEVER_SAVED: ("was never saved", "{calls}"),
    Lapse.NOT_RESTORED: ("was saved, and not restored", "{calls}"),
    Lapse.RESEEDED: (
        "was restored, and then seeded again",
        "seed before you restore the checkpoint, or not at all on a resume",
    ),
    Lapse.MOVED: (
        "was restored, and then moved on by draws that the whole run lacks",
        "restore it last, just before the work goes on",
    ),
    Lapse.SAVED_ELSEWHEN: (
        "was saved at another step than the checkpoint's",
        "save it at the same moment as the rest; {calls}",
    ),
    Lapse.OF_ANOTHER_RANK: (
        "was given, on {own}, the state that {other} had saved",
        "save each rank's own state, in a file for each or gathered into a list, and give each its own back",
    ),
    Lapse.OTHER_KEY: ("is another after the resume", "for the key that this one is split from, {calls}"),
    Lapse.OTHER_SEED: (
        "gets another seed after the resume",
        "put what this seed is made from, such as the epoch, in the checkpoint",
    ),
}


def _place_of(misplaced: Misplaced) -> Place:
    """Return where it was made, or reseeded, or moved."""
    instead = misplaced.instead.track
    if misplaced.lapse is Lapse.OF_ANOTHER_RANK:
        return blame.acting(instead.stream.stack)
    if misplaced.is_a_librarys or misplaced.lapse is Lapse.OTHER_KEY:
        return blame.nearest_user(misplaced.due.slot.stack)
    if misplaced.lapse is Lapse.MOVED and misplaced.instead.number:
        return blame.acting(instead.slot(0).stack)
    stream = instead.stream if misplaced.lapse in (Lapse.RESEEDED, Lapse.OTHER_SEED) else misplaced.due.track.stream
    seeded = next((each for each in (stream, *stream.ancestors()) if each.stack), None)
    return blame.seeding(seeded.stack) if seeded else blame.nearest_user(misplaced.due.slot.stack)


def _calls_for(stream: Stream, name: str | None) -> str:
    """`name` is the one by which the loop reaches it. A stored run has only the line that made it."""
    advice, owner = stream.profile.advice, stream.owner_kind
    save, restore = advice.checkpoint_global if stream.name else advice.checkpoints.get(stream.type, advice.checkpoint)
    made = _details.construction(stream)
    assigned = re.match(r"\s*([\w.]+) = [\w.]+\(", (made and source_line(made)) or "")
    generator = name or (owner and owner.generator) or (assigned and assigned[1])
    calls = f"save {save} in the checkpoint, and on a resume run {restore}"
    if generator or stream.name or stream.is_key:
        return re.sub(r"\brng(?=\.)", lambda _: str(generator), calls)
    return f"keep this generator in a variable, say rng; {calls}"


class StateNotRestored(Cause):
    code = CODE

    def __init__(self, alike: Sequence[Misplaced], resumption: Resumption) -> None:
        self.misplaced, self.leg = alike, resumption.leg
        self._name = resumption.name_of(alike[0].instead.track.stream)
        self._resume = at_resume(resumption.leg, resumption.resumes)
        super().__init__(place=_place_of(alike[0]), processes=[each.due.track.process for each in alike])

    def _inside_a_library(self) -> Wording:
        """The user can't reach it, so the advice is about what holds it."""
        due = self.misplaced[0].due
        maker = blame.acting(due.track.stream.stack).frame
        package = maker.package if maker else "a library"
        message = f"a generator that {package} keeps for itself is not where the whole run had it{self._resume}"
        help = (
            "pickle the object that is used here into the checkpoint; or, on a resume, repeat the calls that came "
            "before and throw their results away"
        )
        details = [_details.started_at(due.track.stream), _details.first_draw(due.slot, "read next")]
        return Wording(
            message, profile_of(package).inner_streams_help or with_objects_help(help, due.track.process), "", details
        )

    def wording(self) -> Wording:
        first, stream, count = self.misplaced[0], self.misplaced[0].due.track.stream, len(self.misplaced)
        if first.is_a_librarys and not self._name:
            return self._inside_a_library()
        says, help = _SAYS[first.lapse]
        says = says.format(own=stream.process.name, other=first.saved_by and first.saved_by.name) + self._resume
        subject = f"`{self._name}` ({stream.title})" if self._name and not stream.name else stream.title
        subject += f", like {plural(count - 1, 'other')}," if count > 1 else ""
        label = f"the whole run had drawn from it {times(first.due.number)} by the checkpoint"
        if first.lapse is Lapse.OTHER_KEY:
            label = ""
        elif first.lapse is Lapse.OTHER_SEED:
            seeds = [each.shown_seed for each in (stream, first.instead.track.stream)]
            label = f"the seed is {seeds[0]} in the whole run, and {seeds[1]} after the resume"
        details = [
            *([_details.started_at(first.restored, "restored at")] if first.restored else []),
            _details.first_draw(first.due.slot, "read next"),
        ]
        return Wording(f"{subject} {says}", help.format(calls=_calls_for(stream, self._name)), label, details)


class StateOutOfReach(Cause):
    """A generator inside native code, which starts afresh at each resume."""

    code = CODE

    def __init__(self, slot: Slot, state: HiddenState) -> None:
        self._state = state
        super().__init__(place=blame.acting(slot.stack), processes=[slot.process])

    def wording(self) -> Wording:
        message = f"{self._state.name} is in no checkpoint, so it starts afresh at a resume"
        return Wording(message, self._state.help, "draws from it")


def hidden_states(whole: Trace, legs: Sequence[Trace]) -> list[Cause]:
    """Return those that are drawn from on both sides of a resume, each at its first line."""

    def drawn_in(trace: Trace) -> dict[HiddenState, Slot]:
        slots = [(slot, stream.profile.hidden_states) for stream in trace.streams for slot in stream.drawn_slots]
        return {states[slot.method]: slot for slot, states in reversed(slots) if slot.method in states}

    first, last = drawn_in(legs[0]), drawn_in(legs[-1])
    return [StateOutOfReach(slot, state) for state, slot in drawn_in(whole).items() if state in first and state in last]


def is_only_moved(cause: Cause) -> bool:
    return isinstance(cause, StateNotRestored) and all(each.lapse is Lapse.MOVED for each in cause.misplaced)


def find(resumption: Resumption) -> list[Cause]:
    groups: dict[Hashable, list[Misplaced]] = defaultdict(list)
    for each in resumption.misplaced:
        stream = each.due.track.stream
        if stream.root.from_seed or not stream.unseeded:
            groups[_place_of(each).file_line, stream.library, each.is_a_librarys or each.lapse].append(each)
    return [StateNotRestored(alike, resumption) for alike in groups.values()]


RULE = Rule(
    code=StateNotRestored.code,
    rank=120,
    in_a_resume=find,
    explanation=Explanation(
        "After a resume, a generator, an optimizer or some other state is not as the whole run had it.",
        "All that a run carries from step to step is as much a part of it as its weights. Left out of the checkpoint, "
        "it starts again: a generator from its seed, a schedule from its warm-up, the data from its first batch.",
        """
        import pickle
        import random
        import sys

        rng = random.Random(0)
        step, total = 0, 0.0
        if sys.argv[1] == "resume":
            step, total, state = pickle.load(open("checkpoint", "rb"))
            del state
        for step in range(step + 1, 6 if sys.argv[1] == "half" else 11):
            total += rng.random()
        pickle.dump((step, total, rng.getstate()), open("checkpoint", "wb"))
        print(total)
        """,
        ("del state", "rng.setstate(state)"),
        "check-resume 'python example.py all' 'python example.py half' 'python example.py resume'",
    ),
)
