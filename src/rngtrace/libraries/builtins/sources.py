"""The order of sets, and `hash()` of text."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from operator import length_hint
from sys import _getframe
from types import ModuleType
from typing import Any
from weakref import ref

from rngtrace.format.events import SourceKind
from rngtrace.inside.hooks import internals
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, hash_seed, recorder
from rngtrace.inside.record.sources import values
from rngtrace.inside.record.sources.keys import holds_text
from rngtrace.inside.record.sources.orders import arrange_set
from rngtrace.inside.record.sources.other_orders import LARGEST_SET, order_for
from rngtrace.inside.record.sources.sites import PASSING_ON, LiveSite, site_here
from rngtrace.inside.record.stacks import code_of

_SET = "a set"
_UNTRACED: dict[type, Any] = {kind: (kind.__len__, kind.__iter__) for kind in (set, frozenset)}


class _Weak(ref):  # type: ignore[type-arg]
    """Unlike a plain reference, it is not a member itself."""

    __slots__ = ()


class _Rearranged:
    """Iterates over a set in another order. Like the set's own iterator, it notices a change of size, and does not keep
    a member alive that has been taken out."""

    __slots__ = ("_members", "_natural")

    def __init__(self, natural: Iterator[Any], members: list[Any]) -> None:
        self._natural = natural
        self._members = [_Weak(each) if type(each).__weakrefoffset__ else each for each in reversed(members)]

    def __iter__(self) -> _Rearranged:
        return self

    def __next__(self) -> Any:
        try:
            natural = next(self._natural)
        except BaseException as error:
            hide_frame(error)
            raise
        member = self._members.pop() if self._members else natural
        if type(member) is not _Weak:
            return member
        return natural if (alive := member()) is None else alive  # another has taken its place

    def __length_hint__(self) -> int:
        return length_hint(self._natural)

    def __reduce__(self) -> Any:
        return iter, ([each() if type(each) is _Weak else each for each in reversed(self._members)],)


def _rearranged(members: Any) -> list[Any] | None:
    """Return a set's members in the order that this run is to have, or None for its own. Only a wrapper calls this."""
    size, iterate = _UNTRACED[set if issubclass(type(members), set) else frozenset]
    if size(members) < 2:
        return None
    if recorder.context.hooks_all_sources:
        site = site_here(SourceKind.SET_ORDER, _SET, depth=2)
        return arrange_set(site, [*iterate(members)]) if site else None
    return order_for(members, iterate) if size(members) <= LARGEST_SET else None


def _wrap_iteration(original: Any) -> Any:
    def __iter__(self: Any, /) -> Any:
        try:
            members = _rearranged(self)
        except RecursionError:
            members = None
        return _Rearranged(original(self), members) if members else original(self)

    return __iter__


def _wrap_list(original: Any) -> Any:
    """Since Python 3.13, `list` copies a set without iterating over it."""

    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        if len(args) == 1 and type(args[0]) in (set, frozenset):
            args = (_rearranged(args[0]) or args[0],)
        try:
            original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    PASSING_ON.add(__init__.__code__)
    return __init__


@guarded
def _hash_for(site: LiveSite, value: object, natural: int, is_users: bool) -> int | None:
    if not holds_text(value):
        return None
    if site.pins.experiment:  # the hash seed is fixed, so it is held as it is
        return natural ^ 0x5555_5555_5555_5555 if site.free else None
    # A library may keep a hash that has to match the text's own, so only the hash seed can replay that.
    return site.recall(natural) if is_users and (site.recorded or not hash_seed()) else None


def _wrap_hash(original: Any) -> Any:
    def hash(*args: Any, **kwargs: Any) -> int:
        try:
            natural: int = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        caller = _getframe().f_back
        if type(args[0]) in (str, bytes, tuple, frozenset) and caller and caller.f_code.co_name != "__hash__":
            if site := site_here(SourceKind.HASH, "hash()"):
                return _hash_for(site, args[0], natural, code_of(caller).user) or natural
        return natural

    return hash


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    for cls in (set, frozenset):
        patches.wrap_built_in_special(cls, "__iter__", _wrap_iteration)
    if sys.version_info >= (3, 13):
        patches.wrap_built_in_special(list, "__init__", _wrap_list)
        patches.set_slot(list, internals.FAST_CONSTRUCTOR, None)
    if recorder.context.hooks_all_sources:
        patches.wrap_everywhere({module.hash: _wrap_hash})
    if recorder.pins.sources.values:
        patches.on_undo(values.start())
        patches.wrap_everywhere({module.print: values.wrap_print})
