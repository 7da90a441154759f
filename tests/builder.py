"""Build a trace in memory, so that a rule can be tested in milliseconds.

    run = Run()
    rng = run.main.seed(0, at=3)
    rng.draw(at=4, times=10)
    assert found(audit(run)) == []

`at` is a line of the user's program, a frame, or a list of those, innermost first.
"""

import json
from array import array
from dataclasses import replace
from itertools import count
from pathlib import Path

from rngtrace.diagnosis import stored_runs
from rngtrace.diagnosis.ignores import Settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.format import FORMAT, events
from rngtrace.format.codec import encode_seed, pack
from rngtrace.format.decoding import EventDecoder
from rngtrace.format.encoding import encode_event
from rngtrace.format.events import Action, Origin
from rngtrace.format.frames import Frame
from rngtrace.model.files import Line
from rngtrace.model.produced import Printed, Printer
from rngtrace.model.reader import build_trace

START = 1_800_000_000
_unique = count(1 << 40, 1 << 12)


def user(line, function="<module>", file="/project/program.py", **marks):
    return Frame(file, line, function, "__main__", True, **marks)


def library(module, function="call", line=1):
    return Frame(f"/site-packages/{module.replace('.', '/')}.py", line, function, module)


def _stack(at):
    return tuple(user(each) if isinstance(each, int) else each for each in (at if isinstance(at, list) else [at]))


class StreamBuilder:
    def __init__(self, process, event, start):
        self.process, self.event, self._start = process, event, start
        self._draws, self._slots = 0, {}

    @property
    def state(self):
        return f"{self._start}+{self._draws}"

    def draw(self, at, times=1, method="random", digest=0, gives=None, **fields):
        """`digest` stands for the arguments, and `gives` is a drawn integer."""
        process, key = self.process, (_stack(at), method, fields.get("thread"))
        if key not in self._slots:
            self._slots[key] = next(process.ids)
            fields = {"state": self.state, "stack": process.stack(at), **fields}
            process.emit(events.SlotEvent(id=self._slots[key], stream=self.event.id, method=method, **fields))
        process.log(self._slots[key], digest, times)
        self._draws += times
        if gives is not None:
            process.emit(events.ValuesEvent(stream=self.event.id, values=[hex(gives)]))
        return self

    def save(self):
        self.process.emit(events.SaveEvent(stream=self.event.id, state=self.state))
        return self.state

    def reseed(self, seed, at, **fields):
        same = {name: getattr(self.event, name) for name in ("generator", "name", "library")}
        return self.process.seed(seed, at, **{"action": Action.RESEED, **same, **fields})


