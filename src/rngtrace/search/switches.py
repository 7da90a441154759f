"""Say what it means that a program repeats with a switch."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rngtrace.format.events import SourceKind
from rngtrace.format.frames import Location
from rngtrace.format.pins import Switch
from rngtrace.libraries.known import DETERMINISTIC_SETTINGS, profile_of
from rngtrace.libraries.profile import Profile
from rngtrace.model import blame
from rngtrace.model.sources import OneThread, Source, source_at
from rngtrace.model.trace import SourceSite, Trace
from rngtrace.search.candidates import sites_of
from rngtrace.usercode.syntax import function_at

PURPOSES = {
    Switch.THREADS: "on one thread",
    Switch.POOLS: "with one thread in each pool",
    Switch.ENV_SEEDS: "with a seed for each env that has none",
    Switch.KERNELS: "with deterministic kernels",
}
_SETS_THREADS = re.compile(r"""[^#]*(?:set_\w*threads\((?!1\))|threadpool_limits\(|_THREADS["']\] *= *(?!["']1["']))""")


def unseeded_envs(trace: Trace) -> list[SourceSite]:
    return [site for site in sites_of(trace, SourceKind.ENV) if site.slot.count]


def may_use_any_kernel(trace: Trace) -> list[Profile]:
    """Return the libraries that could be asked for deterministic kernels, and were not."""
    return [profile for name, profile in DETERMINISTIC_SETTINGS.items() if trace.settings.get(name) is False]


def _lines_that_set_threads(trace: Trace) -> Iterator[Location]:
    for file in trace.file_digests:
        source = trace.source_of(file)
        for number in (at for at, line in enumerate(source.split("\n"), 1) if _SETS_THREADS.match(line)):
            yield Location(file, number, getattr(function_at(source, number), "name", "<module>"))


def one_thread_for(trace: Trace) -> OneThread:
    profiles = [profile_of(name) for name in trace.versions]
    own = [variable for profile in profiles if profile.has_threads_of_its_own for variable in profile.one_thread]
    return OneThread(["OMP_NUM_THREADS", *own], list(_lines_that_set_threads(trace)))


def _with_its_pool(source: Source, trace: Trace) -> Source:
    """The pool that the first differing value's line has made, if that has made one."""
    pools = sites_of(trace, SourceKind.THREADS)
    pool = max(pools, key=lambda site: any(frame.file_line == source.place.file_line for frame in site.slot.stack))
    inside = blame.inside_the_call(pool.slot.stack)
    names = filter(None, (frame.threads or profile_of(frame.package).pool_size for frame in reversed(inside)))
    place = source.place if source.place.frame else blame.nearest_user(pool.slot.stack)
    return source._replace(place=place, one_thread=OneThread(parameter=next(names, pool.call)))


def _in_an_env(trace: Trace) -> Source:
    made = unseeded_envs(trace)[0]
    reset = next((site for site in sites_of(trace, SourceKind.ENV) if site.call == "reset"), made)
    places = [blame.nearest_user(site.slot.stack) for site in (reset, made)]
    return source_at(made)._replace(place=places[0], made=places[1])


def source_behind(switch: Switch, source: Source, trace: Trace, first: Trace) -> Source:
    """`source` has the first value that differed without the switch. `trace` has the switch, and `first` has not."""
    source = source._replace(kind=SourceKind.KERNELS if switch is Switch.KERNELS else SourceKind.THREADS)
    if switch is Switch.ENV_SEEDS:
        source = _in_an_env(trace)
    elif switch is Switch.POOLS:
        source = _with_its_pool(source, trace)
    elif switch is Switch.THREADS:
        source = source._replace(one_thread=one_thread_for(trace))
    else:
        source = source._replace(
            switch_help="; ".join(each.deterministic_help or "" for each in may_use_any_kernel(first))
        )
    return source._replace(switch=switch)
