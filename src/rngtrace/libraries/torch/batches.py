"""Record digests of the batches that a rank's loaders give and its models get, for the first part of the run."""

from __future__ import annotations

import sys
from array import array
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh32_intdigest

from rngtrace.format.codec import pack, plain
from rngtrace.format.events import BatchEvent, FeedEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.sources.keys import attributes_of
from rngtrace.inside.record.stacks import current_stack
from rngtrace.inside.record.walker import is_array, rough_digest
from rngtrace.libraries.torch import forward, replicas, tensors

_MOST_PASSES, _MOST_BATCHES, _MOST_FEEDS = 3, 256, 16
_MOST_ROWS, _MOST_VALUES = 8192, 1 << 27  # of one pass
_DATA = "torch.utils.data"


class _Pass:
    """One pass over a loader, or all the calls of a model from one line."""

    def __init__(self, feed: FeedEvent, subset: Sequence[int] | None = None) -> None:
        feed.id, feed.stack = next(recorder.ids), recorder.stack_id(current_stack())
        recorder.emit(feed)
        self._id, self._subset = feed.id, subset
        self._batches = self._rows = self._values = 0

    @property
    def is_full(self) -> bool:
        return self._batches >= _MOST_BATCHES or self._rows >= _MOST_ROWS or self._values >= _MOST_VALUES

    def record(self, fields: list[Any], indices: list[int] | None = None) -> None:
        rows, size = tensors.row_digests(fields, len(indices) if indices else None, recorder.context.results)
        count = len(indices or rows)
        self._batches, self._rows, self._values = self._batches + 1, self._rows + count, self._values + size
        batch = BatchEvent(feed=self._id, steps=replicas.steps_so_far(), count=count, size=size)
        if rows:
            batch.rows = pack(array("I", rows))
        if indices:
            batch.indices = pack(array("Q", [self._subset[index] for index in indices] if self._subset else indices))
        recorder.emit(batch)


class _Feeds:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.passes_of: dict[Hashable, int] = {}  # how many each loader has had
        self.of_iterators: WeakKeyDictionary[Any, _Pass] = WeakKeyDictionary()
        self.indices: WeakKeyDictionary[Any, deque[Any]] = WeakKeyDictionary()  # that each iterator has asked for
        self.of_models: dict[Hashable, _Pass | None] = {}


_feeds = _Feeds()
recorder.on_change.append(_feeds.forget)


def tensors_in(batch: Any, depth: int = 3) -> Iterator[Any]:
    """Yield the tensors of a batch that are data, and not what a model has computed."""
    kind = type(batch)
    if tensors.is_tensor(batch):
        if not tensors.is_in_a_graph(batch):
            yield batch
    elif depth and issubclass(kind, list | tuple | dict):
        for item in list(dict.values(batch) if issubclass(kind, dict) else batch)[:64]:
            yield from tensors_in(item, depth - 1)
    elif depth:
        yield from tensors_in(attributes_of(batch), depth - 1)


def _whole_numbers(given: Any) -> list[int] | None:
    with Passing(TypeError, ValueError, RuntimeError):
        with tensors.Unobserved():
            given = given.tolist() if is_array(given) else given
            numbers = [int(each) for each in (given if isinstance(given, list | tuple | range) else [given])]
        return numbers if all(0 <= number < 1 << 63 for number in numbers) else None
    return None


def _under_subsets(dataset: Any) -> tuple[Any, list[int] | None]:
    """Return the dataset that any subsets are taken from, and the indices in it that they leave."""
    left = None
    while tensors.is_a(dataset, _DATA, "Subset") and (indices := _whole_numbers(dataset.indices)) is not None:
        dataset, left = dataset.dataset, indices if left is None else [indices[index] for index in left]
    return dataset, left


def _identity(dataset: Any) -> tuple[int, int]:
    """Return a digest of what a dataset holds, and how many rows that can be. Rows that it makes up are not in it."""
    if type(fingerprint := attributes_of(dataset).get("_fingerprint")) is str:  # Hugging Face's covers them all
        return xxh32_intdigest(fingerprint.encode()), 1 << 62
    return rough_digest(dataset)


def _samplers(iterator: Any) -> list[Any]:
    """Return its sampler, and those inside that."""
    found = [iterator._index_sampler]
    for sampler in found:
        inner = (attributes_of(sampler).get(name) for name in ("batch_sampler", "sampler"))
        found += [each for each in inner if each is not None and len(found) < 8]
    return found


