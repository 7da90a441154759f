"""Tell from a Mersenne Twister's state whether a program chose its seed.

Seeding mixes a key into the state in two passes, both of which can be undone. `random` takes a key of 624 words from
the operating system, where a program's seed has a few, which then repeat.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

_WORDS = 624
_MASK = 0xFFFF_FFFF
_LONGEST_KEY = 64


def _spread(word: int, factor: int) -> int:
    return (word ^ word >> 30) * factor & _MASK


def was_just_seeded(state: Sequence[int]) -> bool:
    """False once it has been drawn from."""
    start = [19650218]
    for index in range(1, _WORDS):
        start.append(_spread(start[-1], 1812433253) + index & _MASK)
    first_pass = [(state[i] + i & _MASK) ^ _spread(state[i - 1], 1566083941) for i in range(3, _WORDS)]
    key = [
        word - (start[index] ^ _spread(before, 1664525)) & _MASK
        for index, (before, word) in enumerate(pairwise(first_pass), 4)
    ]
    return any(key[:-length] == key[length:] for length in range(1, _LONGEST_KEY + 1))
