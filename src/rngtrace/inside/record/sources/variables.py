"""A digest and a short text for a variable of the program's."""

from __future__ import annotations

from itertools import islice
from typing import Any

from xxhash import xxh3_64

from rngtrace.format.codec import plain
from rngtrace.inside.record.walker import SEQUENCES, content_of, is_array, leaves, opened, plain_leaf
from rngtrace.libraries.reading import HowToRead, Leaf, Unread

_MAX_LEAVES, _MAX_DEPTH = 2000, 4
_SHOWN_ITEMS, _SHOWN = 4, 70
_FOR_A_DIGEST = HowToRead(may_wait=True, at_most=1000)
_FOR_A_TEXT = _FOR_A_DIGEST._replace(shown=_SHOWN_ITEMS)


def digest_of(value: Any, every_array: bool = False) -> int | None:
    """Return None if it holds nothing that can be read; with `every_array`, also if it holds one array that can't."""
    digest, has_read = xxh3_64(), False
    for _, leaf in islice(leaves("", value, _FOR_A_DIGEST, _MAX_DEPTH), _MAX_LEAVES):
        if isinstance(leaf, Leaf):
            digest.update(leaf.data)
            has_read = True
        elif every_array and leaf is Unread.NO_VALUES:
            return None
    return digest.intdigest() >> 1 if has_read else None


def sketch_of(value: Any) -> str | None:
    """Return the sketch of an array, a number or a list of numbers."""
    how = HowToRead(may_wait=True, sketches=True)
    if is_array(value):
        leaf = opened(value, _FOR_A_DIGEST._replace(sketches=True))
    else:
        is_short = type(value) in (list, tuple) and len(value) <= _MAX_LEAVES
        leaf = plain_leaf(value, how) if is_short or type(value) in (int, float) else None
    return str(leaf.sketch) if isinstance(leaf, Leaf) and leaf.sketch else None


def _text(value: Any, depth: int) -> str:
    data = opened(value, _FOR_A_TEXT)
    kind = type(data)
    if kind in (str, bytes):
        return repr(data[:_SHOWN])
    if leaf := data if kind is Leaf else plain_leaf(data, _FOR_A_TEXT):
        return leaf.text if leaf.first is None else f"{leaf.text} {_text(leaf.first, 1)}"
    if (content := content_of(data)) is not None:
        return _text(content, depth)
    if depth and issubclass(kind, dict):
        pairs = islice(dict.items(data), _SHOWN_ITEMS)
        return "{" + ", ".join(f"{_text(key, 0)}: {_text(item, depth - 1)}" for key, item in pairs) + "}"
    if depth and issubclass(kind, SEQUENCES):
        shown = [_text(item, depth - 1) for item in islice(data, _SHOWN_ITEMS)]
        return "[" + ", ".join([*shown, "..."] if len(data) > _SHOWN_ITEMS else shown) + "]"
    return type(value).__name__


def short_text(value: Any) -> str:
    text = plain(_text(value, 2))
    return text if len(text) <= _SHOWN + 20 else f"{text[: _SHOWN + 20]}..."
