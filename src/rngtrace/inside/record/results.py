"""Record scopes, probed values, and what optimizers and envs produce."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from rngtrace.format.codec import plain
from rngtrace.format.events import ProbedValue, ProbeEvent, ScopeEvent, UnseenEvent, WatchEvent
from rngtrace.inside.record.interruptions import is_from_signal_handler
from rngtrace.inside.record.recorder import guarded, open_scopes, recorder, scope_path, thread_name
from rngtrace.inside.record.stacks import current_stack, program_frames, this_thread
from rngtrace.inside.record.walker import leaves
from rngtrace.libraries.known import BOOKKEEPING_WITHIN
from rngtrace.libraries.reading import HowToRead, Leaf, Unread
from rngtrace.libraries.torch import graphs

_MAX_LEAVES, _SHOWN_LEAVES = 2000, 8


@graphs.run_while_compiling
def can_record_here(what: str) -> bool:
    """Return False inside a compiled graph that a call of the tracer's would break. The trace then says what it lacks."""
    if not graphs.is_in_unbreakable_graph():
        return True
    guarded(recorder.state_fact)(UnseenEvent(name=f"{what} inside a compiled graph"))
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
    values: dict[str, ProbedValue] = {}
    unread = []
    try:
        how = HowToRead(recorder.context.results, shown=1, for_probe=True)
        for number, (part, leaf) in enumerate(islice(leaves(name, value, how), _MAX_LEAVES + 1)):
            if number == _MAX_LEAVES:
                unread.append(f"{name} past its first {_MAX_LEAVES} entries")
            elif isinstance(leaf, Leaf):
                values[plain(part)] = ProbedValue(
                    hex(leaf.probe_digest or xxh3_64_intdigest(leaf.data)), plain(leaf.text, 80)
                )
            else:
                unread.append(plain(part))
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        unread.append(name)
    _write_probe(name, values, unread)


@guarded
def _write_probe(name: str, values: dict[str, ProbedValue], unread: list[str]) -> None:
    probe = ProbeEvent(
        name=name,
        values=values,
        unread=unread[:10] or None,
        stack=recorder.stack_id(current_stack()),
        thread=thread_name(),
        scope=scope_path() or None,
    )
    recorder.emit(probe)


class _Watch(NamedTuple):
    id: int
    digest: xxh3_64  # of all its values so far


_watches: dict[tuple[str, int], _Watch] = {}
recorder.on_change.append(_watches.clear)


def _feed(digest: xxh3_64, value: object, texts: list[str] | None = None) -> bool:
    """Add a value to a digest, and the texts of its first leaves to `texts`. Return whether all of it could be read."""
    whole, how = True, HowToRead(recorder.context.results, shown=0 if texts is None else 1)
    for number, (_, leaf) in enumerate(leaves("", value, how)):
        if isinstance(leaf, Leaf):
            digest.update(leaf.data)
            if texts is not None and number < _SHOWN_LEAVES:
                texts.append(leaf.text)
        elif leaf is not Unread.VARIES:
            whole = False
    return whole


@guarded
def describe_returned(value: object) -> ProbedValue:
    digest, texts = xxh3_64(), list[str]()
    if not _feed(digest, value, texts):
        recorder.emit(UnseenEvent(name="objects in the returned value"))
    return ProbedValue(digest.hexdigest(), ", ".join(texts))


@guarded
def record_result(name: str, value: object) -> None:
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
        recorder.state_fact(UnseenEvent(name=f"some of {name}"))
    recorder.totals[str(watch.id)] = watch.digest.hexdigest()
    recorder.log_draw(watch.id, watch.digest.intdigest())
