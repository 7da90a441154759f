"""The base of every stored type, and the kinds of value that their fields hold."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda cls: cls


R = TypeVar("R", bound="Record")


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """To a type checker, a dataclass. At run time it holds only the fields that were given, as a stored line does.

    Real dataclasses would add about a millisecond each to the start of every traced process.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    def but(self: R, **changes: Any) -> R:
        """Return a copy with these fields changed."""
        return type(self)(**vars(self) | changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


class Word(str, Enum):
    """An enum that is stored and shown as its value."""

    def __str__(self) -> str:
        return str.__str__(self)


class Bound(NamedTuple):
    """A test that a stored value must pass, beyond having the right type."""

    holds: Callable[[Any], bool]


ALWAYS = "always stored"  # marks a field that has a default only because the recorder fills it in last

Count = Annotated[int, Bound(lambda value: 0 <= value < 1 << 63)]
Id = Annotated[int, Bound(lambda value: 0 <= value < 1 << 32)]
Time = Annotated[float, Bound(lambda value: 0 <= value < 1e11)]
Hex = Annotated[str, Bound(lambda value: isinstance(int(value, 16), int))]
