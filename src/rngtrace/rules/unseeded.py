"""`unseeded`: a stream from OS entropy, or a global one that nobody seeded, was drawn from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping

from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Frame
from rngtrace.libraries.known import MACHINERY, SEEDERS, profile_of
from rngtrace.libraries.profile import OWN_SEED
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.model.trace import Slot, Stream, Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.report.text import file_line
from rngtrace.rules import _details, _sources
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.discarded import Discards
from rngtrace.streams.known import Varies
from rngtrace.words import listing, plural, times

CODE = "unseeded"
_ITS_OWN = f"with a seed of its own, such as {OWN_SEED}"


def _called_from(slot: Slot, place: blame.Place) -> Detail:
    """For a draw inside a library, the call that asked for it: that is where a seed is often due."""
    stack = blame.own_frames(slot.stack)[blame.acting(slot.stack).depth :]
    outside = (frame for frame in stack if frame.file != stack[0].file and frame.package not in MACHINERY)
    caller = blame.locate(next(outside, None)) if stack and not stack[0].user else None
    shown_anyway = place.site is not place.frame and caller == blame.locate(place.site)
    return Detail("called from", None if shown_anyway else caller)


class _Unseeded(Cause):
    code = CODE

    def __init__(self, roots: list[Stream], draws: Mapping[Stream, int] | None, built: Stream | None = None) -> None:
        """`built` is the first root's twin in a run that saw where its owner was built."""
        root, self._draws = roots[0], draws
        self._root, self._built, self.lack = root, built, built or root  # the last says where the seed was left out
        count = sum(draws[each] for each in roots) if draws else 0
        self._drawn = "drawn from" + (f" {times(count)}" if count else "")
        if root.first_draw is root.handed_out:
            self._drawn = "handed on to seed a generator that is not traced"
        self._run_seed = root.process.header.seed
        super().__init__(
            severity=Severity.NOTE if self._run_seed and all(each.from_seed for each in roots) else Severity.ERROR,
            place=blame.missing_seed(self.lack),
            processes=[each.first_draw.process for each in roots],
            scope=root.first_draw.scope,
            varies=Varies.ENTROPY,
            streams=roots,
            made_at=blame.acting(root.stack).location,
        )

    def wording(self) -> Wording:
        wording = self._as_a_fault()
        if self._run_seed and self._root.from_seed:
            message = f"{wording.message}, but --seed {int(self._run_seed, 16)} stood in for the entropy"
            return wording._replace(message=message, help=f"to repeat without rngtrace, {wording.help}")
        if not (self.thrown_away and self.looks_thrown_away):
            return wording
        why = Detail("harmless", None, f"the results were equal, and {self.looks_thrown_away.reason}")
        message, help = (
            f"{wording.message}, but the numbers were thrown away",
            f"nothing to do; to be sure, {wording.help}",
        )
        return Wording(message, help, wording.label, [*wording.details, why])

    def _as_a_fault(self) -> Wording:
        raise NotImplementedError

    def _or_with_no_edit(self, condition: str) -> str:
        """`run --seed` seeds each worker or thread, and chance decides which of them gets a task."""
        if any(
            stream.in_a_pool or stream.first_draw.process.pooled or stream.first_draw.thread for stream in self.streams
        ):
            return ""
        return f". {condition}, `rngtrace run --seed 0 -- CMD` seeds it with no edit"

    @property
    def _first_draw(self) -> list[Detail]:
        return [_details.first_draw(self._root.first_draw), _called_from(self._root.first_draw, self.place)]


