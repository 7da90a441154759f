"""Turn stored JSON into a typed event or report, or refuse it. So the rest of the analysis can trust its input."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin, get_type_hints

from rngtrace.format.encoding import OBJECT_TUPLES
from rngtrace.format.events import KINDS, Event, ProcessEvent, SlotEvent, StreamEvent
from rngtrace.format.record import ALWAYS, Bound
from rngtrace.format.short_lines import Pattern

T = TypeVar("T")
Decoder = Callable[[Any], Any]  # raises ValueError for a value that does not fit
_SCALARS: dict[type, list[type]] = {bool: [bool], int: [int], float: [int, float], str: [str], NoneType: [NoneType]}


def _exactly(*types: type, bounds: Sequence[Bound] = ()) -> Decoder:
    tests = [bound.holds for bound in bounds]

    def decode(value: Any) -> Any:
        if type(value) not in types:
            raise ValueError
        for holds in tests:
            if not holds(value):
                raise ValueError
        return value

    return decode


def _either(first: Decoder, *others: Decoder) -> Decoder:
    if not others:
        return first
    rest = _either(*others)

    def decode(value: Any) -> Any:
        try:
            return first(value)
        except ValueError:
            return rest(value)

    return decode


_list, _dict = _exactly(list), _exactly(dict)


@cache
def _fields_of(cls: Any) -> Callable[..., Any]:
    """Return the decoder for a class that is stored as an object. It passes over unknown fields, and names a bad one."""
    hints = get_type_hints(cls, include_extras=True)
    hints = {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}
    defaults = getattr(cls, "_field_defaults", dir(cls))
    if is_dataclass(cls):
        defaults = [*defaults, *(field.name for field in dataclass_fields(cls) if callable(field.default_factory))]
    required = {name for name, hint in hints.items() if name not in defaults or ALWAYS in get_args(hint)}
    decoders = {name: _decoder_for(hint) for name, hint in hints.items()}
    plain = {name: kind for name, hint in hints.items() for kind in (str, bool) if hint in (kind, kind | None)}

    def decode(stored: Any, decoded: Mapping[str, Any] = {}) -> Any:
        fields, name, stored = dict(decoded), "", _dict(stored)
        try:
            for name, value in stored.items():
                if type(value) is plain.get(name):
                    fields[name] = value
                elif name in decoders:
                    fields[name] = decoders[name](value)
        except ValueError:
            raise ValueError(name) from None
        if not required <= fields.keys():
            raise ValueError(min(required - fields.keys()))
        return cls(**fields)

    return decode


def _items_of(cls: Any) -> Decoder:
    """Return the decoder for a named tuple that is stored as an array. Items that have a default may be left out."""
    items = [_decoder_for(hint) for hint in get_type_hints(cls, include_extras=True).values()]

    def decode(stored: Any) -> Any:
        if not len(items) - len(cls._field_defaults) <= len(_list(stored)) <= len(items):
            raise ValueError
        return cls(*(item(each) for item, each in zip(items, stored, strict=False)))

    return decode


def _annotated(hint: Any, bounds: list[Bound]) -> Decoder:
    if hint in _SCALARS:
        return _exactly(*_SCALARS[hint], bounds=bounds)
    inner, check = _decoder_for(hint), _exactly(tuple, bounds=bounds)
    return lambda value: check(inner(value))


def _decoder_for(hint: Any) -> Decoder:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _annotated(arguments[0], [mark for mark in arguments if isinstance(mark, Bound)])
    if origin in (Union, UnionType):
        return _either(*map(_decoder_for, arguments))
    if origin in (list, Sequence):
        item, collect = _decoder_for(arguments[0]), list if origin is list else tuple
        return lambda value: collect(map(item, _list(value)))
    if origin is dict:
        item = _decoder_for(arguments[1])
        return lambda value: {key: item(each) for key, each in _dict(value).items()}
    return _decoder_for_class(hint)


def _decoder_for_class(cls: Any) -> Decoder:
    if cls is Any:
        return lambda value: value
    if issubclass(cls, Enum):
        return cls  # type: ignore[no-any-return]
    if hasattr(cls, "__dataclass_fields__") or issubclass(cls, Event):
        return _fields_of(cls)
    if issubclass(cls, tuple):
        return _either(_fields_of(cls), _items_of(cls)) if cls in OBJECT_TUPLES else _items_of(cls)
    return _exactly(*_SCALARS[cls])


def decode_as(cls: type[T], stored: Any) -> T:
    """Return `stored` as an object of this class. Raises ValueError."""
    decoded: T = _decoder_for(cls)(stored)
    return decoded


class EventDecoder:
    """For the lines of one file, in order: a short line takes most of its fields from an earlier one."""

    def __init__(self) -> None:
        self._patterns: dict[int, Pattern] = {}

    def decode(self, stored: dict[str, Any]) -> Event:
        """Raises ValueError."""
        kind = stored["event"]
        shared: dict[str, Any] = {}
        if kind not in KINDS:
            raise ValueError(f"an unknown event, {kind[:40]!r}")
        cls: Any = KINDS[kind]
        if "like" in stored and cls in (StreamEvent, SlotEvent):
            shared, stored = self._expand(stored)
        try:
            event: Event = _fields_of(cls)(stored, shared)
        except ValueError as field:
            raise ValueError(f"a {kind} event with a missing or bad {str(field)!r}") from None
        if isinstance(event, StreamEvent | SlotEvent) and event.pattern:
            self._patterns[event.id] = Pattern(event)
        elif cls is ProcessEvent:
            self._patterns.clear()
        return event

    def _expand(self, stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The pattern's fields, which are decoded, and the line's own, which are not yet."""
        try:
            number, *rest = _list(stored["like"])
            pattern = self._patterns[number]
            if pattern.kind == stored["event"]:
                return pattern.shared, pattern.fields(*rest) | stored
        except (ValueError, LookupError, TypeError):
            pass
        raise ValueError("a short line that does not fit any earlier line")
