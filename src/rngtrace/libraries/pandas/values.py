from typing import Any


def read(value: Any, how: object) -> Any:
    return value.to_numpy() if hasattr(type(value), "to_numpy") else value
