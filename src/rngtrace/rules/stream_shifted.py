"""`stream-shifted`: one command has a draw or a seeding that the other lacks, and so moves the numbers that both use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.format.events import Origin
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.report.findings import Detail
from rngtrace.results.outcome import Outcome
from rngtrace.rules import _details
from rngtrace.rules._rule import Cause, Explanation, Rule, TwoCommands, Wording
from rngtrace.streams.shifts import Elsewhere, Extra, OtherCall, OtherState, Shift, Shifts, TrackDraw
from rngtrace.usercode.evaluation import is_evaluation
from rngtrace.words import plural

_SAME_STEP = 8  # draws by which a result may show an extra evaluation before its first draw does
_OWN_STREAM = "give these draws a generator of their own, or save the stream's state before them and restore it after"
_BY_TASK = "seed by the item or the task, not by the process that happens to get it, or keep that setting the same"


def _starts_anew(shift: Shift) -> bool:
    """Whether a seeding in the same process is to blame, and not the line that draws."""
    stream = shift.draw.track.stream
    in_one_process = stream.process.name == shift.other.track.process.name
    same_generator = stream.name == shift.other.track.stream.name and (stream.name or not shift.other.number)
    is_reseeded = in_one_process and bool(same_generator and stream.stack) and not are_on_other_devices(shift)
    return isinstance(shift, Elsewhere) and is_reseeded


def are_on_other_devices(shift: Shift) -> bool:
    devices = {draw.track.stream.device.partition(":")[0] for draw in (shift.draw, shift.other)}
    return isinstance(shift, Elsewhere) and len(devices) > 1


def _only_in(draw: TrackDraw, other: TrackDraw) -> Frame | None:
    """A caller that the other draw does not have: `evaluate`, where both come through `act`."""
    theirs = {frame.qualified_function for frame in other.slot.stack}
    frames = blame.own_frames(draw.slot.stack)[blame.acting(draw.slot.stack).depth :]
    own = [frame for frame in frames if frame.qualified_function not in theirs and not blame.is_machinery(frame)]
    return next((frame for frame in own if is_evaluation(frame.function)), own[-1] if own else None)


class StreamShifted(Cause):
    code = "stream-shifted"

    def __init__(
        self,
        shift: Shift,
        names: Sequence[str],
        surroundings: Sequence[str],
        echoes: int,
        effects: Sequence[Detail] = (),
    ) -> None:
        self._surroundings, self._effects = surroundings, effects
        self._shift, self._names, slot = shift, names, shift.draw.slot
        self._ours, self._theirs = names[shift.draw.run], names[shift.other.run]
        place = blame.seeding(shift.draw.track.stream.stack) if _starts_anew(shift) else blame.acting(slot.stack)
        super().__init__(place=place, processes=[slot.process], scope=slot.scope, echoes=echoes)

    def _context(self, extra: Extra) -> Iterator[Detail]:
        reader = extra.reader or extra.other
        if caller := _only_in(extra.draw, reader):
            yield Detail("by way of", caller.location)
        yield Detail("runs part", None, f"at draw {extra.draw.number + 1:,} of the stream")
        own = reader.track.own_draw_from(reader.number)
        yield _details.first_draw(reader.slot if own is None else reader.track.slot(own), "read next")
        if user := blame.user_frame(reader.slot.stack[blame.acting(reader.slot.stack).depth + 1 :]):
            yield Detail("called from", user.location)

    def _extra(self, extra: Extra) -> Wording:
        title, slot = extra.draw.track.stream.title, extra.draw.slot
        lacks = "lacks" if extra.is_absent else "lacks at this point"
        draws = plural(extra.count, "draw")
        message = f"{self._ours} has {draws} from {title} that {self._theirs} {lacks}, which moves all later ones"
        what = f"{slot.method}, for {slot.bookkeeping}" if slot.bookkeeping else slot.method
        return Wording(message, _OWN_STREAM, f"only {self._ours} draws here: {what}", list(self._context(extra)))

    def _seeding(self) -> Wording:
        ours, theirs = self._shift.draw.track.stream, self._shift.other.track.stream
        details = [_details.first_draw(self._shift.draw.slot, "read next")]
        if self._shift.other.number or ours.seed is None or theirs.seed is None:
            verb = "reseeds" if ours.source is Origin.SEED else "sets"
            message = f"{self._ours} {verb} {ours.title} here and {self._theirs} does not, which moves all later draws"
            return Wording(message, "leave this out, or seed a generator of its own", f"only in {self._ours}", details)
        seeds = f"{ours.shown_seed} in {self._ours} and {theirs.shown_seed} in {self._theirs}"
        message = f"{ours.title} is seeded otherwise in each command"
        return Wording(message, "give both the same seed here", f"the seed is {seeds}", details)

    def _elsewhere(self) -> Wording:
        draws = sorted((self._shift.draw, self._shift.other), key=lambda draw: draw.run)
        processes = [draw.track.process for draw in draws]
        moved = processes[0].name != processes[1].name
        sides = [
            f"{draw.track.stream.title}{f' in {process.name}' * moved} in {name}"
            for draw, process, name in zip(draws, processes, self._names, strict=True)
        ]
        details = [
            _details.started_at(draw.track.stream, f"{name}'s stream")
            for draw, name in zip(draws, self._names, strict=True)
        ]
        help = _BY_TASK if moved else "draw from the same generator in both"
        return Wording(f"this line draws from {sides[0]}, but from {sides[1]}", help, "gets other numbers", details)

    def _on_other_devices(self) -> Wording:
        draws = sorted((self._shift.draw, self._shift.other), key=lambda draw: draw.run)
        one, other = (f"{draw.track.stream.device} in {name}" for draw, name in zip(draws, self._names, strict=True))
        message = f"this line draws on {one} and on {other}, and one seed gives other numbers on each device"
        return Wording(
            message, "draw on the CPU in both, and then move the numbers to the device", "gets other numbers"
        )

    def wording(self) -> Wording:
        wording = self._on_other_devices() if are_on_other_devices(self._shift) else self._of_the_shift()
        return wording._replace(details=[*wording.details, *self._effects])

    def _of_the_shift(self) -> Wording:
        shift = self._shift
        if isinstance(shift, Extra):
            return self._extra(shift)
        if isinstance(shift, Elsewhere):
            return self._seeding() if _starts_anew(shift) else self._elsewhere()
        if isinstance(shift, OtherState):
            message = f"the same calls have left {shift.draw.track.stream.title} in another state by this draw"
            suspects = [Detail("suspect", None, text) for text in self._surroundings]
            help = (
                "use the same versions in both"
                if suspects
                else "look for C code that draws from it, or arguments that differ"
            )
            return Wording(message, help, "meets another state", suspects)
        methods = shift.draw.slot.method, shift.other.slot.method
        what = f"{methods[0]} where {self._theirs} calls {methods[1]}"
        if methods[0] == methods[1]:
            what = f"{methods[0]} with other arguments than {self._theirs} does"
        message = f"at draw {shift.draw.number + 1:,} of {shift.draw.track.stream.title}, {self._ours} calls {what}"
        details = [_details.first_draw(shift.other.slot, f"in {self._theirs}")]
        return Wording(
            message, f"make the same call in both; if it has to differ, {_OWN_STREAM}", "draws here", details
        )


def _comes_first(shift: Shift, outcome: Outcome) -> bool:
    """Return whether no result differs before it. Other results lead to other branches, whose draws are only an echo."""
    if not outcome.differs or outcome.differences[0].is_last_resort or (isinstance(shift, Extra) and shift.is_absent):
        return True
    draw, result, is_a_call = shift.in_the_first, outcome.differences[0].observation, isinstance(shift, OtherCall)
    if result.process is not draw.track.process:
        return not is_a_call
    return draw.track.positions[draw.number] <= result.at + (0 if is_a_call else _SAME_STEP)


def find(runs: TwoCommands) -> list[Cause]:
    """Return the first shift, if it is what makes the runs differ."""
    shifts, outcome = Shifts(runs.first, runs.second), runs.outcome
    results_agree = not outcome.differs and outcome.has_results
    # Other arguments need not move the stream, and a setting that gives them is meant to.
    found = [s for s in shifts.in_order() if not results_agree or (s.is_certain and not isinstance(s, OtherCall))]
    if not found or not (outcome.differs or found[0].is_likely):
        return []
    shift, loose = found[0], (track for track in shifts.loose if track.process in runs.first.processes)
    after_entropy = any(track.time(0) <= shift.in_the_first.time for track in loose)
    if (after_entropy and not (isinstance(shift, Extra) and shift.is_absent)) or not _comes_first(shift, outcome):
        return []
    return [StreamShifted(shift, runs.names, _details.other_surroundings(runs.first, runs.second), len(found) - 1)]


RULE = Rule(
    code=StreamShifted.code,
    rank=110,
    in_two_commands=find,
    explanation=Explanation(
        "One command has a draw or a seeding that the other lacks, and so moves the numbers that both use.",
        "A stream hands out its numbers in turn. One more draw, for an evaluation or a plot, gives every later line "
        "other numbers. So does drawing in a worker, which has a stream of its own.",
        """
        import random
        import sys

        random.seed(0)
        data = [random.random() for _ in range(9)]
        if "--plot" in sys.argv:
            shown = random.sample(data, 3)
        print(random.random())
        """,
        ("random.sample", "random.Random(1).sample"),
        "compare 'python example.py' 'python example.py --plot'",
    ),
)
