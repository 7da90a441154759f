"""Pickles, and the checkpoints of torch and joblib that are built on them.

Nothing is unpickled, for that would run whatever the file names. `pickletools` lists the instructions, and they are
followed here only so far as to learn which value stands under which key. An object becomes an `_Object`, which is
just its name with its arguments and state.
"""

from __future__ import annotations

import pickletools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from io import BytesIO
from math import prod
from typing import IO, Any
from zipfile import ZipFile

from rngtrace.contents.entries import DIGEST, Entry, as_text, digest_of, named, numbers_in, sketch_after_a_digest
from rngtrace.format.sketches import type_named

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_COLLECTIONS = {"EMPTY_LIST": "list", "LIST": "list", "EMPTY_DICT": "dict", "EMPTY_SET": "set", "FROZENSET": "set"}
_CALLS = ("REDUCE", "NEWOBJ", "NEWOBJ_EX")
_OLD_CHECKPOINT = 0x1950A86A20F9469CFC6C  # the first of five pickles, after which come the tensors' values
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_ITEM_BYTES |= {"ComplexDouble": 16, "ComplexFloat": 8}
_DTYPES = {"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16", "Long": "int64"}
_MOST_VALUES = 1 << 32
_ADDRESSES = ("_stop_words_id",)  # attributes that hold an `id()`


@dataclass(eq=False)
class _Object:
    name: str
    arguments: Any = ()
    items: list[Any] = field(default_factory=list)
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    state: Any = None
    read: Callable[[], bytes] | None = None  # the values of a storage


class _Outline:
    """Follows the instructions of one pickle."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stack, self._marks = file, list[Any](), list[int]()
        self._memo: dict[Any, Any] = {}
        self.storages: list[_Object] = []

    def read(self) -> Any:
        for instruction, argument, _ in pickletools.genops(self._file):
            name = instruction.name
            if name == "MARK":
                self._marks.append(len(self._stack))
            elif name.endswith(("PUT", "MEMOIZE")):
                self._memo[len(self._memo) if argument is None else argument] = self._stack[-1]
            elif name.endswith("GET"):
                self._stack.append(self._memo[argument])
            else:
                start = len(self._stack) - len(instruction.stack_before)
                if pickletools.markobject in instruction.stack_before:
                    start = self._marks.pop() - instruction.stack_before.index(pickletools.markobject)
                given, self._stack[start:] = self._stack[start:], []
                if name == "STOP":
                    return given[0]
                if instruction.stack_after:
                    self._stack.append(self._result(name, argument, given))
        return None

    def _result(self, name: str, argument: Any, given: list[Any]) -> Any:
        if name in _CONSTANTS or not (given or name in _COLLECTIONS):
            return _CONSTANTS.get(name, argument)
        if name in _COLLECTIONS:
            return _Object(_COLLECTIONS[name], items=given)
        if name.startswith("TUPLE"):
            return tuple(given)
        if name == "STACK_GLOBAL":
            return " ".join(given)
        if name in _CALLS:
            return _Object(str(given[0]), given[1] if len(given) == 2 else tuple(given[1:]))
        if name == "BINPERSID":
            self.storages.append(_Object("storage", given[0]))
            return self.storages[-1]
        return self._filled(given[0], name, given[1:])

    def _filled(self, made: _Object, name: str, given: list[Any]) -> _Object:
        if name.startswith("SETITEM"):
            made.pairs += zip(given[::2], given[1::2], strict=True)
        elif name in ("APPEND", "APPENDS", "ADDITEMS"):
            made.items += given
        elif name == "BUILD":
            made.state = given[0]
            if made.name.endswith(" NumpyArrayWrapper"):
                made.items = [self._array_that_follows(dict(made.state.pairs))]
        else:
            raise ValueError(f"{name} is not followed")
        return made

    def _array_that_follows(self, wrapper: dict[str, Any]) -> Any:
        """joblib puts an array's bytes between the instructions."""
        code, state = wrapper["dtype"].arguments[0], wrapper["dtype"].state
        if code.startswith("O"):
            return _Outline(self._file).read()
        if wrapper.get("numpy_array_alignment_bytes"):
            self._file.read(self._file.read(1)[0])
        item_bytes = state[5] if state[5] > 0 else int(code[1:])
        return self._file.read(prod(wrapper["shape"]) * item_bytes)


