"""Which code evaluates. A fixed evaluation repeats its numbers on purpose, and only its name shows that."""

from functools import lru_cache

from rngtrace.isolation.stdlib import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TRAINING = ("train", "fit", "learn")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _evaluates(words: list[str]) -> bool:
    """By whole words, so not `retrieval`. What trains as well, like `train_and_evaluate`, is not only evaluation."""
    for index, word in enumerate(words):
        if word.startswith(_TRAINING):
            return False
        is_valid = word == "valid" and index in (0, len(words) - 1) and words[0] != "is"  # not `sample_valid_action`
        if is_valid or word.startswith(("eval", "validat")):
            return not ("and" in words and any(later.startswith(_TRAINING) for later in words[index:]))
    return False


@lru_cache(maxsize=1024)
def is_evaluation(name: str) -> bool:
    """Of a scope, or of a function with its classes, such as `Trainer.evaluate`."""
    return any(_evaluates(words_of(part)) for part in name.split("."))
