from typing import Any

from rngtrace.libraries.reading import Parts

_SPARSE_PARTS = ("data", "indices", "indptr", "coords", "offsets", "rows")


def read(value: Any, how: object) -> Any:
    if not hasattr(type(value), "nnz") or isinstance(value, dict):
        return value
    return Parts({name: part for name, part in vars(value).items() if name in _SPARSE_PARTS})