def _is_an_array(value: _Object) -> bool:
    return bool(re.search(r" (_rebuild_\w+|_reconstruct|_frombuffer|scalar|NumpyArrayWrapper)$", value.name))


def _numpy_values(numpy: Any, value: _Object) -> Any:
    if value.name.endswith("_reconstruct"):
        _, shape, dtype, is_by_column, data = value.state
    elif value.name.endswith("_frombuffer"):
        data, dtype, shape, order = value.arguments[:4]
        is_by_column = order == "F"
    elif value.name.endswith("scalar"):
        (dtype, data), shape, is_by_column = value.arguments, (), False
    else:
        wrapper, data = dict(value.state.pairs), value.items[0]
        shape, dtype, is_by_column = wrapper["shape"], wrapper["dtype"], wrapper["order"] == "F"
    flat = numpy.frombuffer(
        data if isinstance(data, bytearray) else _bytes_of(data), dtype.state[1] + dtype.arguments[0]
    )
    return flat.reshape(shape, order="F" if is_by_column else "C")


def _sketch_of(value: _Object) -> str:
    if value.name.endswith("_rebuild_parameter") and isinstance(value.arguments[0], _Object):
        return _sketch_of(value.arguments[0])
    if not value.name.endswith("_rebuild_tensor_v2"):
        return sketch_after_a_digest(lambda numpy: _numpy_values(numpy, value))
    storage, offset, shape, strides = value.arguments[:4]
    dtype = _DTYPES.get(str(storage.arguments[1]).rpartition(" ")[2].removesuffix("Storage")) if storage.read else None

    def tensor(numpy: Any) -> Any:
        flat = numbers_in(numpy, storage.read(), dtype or "")
        # Unlike `as_strided`, the constructor refuses strides that lead out of the storage.
        return numpy.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [n * flat.itemsize for n in strides])

    return sketch_after_a_digest(tensor, type_named(dtype)) if dtype and prod(shape) < _MOST_VALUES else ""


def _parts(value: _Object) -> Iterator[tuple[Any, Any]]:
    """Yield what it holds, with the keys to show. None stands for a part that needs no key."""
    if value.name == "storage":  # its arguments hold an address
        yield None, value.state
    elif value.name.endswith(" _load_from_bytes"):
        yield None, _values_in(BytesIO(_bytes_of(value.arguments[0])))
    elif value.name.rpartition(" ")[2] in ("set", "frozenset"):
        members = value.items or (value.arguments and value.arguments[0].items)
        yield None, "{" + ", ".join(sorted(map(_in_one_line, members))) + "}"
    else:
        yield from [(None, value.arguments)] if value.arguments else ()
        yield from enumerate(value.items)
        yield from sorted(
            ((_in_one_line(k), v) for k, v in value.pairs if k not in _ADDRESSES), key=lambda pair: pair[0]
        )
        yield from [(None, value.state)] if value.state is not None else ()


def _bytes_of(value: Any) -> bytes:
    """Return bytes, which older protocols write as a call of `encode`."""
    return value if isinstance(value, bytes) else value.arguments[0].encode("latin-1")


def _pickled_inside(value: Any) -> Any:
    """Return what these bytes hold, if they are a pickle or a checkpoint themselves."""
    if isinstance(value, bytes) and value.startswith((b"PK\x03\x04", b"\x80")):
        with suppress(Exception):
            if value.startswith(b"\x80"):
                return _values_in(BytesIO(value))
            archive = ZipFile(BytesIO(value))
            return _checkpoint(archive, next(name for name in archive.namelist() if name.endswith("/data.pkl")))
    return None