class ProcessBuilder:
    def __init__(self, run, name, **header):
        self.run, self.name, self.ids, self.events = run, name, count(1), []
        self.id = str(next(_unique))
        self._stacks, self.watches, self._order, self._digests = {}, {}, array("I"), array("H")
        self._end = events.EndEvent()
        self.emit(events.ProcessEvent(format=FORMAT, id=self.id, name=name, level=run.level, **header))
        run.processes.append(self)

    def emit(self, event):
        self.run.clock += 0.001
        event.at, event.time = len(self._order), self.run.clock
        self.events.append(event)

    def log(self, slot, digest, times=1):
        self.emit(events.TickEvent())
        self._order.extend([slot] * times)
        self._digests.extend([digest] * times)

    def stack(self, at):
        frames = _stack(at)
        if frames not in self._stacks:
            self._stacks[frames] = next(self.ids)
            self.emit(events.StackEvent(id=self._stacks[frames], frames=frames))
        return self._stacks[frames]

    def forget_stacks(self):
        """The next call from a known line is another call on that line."""
        self._stacks.clear()

    def stream(self, at, start, **fields):
        """`start` stands for its first state."""
        number = next(self.ids)
        usual = {"action": Action.NEW, "generator": number, "library": "numpy", "type": "PCG64", "key": f"{at}#1"}
        event = events.StreamEvent(id=number, stack=at and self.stack(at), **{**usual, **fields})
        self.emit(event)
        return StreamBuilder(self, event, start)

    def seed(self, seed, at, **fields):
        """A seed of None is OS entropy."""
        source, seed = (Origin.ENTROPY, next(_unique)) if seed is None else (Origin.SEED, seed)
        return self.stream(at, (seed, fields.get("path")), **{"source": source, "seed": encode_seed(seed), **fields})

    def never_seeded(self, value=None, **fields):
        value = value or next(_unique)
        return self.seed(value, None, source=Origin.NEVER_SEEDED, name="the global stream", **fields)

    def copy(self, state, at, action=Action.COPY, **fields):
        return self.stream(at, state, action=action, source=Origin.STATE, state=state, **fields)

    def forked(self, parent):
        address = events.StreamAddress(parent.process.id, parent.event.id)
        fields = {"action": Action.FORK, "source": Origin.STATE, "parent": address, "name": parent.event.name}
        return self.stream(None, parent.state, **fields)

    def inherit(self, found, state=None, **fields):
        """A stream from before a block. `state` is what a pin set it to."""
        usual = {"action": Action.INHERIT, "source": Origin.UNKNOWN, "inherited": True, "snapshot": found}
        return self.stream(None, state or found, found=found, **{**usual, **fields})

    def probe(self, value, at, name="loss", **fields):
        values = {name: events.ProbedValue(str(value), str(value))}
        self.emit(events.ProbeEvent(name=name, values=values, stack=self.stack(at), **fields))

    def step(self, digest, at, thread=None):
        """A watched result, such as an optimizer's."""
        if thread not in self.watches:
            self.watches[thread] = next(self.ids)
            self.emit(
                events.WatchEvent(id=self.watches[thread], name="the parameters", stack=self.stack(at), thread=thread)
            )
        self.log(self.watches[thread], digest)

    def read(self, kind, at, times=1, items=None, basis=None):
        """Returns the site's key. `items` and `basis` stand for a set and for what decides its order."""
        number, key = next(self.ids), f"{kind} {at}"
        self.emit(events.SiteEvent(id=number, source=kind, call=kind, key=key, stack=self.stack(at), depth=0))
        if items:
            self.emit(events.SampleEvent(site=number, items=items, basis=str(basis)))
        self.log(number, 0, 4 * times)
        return key

    def launch(self, name, at=90, how="multiprocessing", **fields):
        number = next(self.ids)
        self.emit(events.LaunchEvent(id=number, how=how, name=name, stack=self.stack(at), **fields))
        return number

    def start(self, name, at=90, how="multiprocessing", **header):
        return ProcessBuilder(self.run, name, parent=self.id, launch=self.launch(name, at, how), **header)

    def end(self, **fields):
        self._end = events.EndEvent(**fields)

    def kill(self):
        self._end = None

    def lines(self):
        order, digests = pack(self._order), pack(self._digests)
        last = [events.DrawsEvent(first=0, count=len(self._order), counts={}, order=order, digests=digests), self._end]
        for event in filter(None, last):
            event.at, event.time = len(self._order), self.run.clock
        return _stored([*self.events, *filter(None, last)])


def _stored(made):
    return [
        Line(number, EventDecoder().decode(json.loads(encode_event(event)))) for number, event in enumerate(made, 1)
    ]


class Run:
    def __init__(self, level="draws", clock=START, **header):
        self.level, self.clock, self.processes, self._command = level, clock, [], []
        self.main = ProcessBuilder(self, "main", **header)

    def exits(self, status=0, **fields):
        self._command = [events.CommandEvent(format=FORMAT, status=status, time=self.clock, **fields)]
        return self

    def trace(self, text=None, **ending):
        """`ending` has what only the check that ran it knows. `text` is its output, or what each `Printer` printed."""
        if text is not None:
            ending["stdout"] = Printed(str(text), {Printer("main"): text} if isinstance(text, str) else text)
        files = [(Path(f"/nowhere/{process.name}.jsonl"), process.lines()) for process in self.processes]
        trace = build_trace(Path("/nowhere"), [*files, (Path("/nowhere/_command.jsonl"), _stored(self._command))])
        return replace(trace, ending=trace.ending._replace(**ending)) if ending else trace


def _built(program, number, **options):
    run = Run(**options)
    program(run.main, number)
    return run


def audit(run):
    return build_report(stored_runs.audit(run.trace()), Settings())


def diff(first, second):
    return build_report(stored_runs.diff(first.trace(), second.trace()), Settings())


def once(program, **options):
    """Audit a run of `program(main)`."""
    return audit(_built(lambda main, _: program(main), 0, **options))


def twice(program, **options):
    """Compare the runs `program(main, 0)` and `program(main, 1)`."""
    return diff(_built(program, 0, **options), _built(program, 1, **options))


def found(report):
    """The code and the line to change of each error and warning, in the report's order."""
    return [(f.code, f.origin.line if f.origin else 0) for f in report.findings if f.severity != "note"]


def notes(report):
    return [finding.message for finding in report.findings if finding.severity == "note"]