class NeverSeeded(_Unseeded):
    def identity(self) -> Hashable:
        """Which line happens to draw first does not matter."""
        return self.code, blame.missing_seed_key(self._root)

    def _seeder(self) -> tuple[str, str]:
        """The call that a framework's users know, above all that of the framework which drew."""
        root, drew = self._root, {frame.package for frame in self.place.stack}
        loaded = (
            name
            for name, seeder in SEEDERS.items()
            if name in root.process.versions and root.library in seeder.libraries
        )
        name = max(loaded, key=drew.__contains__, default=None)
        if name is None:
            return root.seed_call, "at the start of the program"
        return f"{SEEDERS[name].call}, or {root.seed_call},", SEEDERS[name].when

    def _for_a_pool(self) -> str:
        packages = dict.fromkeys(frame.package for frame in blame.inside_the_call(self._root.first_draw.stack))
        for package in packages:
            for keyword in profile_of(package).spelling.keywords[:1]:
                return f"pass {keyword.name}= to {package}'s object or call that draws; {_details.POOL_HELP}"
        return f"{_details.POOL_HELP}: call {self._root.seed_call} as the task begins, with a seed such as {OWN_SEED}"

    def _as_a_fault(self) -> Wording:
        root, details, (call, when) = self._root, self._first_draw, self._seeder()
        later = (s for s in root.process.streams.values() if s.generator == root.generator and s.id > root.id)
        if seeded := next((stream for stream in later if stream.source is Origin.SEED), None):
            details = [*details, _details.started_at(seeded, "seeded at", "too late")]
            message = f"{root.title} was {self._drawn} before it was seeded"
            return Wording(message, f"call {call} before this line runs", "drawn here", details)
        message = f"{root.title} was never seeded, and was {self._drawn}"
        help, call = f"call {call} {when}", root.seed_call
        if root.forked:
            message = f"{root.title} is reseeded from OS entropy by every fork, and was {self._drawn}"
            help = f"call {call} at the start of each worker, {_ITS_OWN}"
        elif root.process.parent:
            help = f"a new process does not inherit its parent's seed: call {call} in each worker, {_ITS_OWN}"
        if root.first_draw.process.pooled:  # a forked worker draws from its copy of the parent's stream
            help = self._for_a_pool()
        if own := root.profile.advice.never_seeded_help:
            help = own.format(call)
        elif self.place.frame and not self.place.frame.user:
            help += self._or_with_no_edit("If you can't reach it there")
        return Wording(message, help, "first drawn here", details)


class FromEntropy(_Unseeded):
    @property
    def parameter(self) -> str | None:
        """The one that the blamed line left as None, if that line did not make the generator itself."""
        return self.lack.parameter if self.place.depth > blame.acting(self.place.stack).depth else None

    def identity(self) -> Hashable:
        """One line can lack several seeds: an env's, its space's, and one for each parameter."""
        owner = self._root.owner_kind
        lack = (owner.family or owner.name) if owner else self.parameter or self._root.action is Action.RESEED
        return (
            blame.reseeding_call(self._root)[:1] or super().identity(),
            lack,
            self.is_note_by_itself,
        )

    def _subject(self) -> str:
        root, roots = self._root, self.streams
        what = listing(stream.title for stream in roots) if root.label or root.name else "a generator"
        if root.is_sequence:
            what = f"a {root.type}"
        if len(roots) > 1 and not root.name:
            return plural(len(roots), "generator") + (f" ({what})" if root.label else "") + " were"
        return f"{what} was"

    def _label_and_help(self) -> tuple[str, str]:
        """The help is for whoever can edit the blamed line."""
        if owner := self._root.owner_kind:
            return owner.unseeded_label, owner.unseeded_help
        if self._root.lazy and not self._built:
            return "made with no seed here", f"pass a seed where this {self._root.lazy} is built"
        if name := self.parameter:
            return f"`{name}` is left as None here", f"pass {name}=; if this line runs many times, give each its own"
        if self._root.action is Action.RESEED:
            return "reseeded with no seed here", "pass a seed, or leave the call out: it throws the earlier seed away"
        if self.place.frame and self.place.depth > blame.acting(self.place.stack).depth:
            return "this call leads to it", "this call takes no seed; give the generator one at the line that makes it"
        return "made with no seed here", self._root.profile.advice.unseeded_help

    def _for_the_user(self, help: str) -> str:
        """What is right at a library's line would raise a TypeError, or do nothing, at the user's."""
        origin = self.place.frame
        if origin is None or origin.user:
            return help
        if self._root.owner_kind:
            return help + self._or_with_no_edit("If you can't reach it there")
        if name := self.lack.offered:
            return (
                f"your call leaves `{name}` as None: pass {name}={self._or_with_no_edit('If that does not reach it')}"
            )
        own_way = f"this line is {origin.package}'s: use its own way to seed, if it has one"
        return f"{own_way}{self._or_with_no_edit('If not')}. Its authors should {help}"

    def _as_lost(self, wording: Wording, lost: Stream) -> Wording:
        root, owner = self._root, self._root.owner_kind
        seeded, loss = blame.seeding(lost.stack), blame.acting(root.owner_stack or root.stack)
        if not (seeded.site and loss.site):
            return wording
        inside = blame.inside_the_call(loss.stack[loss.depth :])
        called = inside[-1:] if blame.user_frame(loss.stack) else inside[:1]
        who = called[0].function if called else "the call"
        what = f"this {owner.family}" if owner and owner.family else "it"
        verb = "reseeded" if root.action is Action.RESEED else "replaced"
        story = (
            f"{'you' if seeded.site.user else seeded.site.package} seeded {what} at {_line(seeded.site, self.place)}"
        )
        story += f", and {who} {verb} it at {_line(loss.site, self.place)}"
        help = wording.help
        if owner and owner.family:
            help = f"seed it after each call that replaces it: {owner.seed_call} after {who if called else 'that line'}"
        elif owner:
            help = "keep the generator that has the seed: leave this out, or draw its seed from that one"
        details = [Detail("seeded at", seeded.site.location), Detail("lost at", loss.location), *wording.details]
        return Wording(f"{wording.message}; {story}", help, wording.label, details)

    def _as_a_fault(self) -> Wording:
        label, help = self._label_and_help()
        made = _details.started_at(self._root)
        details = self._first_draw if made.location == self.place.location else [made, *self._first_draw]
        if not self._built:
            details += _details.also_at(map(blame.missing_seed, self.streams))
        message = f"{self._subject()} seeded from OS entropy, and {self._drawn}"
        wording = Wording(message, self._for_the_user(help), label, details)
        if lost := blame.lost_seed(self._root):
            wording = self._as_lost(wording, lost)
        return wording._replace(help=self.remedy or wording.help)

    def part(self, roots: list[Stream], built: Stream | None) -> Cause:
        """Return the same cause for other roots."""
        return FromEntropy(roots, self._draws, built).revised(echoes=self.echoes if roots[0] is self._root else 0)