def _leaves(
    name: str, value: Any, seen: dict[int, tuple[str, Any]], in_an_array: bool = False
) -> Iterator[tuple[str, str]]:
    if isinstance(value, tuple):
        parts: Any = enumerate(value) if len(value) > 1 else [(None, item) for item in value]
    elif not in_an_array and (inner := _pickled_inside(value)) is not None:
        parts = [(None, inner)]
    elif not isinstance(value, _Object):
        yield name, as_text(value)
        return
    elif id(value) in seen:
        yield name, f"the same as {seen[id(value)][0]}"
        return
    elif _is_an_array(value) and not in_an_array:
        whole = repr([text for _, text in _leaves("", value, {}, True)])
        yield name, f"array {as_text(whole.encode(errors='replace'))}{_sketch_of(value)}"
        return
    else:
        seen[id(value)], parts = (name, value), _parts(value)  # kept, so that its id is not used again
        if value.name not in ("list", "dict", "set", "storage", "collections OrderedDict"):
            yield name, value.name
    for key, item in parts:
        yield from _leaves(name if key is None else f"{name}/{key}".removeprefix("/"), item, seen, in_an_array)


def _in_one_line(value: Any) -> str:
    return " ".join(text for _, text in _leaves("", value, {}))


def _fill(storages: list[_Object], digest_for: Callable[[str], str]) -> None:
    digests = {key: digest_for(key) for key in dict.fromkeys(each.arguments[2] for each in storages)}
    for storage in storages:
        storage.state = f"{storage.arguments[1]} {DIGEST}{digests[storage.arguments[2]]}"


def _old_checkpoint(file: IO[bytes]) -> Any:
    outlines = [_Outline(file) for _ in range(4)]
    _, _, value, keys = (outline.read() for outline in outlines)
    storages = [each for each in outlines[2].storages if each.arguments[0] == "storage"]
    types, digests = {each.arguments[2]: each.arguments[1] for each in storages}, {}
    for key in keys.items:
        item_bytes = _ITEM_BYTES.get(types[key].rpartition(" ")[2].removesuffix("Storage"), 1)
        digests[key] = digest_of(file, int.from_bytes(file.read(8), "little") * item_bytes)
    _fill(storages, digests.__getitem__)
    return value


def _values_in(file: IO[bytes]) -> tuple[Any, ...]:
    """Return the value of each pickle in a file, which may have several in a row."""
    values = []
    while file.read(1):
        file.seek(-1, 1)
        value = _Outline(file).read()
        values.append(_old_checkpoint(file) if value == _OLD_CHECKPOINT else value)
    return tuple(values)


def entries_in(value: Any, name: str = "") -> Iterator[Entry]:
    """Read what was outlined, or bytes that may hold a pickle."""
    return (named("key", *leaf) for leaf in _leaves(name, value, {}))


def read_pickles(file: IO[bytes], name: str) -> Iterator[Entry]:
    return entries_in(_values_in(file))


def _checkpoint(archive: ZipFile, pickled: str) -> Any:
    def digest_for(key: str) -> str:
        with archive.open(f"{pickled.removesuffix('data.pkl')}data/{key}") as values:
            return digest_of(values)

    outline = _Outline(BytesIO(archive.read(pickled)))
    value = outline.read()
    _fill(outline.storages, digest_for)
    read = lru_cache(1)(lambda key: archive.read(f"{pickled.removesuffix('data.pkl')}data/{key}"))
    for storage in outline.storages:
        storage.read = partial(read, storage.arguments[2])
    return value


def read_checkpoint(archive: ZipFile, pickled: str) -> Iterator[Entry]:
    """Read what `torch.save` writes: a pickle, and beside it a file for the values of each tensor."""
    yield from entries_in(_checkpoint(archive, pickled))
    for member in sorted(archive.namelist()):
        if "/constants/" in member:  # TorchScript's
            yield named("member", member.partition("/")[2], as_text(archive.read(member)))
