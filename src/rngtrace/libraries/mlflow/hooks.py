"""Note what is logged to MLflow. In a check's later runs, give it a store that is thrown away in place of a server."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.format.notes import Note
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.metrics import noting_metrics
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import recorder, unlocked
from rngtrace.isolation.stdlib import os, re
from rngtrace.libraries.mlflow.profile import REMOTE

_SHORTEST_ID = 8
_LOOKUP = "_get_store_with_resolved_uri"


def _with_every_experiment(store: Any) -> None:
    """The program may know an experiment by the number that it has on the server."""
    find = store._get_experiment_path

    def find_or_make(experiment_id: Any, *args: Any, **kwargs: Any) -> Any:
        if experiment_id and find(experiment_id) is None:
            store._create_experiment_with_id(f"experiment {experiment_id}", experiment_id, None, [])
        return find(experiment_id, *args, **kwargs)

    store._get_experiment_path = find_or_make


def _wrap_store_lookup(original: Any) -> Any:
    def lookup(registry: Any, uri: Any, *args: Any, **kwargs: Any) -> Any:
        scratch = recorder.context.scratch
        if not (scratch and isinstance(uri, str) and (uri.startswith(scratch) or re.match(REMOTE, uri))):
            return original(registry, uri, *args, **kwargs)
        local = os.path.join(scratch, "mlflow")
        store = original(registry, local, *(local if each == uri else each for each in args), **kwargs)
        if hasattr(store, "_get_experiment_path") and "_get_experiment_path" not in vars(store):
            _with_every_experiment(store)
        return store

    return lookup


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    registry = getattr(module, "TrackingStoreRegistry", None) or module.ModelRegistryStoreRegistry
    if _LOOKUP in vars(registry):
        patches.once_results_count(lambda: patches.wrap(registry, _LOOKUP, _wrap_store_lookup))


def _one(client: Any, run_id: Any, key: Any, value: Any, *_: Any, **__: Any) -> list[dict[Any, Any]]:
    return [{key: value}]


def _batch(client: Any, run_id: Any, metrics: Any = (), *_: Any, **__: Any) -> list[dict[Any, Any]]:
    """Return the metrics, less those in which MLflow itself measures the machine."""
    given = metrics if isinstance(metrics, list | tuple) else ()  # an iterator would be used up
    return [{each.key: each.value} for each in given if not each.key.startswith("system/")]


@unlocked
def _note_the_id(experiment_id: Any, *arguments: Any) -> None:
    """A store in files makes it up, and it is part of every path there. A database merely counts."""
    if isinstance(experiment_id, str) and len(experiment_id) >= _SHORTEST_ID:
        note(Note.NAME, experiment_id)


def install_client(module: ModuleType, patches: Patches, fresh: bool) -> None:
    client = module.TrackingServiceClient

    def patch() -> None:
        patches.wrap(client, "log_metric", noting_metrics(_one))
        patches.wrap(client, "log_batch", noting_metrics(_batch))
        patches.wrap(client, "create_experiment", observe(after=_note_the_id))

    patches.once_results_count(patch)
