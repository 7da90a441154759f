"""Ray. Its workers inherit the trace like any process; this names the actors and tells work from waiting."""

from __future__ import annotations

from dataclasses import replace
from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record.context import Context
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.system import read_file
from rngtrace.inside.tracing.launches import context_for_children, record_launch
from rngtrace.inside.tracing.session import session
from rngtrace.isolation.stdlib import functools, inspect, os, time
from rngtrace.libraries.ray.profile import ACTOR, WORKER

_WAIT_FOR_NAME_S = 2.0


def _name_file(run: str, actor_id: str) -> str:
    return os.path.join(run, "actors", f"{actor_id}.json")


@guarded
def _leave_name(handle: Any, actor_class: Any, *arguments: Any) -> None:
    """A worker starts before it has a role, so its name waits for it in the run's folder."""
    actor_id = handle._actor_id.hex()
    if not recorder.files or os.path.exists(_name_file(recorder.files[-1].folder, actor_id)):
        return  # an actor that was looked up, not made
    context = record_launch(
        ACTOR.name, actor_class.__ray_metadata__.class_name, ACTOR.name, lambda earlier: f"[{earlier + 1}]"
    )
    for run in context.runs if context else ():
        path = _name_file(run, actor_id)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.part", "w") as file:
            file.write(replace(context, secret="").dumps() if context else "")
        os.replace(f"{path}.part", path)


def install_actors(module: ModuleType, patches: Patches, fresh: bool) -> None:
    patches.wrap(module.ActorClass, "_remote", observe(after=_leave_name))


@guarded
def _take_name(manager: Any, job_id: Any, descriptor: Any) -> None:
    actor_id = manager._worker.core_worker.get_actor_id()
    if actor_id.is_nil() or recorder.context.role == ACTOR.name or not recorder.files:
        return
    path = _name_file(recorder.files[0].folder, actor_id.hex())
    deadline = time.monotonic() + _WAIT_FOR_NAME_S
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.02)
    if os.path.exists(path):
        context = replace(Context.loads(read_file(path).decode()), secret=recorder.context.secret)
    else:  # the folder is not shared with the actor's maker
        context = context_for_children(name=descriptor.class_name, role=ACTOR.name)
    session.join(context)


def _busy_inside(function: Any) -> Any:
    def working(*args: Any, **kwargs: Any) -> Any:
        recorder.set_idle(False)
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            recorder.set_idle(True)

    return functools.update_wrapper(working, function)


def _wrap_execution_info(original: Any) -> Any:
    def get_execution_info(*args: Any, **kwargs: Any) -> Any:
        info = original(*args, **kwargs)
        function = info.function
        if (
            recorder.context.role != ACTOR.name
            and inspect.isfunction(function)
            and not inspect.isgeneratorfunction(function)
        ):
            return info._replace(function=_busy_inside(function))
        return info

    return get_execution_info


def _wrap_executor_factory(original: Any) -> Any:
    def _make_actor_method_executor(*args: Any, **kwargs: Any) -> Any:
        return _busy_inside(original(*args, **kwargs))

    return _make_actor_method_executor


def install_worker(module: ModuleType, patches: Patches, fresh: bool) -> None:
    if recorder.context.name != WORKER.name:
        return
    patches.wrap(module.FunctionActorManager, "load_actor_class", observe(_take_name))
    patches.wrap(module.FunctionActorManager, "get_execution_info", _wrap_execution_info)
    patches.wrap(module.FunctionActorManager, "_make_actor_method_executor", _wrap_executor_factory)