def _begin_pass(iterator: Any) -> None:
    stack, samplers = current_stack(), _samplers(iterator)
    dataset, subset = _under_subsets(iterator._dataset)
    line = stack.user_frame and stack.user_frame.file_line
    # A framework may fetch for all its loaders from one line.
    key = line, type(dataset).__name__, stack.evaluation, len(subset or ()), sys.modules["torch"].is_grad_enabled()
    _feeds.of_iterators.pop(iterator, None)
    if _feeds.passes_of.get(key, 0) >= _MOST_PASSES or len(_feeds.passes_of) >= _MOST_FEEDS:
        return
    _feeds.passes_of[key] = _feeds.passes_of.get(key, 0) + 1
    settings = {name: value for sampler in samplers for name, value in attributes_of(sampler).items()}
    digest, holds = _identity(dataset)
    shuffles = settings.get("shuffle", subset is None) is True  # a subset's indices look shuffled by themselves
    feed = FeedEvent(
        name=plain(type(samplers[-1]).__name__),
        loader=list(_feeds.passes_of).index(key),
        dataset=hex(digest),
        holds=holds,
        subset=None if subset is None else xxh32_intdigest(array("Q", sorted(subset)).tobytes()),
        evaluates=stack.evaluation or not key[-1],
        divides=type(replicas_told := settings.get("num_replicas")) is int and replicas_told > 1,
        replaces=settings.get("replacement") is True,
        takes_an_epoch=shuffles and any(hasattr(type(sampler), "set_epoch") for sampler in samplers),
    )
    _feeds.of_iterators[iterator] = _Pass(feed, subset)


@guarded
def _on_indices(indices: Any, iterator: Any) -> None:
    if iterator not in _feeds.indices:
        _feeds.indices[iterator] = deque()
    _feeds.indices[iterator].append(indices)


@guarded
def _on_reset(iterator: Any, *rest: Any) -> None:
    _feeds.indices.pop(iterator, None)


@guarded
def _on_batch(batch: Any, iterator: Any) -> None:
    asked = _feeds.indices.get(iterator)
    indices = asked.popleft() if asked else None
    if not recorder.is_a_rank:
        return
    with Passing(AttributeError, IndexError):  # a subclass that is made otherwise, or indices of its own kind
        if not iterator._num_yielded:
            _begin_pass(iterator)
        if (current := _feeds.of_iterators.get(iterator)) and not current.is_full:
            has_indices = iterator._dataset_kind == 0 and getattr(iterator, "_in_order", True)
            numbers = _whole_numbers(indices) if has_indices else None
            current.record(list(tensors_in(batch)), numbers if len(numbers or ()) <= _MOST_ROWS else None)


def _on_forward(module: Any, arguments: list[Any], trains: bool) -> None:
    replicas.look_for_updates(module)
    if not trains:
        return
    stack = current_stack()
    key = stack, type(module).__name__
    if key not in _feeds.of_models:
        if len(_feeds.of_models) >= _MOST_FEEDS or not recorder.is_a_rank:
            return
        # A loss gets labels, which may well be the same on every rank.
        feed = FeedEvent(name=plain(type(module).__name__), evaluates=stack.evaluation)
        _feeds.of_models[key] = _Pass(feed) if tensors.parameters_of(module) else None
    if (current := _feeds.of_models[key]) and not current.is_full and (fields := list(tensors_in(arguments))):
        current.record(fields)


def after_each_batch(patches: Patches, listener: Any) -> None:
    loaders = sys.modules[f"{_DATA}.dataloader"]
    for iterator in (loaders._SingleProcessDataLoaderIter, loaders._MultiProcessingDataLoaderIter):
        patches.wrap(iterator, "_next_data", observe(after=listener))


def watch_loaders(patches: Patches) -> None:
    base = sys.modules[f"{_DATA}.dataloader"]._BaseDataLoaderIter
    patches.wrap(base, "_reset", observe(_on_reset))
    patches.wrap(base, "_next_index", observe(after=_on_indices))
    after_each_batch(patches, _on_batch)


def watch_models(torch: Any, patches: Patches) -> None:
    forward.listen(torch, patches, _on_forward)
