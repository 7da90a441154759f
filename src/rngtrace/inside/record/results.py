"""Record scopes, probed values, and what optimizers, envs and estimators produce."""

from __future__ import annotations

from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from rngtrace.contents.entries import Entry, as_text, named
from rngtrace.format.codec import plain
from rngtrace.format.events import ProbedValue, ProbeEvent, ScopeEvent, UnseenEvent, WatchEvent
from rngtrace.inside.record.interruptions import is_from_signal_handler
from rngtrace.inside.record.recorder import guarded, open_scopes, recorder, scope_path, thread_name
from rngtrace.inside.record.sketches import sketch_result
from rngtrace.inside.record.stacks import current_stack, program_frames, this_thread
from rngtrace.inside.record.walker import leaves
from rngtrace.isolation.stdlib import re
from rngtrace.libraries.known import BOOKKEEPING_WITHIN
from rngtrace.libraries.reading import HowToRead, Leaf, Unread
from rngtrace.libraries.torch import graphs

_MAX_LEAVES = 2000
# Keys of a metrics dict, such as RLlib's, whose values may differ in every run by their nature.
_MAY_BE_NOISE = re.compile(
    r"[/_](time|timers?|timestamp|date|duration|elapsed|throughput|fps|pid|hostname|ip|perf|latency)([/_]|$)"
    r"|_ms(/|$)|_per_sec|/(trial_id|config)(/|$)"
)


@graphs.run_while_compiling
def can_record_here(what: str) -> bool:
    """Return False inside a compiled graph that a call of the tracer's would break. The trace then says what it lacks."""
    if not graphs.is_in_unbreakable_graph():
        return True
    guarded(recorder.state_fact)(
        UnseenEvent(name=f"{what} inside a compiled graph", is_a_result=what != "scopes" or None)
    )
    return False


def label_of(name: object, value: object) -> str:
    try:
        if not can_record_here("scopes"):
            return "?"
        return plain(str(name) if value is None else f"{name} {value}", 200)
    except Exception:
        return "?"


def enter_scope(scope: object) -> None:
    if can_record_here("scopes"):
        open_scopes.set((*open_scopes.get(), scope))
        _record_scope()


def exit_scope(scope: object) -> None:
    # Generators leave their scopes in any order.
    if can_record_here("scopes") and scope in open_scopes.get():
        open_scopes.set(tuple(other for other in open_scopes.get() if other is not scope))
        _record_scope()


@guarded
def _record_scope() -> None:
    recorder.emit(ScopeEvent(path=scope_path(), thread=thread_name()))


def record_probe(name: object, value: object) -> None:
    if can_record_here("probes"):
        _record_probe(name, value)


@graphs.run_outside_graphs
def _record_probe(name: object, value: object) -> None:
    """Reading may run the program's code, so it happens outside the lock, and a failure costs only this probe."""
    if not recorder.on:
        return
    name = label_of(name, None)
    probe = ProbeEvent(name=name, values={}, stack=0)
    measured: dict[str, ProbedValue] = {}
    unread, rest = [], xxh3_64()
    try:
        for part, leaf in leaves(name, value, HowToRead(recorder.context.results, shown=1, for_probe=True)):
            may_be_noise = _MAY_BE_NOISE.search(part[len(name) :])
            if not isinstance(leaf, Leaf):
                unread += [] if may_be_noise and leaf is Unread.UNKNOWN else [plain(part)]
            elif len(probe.values) + len(measured) < _MAX_LEAVES:
                digest = hex(leaf.probe_digest or xxh3_64_intdigest(leaf.data))
                kept = measured if may_be_noise and leaf.first is None else probe.values
                kept[plain(part)] = ProbedValue(digest, plain(leaf.text, 80))
            else:
                rest.update(leaf.data)
                probe.values[f"{name} past its first {_MAX_LEAVES} entries"] = ProbedValue(hex(rest.intdigest()), "")
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        unread.append(name)
    probe.unread, probe.may_be_noise = unread[:10] or None, measured or None
    _write_probe(probe)
    sketch_result(f"the probed `{name}`", value)


@guarded
def _write_probe(probe: ProbeEvent) -> None:
    probe.stack, probe.thread, probe.scope = recorder.stack_id(current_stack()), thread_name(), scope_path() or None
    recorder.emit(probe)


class _Watch(NamedTuple):
    id: int
    digest: xxh3_64  # of all its values so far


_watches: dict[tuple[str, int], _Watch] = {}
recorder.on_change.append(_watches.clear)


def _feed(digest: xxh3_64, value: object) -> bool:
    """Add a value to a digest. Return whether all of it could be read."""
    whole = True
    for _, leaf in leaves("", value, HowToRead(recorder.context.results)):
        if isinstance(leaf, Leaf):
            digest.update(leaf.data)
        else:
            whole = False
    return whole


def _spelt_out(leaf: Leaf) -> str:
    if leaf.in_full is not None:
        return leaf.in_full
    is_a_number = leaf.first is None and leaf.text.lstrip("-(")[:1].isdigit()
    if is_a_number or leaf.data == leaf.text.encode():
        return leaf.text
    return f"{leaf.text} {as_text(leaf.data)}" + (f"_{leaf.sketch}" if leaf.sketch else "")


@guarded
def parts_of_returned(value: object) -> list[Entry]:
    """Return a line for each part of a function's value. These stay in memory."""
    entries = []
    for name, leaf in leaves("", value, HowToRead(recorder.context.results, shown=1, sketches=True)):
        if isinstance(leaf, Leaf):
            entries.append(named("part", name[1:], _spelt_out(leaf)))
        else:
            recorder.state_fact(UnseenEvent(name="a part of the returned value", is_a_result=True))
    return entries


@guarded
def record_result(name: str, value: object, is_sketched: bool = True) -> None:
    """Log a digest of something that the program computed, in its place among the draws.

    The log has room for 16 bits, which is enough to find the step. Each digest covers all earlier values too, so a
    difference that one misses shows in the next, and the whole last digest is written when the process ends.
    """
    if any(code.module in BOOKKEEPING_WITHIN for _, code in program_frames()):  # an env checker resets with no seed
        return
    key = (name, this_thread.number)
    if key not in _watches:
        _watches[key] = _Watch(next(recorder.ids), xxh3_64())
        stack = recorder.stack_id(current_stack())
        recorder.emit(
            WatchEvent(
                id=_watches[key].id,
                name=plain(name),
                stack=stack,
                thread=thread_name(),
                chained=not recorder.context.states,
            )
        )
    watch = _watches[key]
    if recorder.context.states:  # a resumed run lacks the earlier values
        watch.digest.reset()
    if not _feed(watch.digest, value):
        recorder.state_fact(UnseenEvent(name=f"some of {name}", is_a_result=True))
    recorder.totals[str(watch.id)] = watch.digest.hexdigest()
    recorder.log_draw(watch.id, watch.digest.intdigest())
    if is_sketched:
        sketch_result(name, value)