def _line(frame: Frame, beside: blame.Place) -> str:
    return f"line {frame.line}" if beside.site and beside.site.file == frame.file else file_line(*frame.file_line)


class UnseededInside(Cause):
    """An env whose generators are in native code. With a seed for its first reset, the program has repeated."""

    code = CODE

    def __init__(self, source: Source) -> None:
        processes = list(filter(None, [source.process]))
        super().__init__(place=source.made or source.place, processes=processes, sources=[source])

    def wording(self) -> Wording:
        source = self.sources[0]
        message = f"this {source.call} is given no seed, so its native code seeds itself anew in each run"
        details = list(_sources.source_details(source, "reset at"))
        return Wording(message, _sources.help_for(source), "made here", details)


class Bookkeeping(Cause):
    code = CODE

    def __init__(self, reason: str, slots: list[Slot]) -> None:
        self._reason = reason
        processes = [slot.process for slot in slots]
        super().__init__(
            severity=Severity.NOTE, on_request=True, place=blame.acting(slots[0].stack), processes=processes
        )

    def wording(self) -> Wording:
        return Wording(f"a library drew from an unseeded stream for its own purposes: {self._reason}", "nothing to do")


def _drawn_from(trace: Trace) -> Iterator[Cause]:
    by_fix: dict[Hashable, list[Stream]] = defaultdict(list)
    draws: Counter[Stream] = Counter()
    for stream in trace.streams:
        draws[stream.root] += stream.draws
        if stream.parent is None and stream.unseeded and stream.first_use:
            by_fix[blame.missing_seed_key(stream)].append(stream)
    by_call: dict[Hashable, list[Stream]] = defaultdict(list)
    for fix, roots in by_fix.items():
        by_call[blame.reseeding_call(roots[0]) or fix] += roots
    groups = [sorted(roots, key=lambda root: root.first_draw.time) for roots in by_call.values()]
    discards = Discards(trace) if groups else None
    for roots in sorted(groups, key=lambda roots: roots[0].first_draw.time):
        kind = NeverSeeded if roots[0].source is Origin.NEVER_SEEDED else FromEntropy
        cause = kind(roots, draws if trace.counts_draws else None)
        yield cause.revised(looks_thrown_away=discards.reason(roots) if discards else None)


def find(trace: Trace) -> list[Cause]:
    by_reason: dict[str, list[Slot]] = defaultdict(list)
    for stream in trace.streams:
        for slot in stream.slots if stream.unseeded else ():
            if slot.bookkeeping and slot.count:
                by_reason[slot.bookkeeping].append(slot)
    return [*_drawn_from(trace), *(Bookkeeping(reason, slots) for reason, slots in by_reason.items())]


RULE = Rule(
    code=CODE,
    rank=10,
    in_one_run=find,
    differs_by_run=True,
    explanation=Explanation(
        "A stream whose state came from OS entropy, or a global one that was never seeded, was drawn from.",
        "Each generator has a state of its own. Seeding one global stream does nothing for the others, for a "
        "generator made with no seed, or for a new process. One that is never drawn from is harmless.",
        """
        import random

        random.seed(0)
        rng = random.Random()
        print(rng.random())
        """,
        ("Random()", "Random(0)"),
    ),
)
