"""`--seed N`: derive from N what a stream would have taken from OS entropy.

The same N must give the same numbers in every release, so nothing here may change what goes into the digest.
"""

from __future__ import annotations

from collections import Counter

from xxhash import xxh3_128_intdigest

from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.stacks import LiveStack
from rngtrace.isolation.stdlib import linecache
from rngtrace.libraries.known import BOOKKEEPING, MACHINERY, lookup

_made: Counter[str] = Counter()
recorder.on_change.append(_made.clear)


def _place(stack: LiveStack) -> str | None:
    """The text of the user's lines that led here, so that a generator on another line moves no other.

    None for a library's temporary names and identifiers, which must stay fresh.
    """
    frames = [frame for frame in stack.frames if frame.user or frame.package not in MACHINERY]
    if frames and not frames[0].user and lookup(BOOKKEEPING, *frames[0].qualified_function):
        return None
    # Comprehensions have frames of their own only before Python 3.12.
    users = [frame for frame in frames if frame.user and not frame.function.endswith("comp>")]
    files = {frame.file: code.text_file for frame, code in zip(stack.frames, stack.codes, strict=True)}
    lines = [linecache.getline(files[frame.file], frame.line).partition("#")[0] for frame in users]
    library = frames[0].module if frames and not frames[0].user else ""
    return "|".join([library, *("".join(line.split()) for line in lines)])


def derive(library: str, place: LiveStack | str, size: int) -> int | None:
    """A seed of `size` bytes for a stream made at `place`, or for the global stream of that name."""
    name = place if isinstance(place, str) else _place(place)
    if recorder.context.seed is None or name is None:
        return None
    _made[label := f"{library}|{name}"] += 1
    text = f"{recorder.context.seed}|{recorder.context.seed_label}|{recorder.pins.process}|{label}|{_made[label]}"
    return xxh3_128_intdigest(text.encode(errors="backslashreplace")) % (1 << 8 * size)
