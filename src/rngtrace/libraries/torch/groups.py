"""Record which rank a process is, and what it exchanges with which others. Nothing here talks to another rank."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from weakref import WeakSet

from xxhash import xxh32_hexdigest

from rngtrace.format.events import Exchange, GroupEvent, RankEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import LiveStack, current_stack
from rngtrace.libraries.known import AVERAGE_GRADIENTS, SHARE_STATISTICS
from rngtrace.libraries.torch import tensors

C10D = "torch.distributed.distributed_c10d"
# The methods of a process group, as several versions name them.
_COMBINING = """
    allreduce allreduce_coalesced reduce allgather _allgather_base all_gather_single gather
    reduce_scatter _reduce_scatter_base reduce_scatter_single
""".split()
_HANDING_OVER = "send recv alltoall alltoall_base all_to_all_single".split()
_ON_THE_WAY = (C10D, "torch.distributed.c10d_logger", "torch.utils._contextlib", "typing_extensions", "warnings")


class _Known:
    def __init__(self) -> None:
        self.exchanges: set[tuple[Exchange, int]] = set()  # with the id of each group
        self.wrappers: WeakSet[Any] = WeakSet()  # every DistributedDataParallel


_known = _Known()
recorder.on_change.append(_known.exchanges.clear)


def _ranks_of(group: Any) -> list[int]:
    return sorted(sys.modules[C10D].get_process_group_ranks(group))


def _record_group(exchange: Exchange, group: Any, ranks: list[int] | None = None) -> None:
    if (exchange, id(group)) not in _known.exchanges:
        _known.exchanges.add((exchange, id(group)))
        with Passing(KeyError, ValueError):  # a group that was made behind torch's back
            recorder.emit(GroupEvent(exchange=exchange, ranks=ranks or _ranks_of(group)))


@guarded
def record_mesh(mesh: Any) -> None:
    if (Exchange.SHARDS, id(mesh)) not in _known.exchanges:
        with tensors.Unobserved():
            _record_group(Exchange.SHARDS, mesh, sorted(mesh.mesh.flatten().tolist()))


def _on_parameter(module: Any, name: str, parameter: Any) -> None:
    if tensors.is_a(parameter, "torch.distributed.tensor", "DTensor"):
        record_mesh(parameter._spec.mesh)


def wrapped_parameters() -> Iterator[tuple[Any, list[int] | None]]:
    """Yield each parameter of a DDP model, with the ranks that have a copy; None if DDP was told to leave it alone."""
    for wrapper in list(_known.wrappers):
        with Passing(KeyError, ValueError, AttributeError):  # its group was destroyed
            ranks = _ranks_of(wrapper.process_group)
            for name, parameter in tensors.parameters_of(wrapper.module):
                yield parameter, None if name in wrapper.parameters_to_ignore else ranks


def _on_submodule(module: Any, name: str, submodule: Any) -> None:
    if name == "module" and tensors.is_a(module, "torch.nn.parallel", "DistributedDataParallel"):
        _record_wrapper(module)


@guarded
def _record_wrapper(wrapper: Any) -> None:
    _known.wrappers.add(wrapper)
    if (group := vars(wrapper).get("process_group")) is not None:
        _record_group(Exchange.GRADIENTS, group)


def _what_is_exchanged(stack: LiveStack, tensor: Any, hands_over: bool) -> Exchange | None:
    frames = [frame for frame in stack.frames if not frame.module.startswith(_ON_THE_WAY)]
    if frames and frames[0].module.startswith(AVERAGE_GRADIENTS):
        return Exchange.GRADIENTS
    if not frames or frames[0].module.startswith(SHARE_STATISTICS) or not tensors.holds_several_floats(tensor):
        return None
    if hands_over:
        return Exchange.PARTS
    is_in_a_model = tensors.is_in_a_graph(tensor) or any(frame.function == "forward" for frame in frames)
    return Exchange.ACTIVATIONS if is_in_a_model else Exchange.OTHER


def _recording_exchanges(hands_over: bool) -> Any:
    @guarded
    def before(group: Any, given: Any = None, *rest: Any) -> None:
        while type(given) is list and given:
            given = given[0]
        if tensors.is_tensor(given) and (exchange := _what_is_exchanged(current_stack(), given, hands_over)):
            _record_group(exchange, group)

    return observe(before)


def watch_exchanges(torch: Any, patches: Patches) -> None:
    modules = torch.nn.modules.module
    patches.on_undo(modules.register_module_module_registration_hook(_on_submodule).remove)
    patches.on_undo(modules.register_module_parameter_registration_hook(_on_parameter).remove)
    group = getattr(sys.modules.get(C10D), "ProcessGroup", None)
    for name in (*_COMBINING, *_HANDING_OVER) if group else ():
        if name in vars(group):
            patches.replace(group, name, _recording_exchanges(name in _HANDING_OVER))


def _meeting_place(group: Any) -> str | None:
    """Return a digest that tells this job from others that run beside it."""
    with Passing(AttributeError, RuntimeError):
        store = group.get_group_store()
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        return xxh32_hexdigest(ascii(getattr(store, "port", None) or store.path).encode())
    return None


def install(torch: ModuleType, patches: Patches) -> None:
    @guarded
    def record_rank(result: None, group: Any) -> None:
        if tensors.is_a(group, C10D, "ProcessGroup") and group.size() > 1:
            recorder.joined_as = recorder.process_id
            _known.exchanges.clear()
            recorder.emit(RankEvent(rank=group.rank(), job=_meeting_place(group)))
            patches.catch_up()

    if c10d := sys.modules.get(C10D):  # not every build has it
        patches.wrap(c10d, "_update_default_pg", observe(after=record_rank))
