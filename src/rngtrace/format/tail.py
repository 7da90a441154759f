"""The tail: the draws that are not yet in a `draws` event, laid out so that a file can be mapped onto them.

It has four 64-bit words: the position of the first entry, whether the process is idle, whether tracing has failed, and
the number of entries. Then come the 32-bit slot ids, and the 16-bit digests. All are in the writer's byte order.
"""

from __future__ import annotations

BLOCK_DRAWS = 16384
SHORT_BLOCK_DRAWS = 12007  # a prime, so that runs with the two sizes hardly ever end a block together
HEADER_BYTES = 32
_DIGESTS_START = HEADER_BYTES + 4 * BLOCK_DRAWS
TAIL_BYTES = _DIGESTS_START + 2 * BLOCK_DRAWS
FIRST, IDLE, FAULT, COUNT = range(4)  # the header's 64-bit words


class Tail:
    """Views of the three parts of `memory`: a header, slot ids, then digests."""

    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        self.header = memory[:HEADER_BYTES].cast("Q")
        self.slots = memory[HEADER_BYTES:_DIGESTS_START].cast("I")
        self.digests = memory[_DIGESTS_START:].cast("H")
