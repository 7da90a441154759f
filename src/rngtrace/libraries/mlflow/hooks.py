"""In a check's later runs, give MLflow a store that is thrown away in place of a server, however that was chosen."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.recorder import recorder
from rngtrace.isolation.stdlib import os, re
from rngtrace.libraries.mlflow.profile import REMOTE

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
