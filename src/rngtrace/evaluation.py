"""Which code evaluates. A fixed evaluation repeats its numbers on purpose, and only its name shows that."""


def is_evaluation(name: str) -> bool:
    """Of a function or a scope."""
    return "eval" in name.lower() or "valid" in name.lower()
