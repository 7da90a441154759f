"""What each code means, with a program that has the fault and the same program without it. A test runs both."""

from __future__ import annotations

from textwrap import dedent, fill, indent
from typing import NamedTuple


class Explanation(NamedTuple):
    meaning: str
    reason: str
    faulty: str
    fix: tuple[str, str]  # what to replace, and by what

    @property
    def programs(self) -> tuple[str, str]:
        faulty = dedent(self.faulty).strip("\n")
        return faulty, faulty.replace(*self.fix)


EXPLANATIONS = {
    "unseeded": Explanation(
        "A stream whose state came from OS entropy, or a global one that was never seeded, was drawn from.",
        "Each generator has a state of its own. Seeding one global stream does nothing for the others, for a "
        "generator made with no seed, or for a new process. One that is never drawn from is harmless.",
        """
        import numpy as np

        np.random.seed(0)
        rng = np.random.default_rng()
        print(rng.normal())
        """,
        ("default_rng()", "default_rng(0)"),
    ),
    "unstable-seed": Explanation(
        "A stream was seeded with a value that differs between runs.",
        "The clock, the process id and os.urandom change from run to run, and so does hash() of a string.",
        """
        import random
        import zlib

        random.seed(hash("train"))
        print(random.random())
        """,
        ('hash("train")', 'zlib.crc32(b"train")'),
    ),
    "draw-count": Explanation(
        "The seeds are the same, but a line draws a different number of times.",
        "Something besides the seed decides how long a loop runs, most often a timer. Every later draw from the "
        "stream is shifted as well.",
        """
        import random
        import time

        random.seed(0)
        total, steps, start = 0, 0, time.time()
        while time.time() - start < 0.2:
            total, steps = total + random.random(), steps + 1
        """,
        ("time.time() - start < 0.2", "steps < 1000"),
    ),
    "draw-order": Explanation(
        "The counts are the same, but lines or threads take their turns on one stream in another order.",
        "A stream hands out its numbers first come, first served. If a set's order or a race decides who comes "
        "first, each line gets other numbers. Fix the order, or give each thread its own generator.",
        """
        import random

        random.seed(0)
        for letter in set("abcdefghijklmnopqrstuvwxyz"):
            if letter in "aeiou":
                print(random.uniform(0, 1))
            else:
                print(random.uniform(10, 20))
        """,
        ('set("abcdefghijklmnopqrstuvwxyz")', 'sorted(set("abcdefghijklmnopqrstuvwxyz"))'),
    ),
    "draw-input": Explanation(
        "The state and the line are the same, but the arguments are not.",
        "The generator picks the same positions each time. A set of strings or a directory listing holds other "
        "items at those positions.",
        """
        import random

        random.seed(0)
        letters = set("abcdefghijklmnopqrstuvwxyz")
        print(random.sample(list(letters), 5))
        """,
        ("list(letters)", "sorted(letters)"),
    ),
    "duplicate-stream": Explanation(
        "Two streams give the same numbers for the same job in one run.",
        "A fork, a pickle or a shared seed gives each worker the same state. The run is reproducible, but its "
        "samples are not independent.",
        """
        import numpy as np

        workers = [np.random.default_rng(0) for index in range(4)]
        print([rng.normal() for rng in workers])
        """,
        ("default_rng(0)", "default_rng([0, index])"),
    ),
    "repeated-seed": Explanation(
        "One stream is reset to the same state again and again, so its draws repeat.",
        "Seeding inside a loop gives every round the same numbers. Where that is meant, as for a fixed evaluation, "
        "put the draws in a function or scope with eval or valid in its name.",
        """
        import random

        for episode in range(3):
            random.seed(0)
            print(random.random())
        """,
        ("for episode in range(3):\n    random.seed(0)", "random.seed(0)\nfor episode in range(3):"),
    ),
    "inherited-state": Explanation(
        "A traced block draws from a stream that was set up outside it.",
        "A function that takes a seed but also draws from a global stream depends on whatever ran before it. This "
        "is a note for one run, and a warning when two calls really start from different states.",
        """
        import random
        import rngtrace

        def train(seed):
            rng = random.Random(seed)
            return rng.random() + random.random()

        print(rngtrace.check(train, seed=0))
        """,
        ("+ random.random()", "+ rng.random()"),
    ),
    "result-differs": Explanation(
        "The randomness was identical, and a result still differs.",
        "No traced generator is to blame. Look at the clock, files left by an earlier run, the order of a set, "
        "the number of threads, and GPU kernels that are not deterministic.",
        """
        import random
        import time
        import rngtrace

        random.seed(0)
        rngtrace.probe("loss", random.random() + time.time())
        """,
        (" + time.time()", ""),
    ),
}


def explain(code: str) -> str:
    entry = EXPLANATIONS[code]
    faulty, fixed = (indent(program, "    ") for program in entry.programs)
    parts = (fill(f"{code}: {entry.meaning}", 100), faulty, fill(entry.reason, 100), "The fix:", fixed)
    return "\n\n".join(parts)
