"""The profiles, found from their folders, and what they say when taken together."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, TypeVar

from rngtrace.isolation.stdlib import os
from rngtrace.libraries.profile import POOL, RANK, Profile, Role, Stateful

T = TypeVar("T")

_HERE = os.path.dirname(__file__)
_FILES = {name: f"{_HERE}{os.sep}{name}{os.sep}profile.py" for name in sorted(os.listdir(_HERE))}


def _load(name: str) -> Profile:
    """Import a profile without its package, which would double the time that every traced process spends here."""
    module = sys.modules.get(whole_name := f"{__package__}.{name}.profile")
    if module is None:
        spec: Any = spec_from_file_location(whole_name, _FILES[name])
        module = sys.modules[whole_name] = module_from_spec(spec)
        spec.loader.exec_module(module)
    profile: Profile = module.PROFILE
    return profile


PROFILES = {name: _load(name) for name, file in _FILES.items() if os.path.isfile(file)}
_UNKNOWN = Profile()


def _all(field: Callable[[Profile], Iterable[T]]) -> tuple[T, ...]:
    return tuple(entry for profile in PROFILES.values() for entry in field(profile))


MACHINERY = frozenset(_all(lambda profile: profile.machinery))
GENERATED = _all(lambda profile: profile.generated)
GENERATED_FILES = _all(lambda profile: profile.generated_files)
LAYERED = _all(lambda profile: profile.layered)
HANDS_SEED_ON = dict(_all(lambda profile: profile.hands_seed_on.items()))
WORKER_ENTRIES = _all(lambda profile: profile.worker_entry)
BOOKKEEPING = dict(_all(lambda profile: profile.bookkeeping.items()))
BOOKKEEPING_WITHIN = dict(_all(lambda profile: profile.bookkeeping_within.items()))
READ_FOR_THEIR_CALLER = frozenset(_all(lambda profile: profile.reads_for_its_caller))
TIMED_FOR_THEIR_CALLER = frozenset(_all(lambda profile: profile.times_for_its_caller))
GAUGES = dict(_all(lambda profile: profile.gauges.items()))
ONE_THREAD = dict(_all(lambda profile: profile.one_thread.items()))
THREAD_SETTINGS = _all(lambda profile: profile.thread_settings)
DETERMINISTIC_SETTINGS = dict(_all(lambda profile: ((name, profile) for name in profile.deterministic_settings)))
DETERMINISTIC = dict(_all(lambda profile: profile.deterministic.items()))
# For the libraries whose ops can be run twice.
DETERMINISTIC_HELP = "; ".join(each.deterministic_help or "" for each in PROFILES.values() if each.racing_settings)
NUMERIC_VARIABLES = {name: profile.numeric_variables for name, profile in PROFILES.items() if profile.numeric_variables}
VARIABLE_SETTINGS = frozenset(_all(lambda profile: profile.numeric_variables))
SWITCHABLE = VARIABLE_SETTINGS.union(_all(lambda profile: profile.switchable))
KERNEL_REMEDIES = dict(_all(lambda profile: profile.kernel_remedies.items()))
TIMED_KERNELS_HELP = "; ".join(_all(lambda profile: filter(None, [profile.timed_kernels_help])))
LENIENT_KERNELS_HELP = "; ".join(_all(lambda profile: filter(None, [profile.lenient_kernels_help])))
RACING_SETTINGS = _all(lambda profile: profile.racing_settings)
THROWAWAY_SEQUENCES = _all(lambda profile: profile.throwaway_sequences)
MEANT_REPEATS = dict(_all(lambda profile: profile.meant_repeats.items()))
INITIALISERS = _all(lambda profile: profile.initialisers)
BREAKS_TIES = _all(lambda profile: profile.breaks_ties)
TRIAL_LAUNCHERS = _all(lambda profile: profile.trial_launchers)
WORKERS = _all(lambda profile: profile.workers)
WORKERS_IN_STEP = tuple(worker.name for worker in WORKERS if worker.is_in_step)
LAUNCHERS = _all(lambda profile: profile.launchers)
RANK_LAUNCHERS = _all(lambda profile: profile.rank_launchers)
ROLES = {role.name: role for role in (POOL, RANK, *_all(lambda profile: profile.roles))}
REIMPORTS_MAIN = _all(lambda profile: profile.reimports_main)
POOL_THREADS = _all(lambda profile: profile.pool_threads)
CONCURRENCY_SETTINGS = _all(lambda profile: profile.concurrency_settings)
ASYNCHRONOUS = _all(lambda profile: profile.asynchronous)
SHARED_MODEL_SETTINGS = _all(lambda profile: profile.shared_model_settings)
AVERAGE_GRADIENTS = _all(lambda profile: profile.averages_gradients)
SHARE_STATISTICS = _all(lambda profile: profile.shares_statistics)
REORDERINGS = frozenset(_all(lambda profile: profile.reorderings))
MASKS = frozenset(_all(lambda profile: profile.masks))
SAMPLINGS = frozenset(_all(lambda profile: profile.samplings))
EXAMPLES = dict(_all(lambda profile: profile.examples.items()))
FETCH_ROWS = _all(lambda profile: profile.fetches_rows)
MEANT_OVERLAPS = _all(lambda profile: profile.meant_overlaps)
DIVIDE_DATA = "; ".join(_all(lambda profile: filter(None, [profile.divide_data])))
WRAP_MODEL = "; ".join(_all(lambda profile: filter(None, [profile.wrap_model])))
BROADCAST_WEIGHTS = "; ".join(_all(lambda profile: filter(None, [profile.broadcast_weights])))
LINES_OF_ONE_LEG = _all(lambda profile: profile.lines_of_one_leg)
STATEFUL = {kind.name: kind for kind in _all(lambda profile: profile.stateful)}
_STATEFUL_CLASSES = {name: kind for kind in STATEFUL.values() for name in kind.classes}
CACHES = _all(lambda profile: profile.caches)
WRITERS = _all(lambda profile: profile.writers)
TRACKERS = _all(lambda profile: profile.trackers)
OWN_LINES = _all(lambda profile: profile.own_lines)
LOG_FOR_THEIR_CALLER = _all(lambda profile: profile.logs_for_its_caller)
OWN_FILES = _all(lambda profile: profile.own_files)
TRACKER_FOLDERS = frozenset(_all(lambda profile: profile.tracker_folders))
OWNERS = {owner.name: owner for owner in _all(lambda profile: profile.owners)}
SUSPECTS = _all(lambda profile: profile.suspects)
REMEDIES = _all(lambda profile: profile.remedies)
USUAL_ALIASES = {name: profile.spelling.alias for name, profile in PROFILES.items() if profile.spelling.alias}
RANK_CALLS = _all(lambda profile: filter(None, [profile.spelling.rank]))
SET_EPOCH = _all(lambda profile: filter(None, [profile.spelling.set_epoch]))
KERNEL_SWITCHES = _all(lambda profile: filter(None, [profile.spelling.switches]))
PLAIN_IMPORTS = dict(_all(lambda profile: profile.plain_imports.items()))
OBJECTS_HELP = {name: profile.objects_help for name, profile in PROFILES.items() if profile.objects_help}
SEEDERS = {name: profile.seeder for name, profile in PROFILES.items() if profile.seeder}


def profile_of(library: str) -> Profile:
    return PROFILES.get(library, _UNKNOWN)


def as_written(template: str, *parts: str) -> str:
    """Return one of a profile's templates as people write it, for a help."""
    for name, alias in USUAL_ALIASES.items():
        template = template.replace(f"`{name}.", f"`{alias}.")
    return template.replace("`", "").format(*parts)


def stateful_kind(cls: type) -> Stateful | None:
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
    return next((_STATEFUL_CLASSES[name] for name in names if name in _STATEFUL_CLASSES), None)


def role_named(name: str | None) -> Role:
    return ROLES.get(name or "") or Role(name or "")


def lookup(table: Mapping[str, str], module: str, function: str) -> str | None:
    """The entry for `module:function`, or else for the module; failing both, the same for each package above it."""
    while module and not (module in table or f"{module}:{function}" in table):
        module = module.rpartition(".")[0]
    return table.get(f"{module}:{function}") or table.get(module)
