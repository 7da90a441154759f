"""gymnasium. numpy's adapter sees its streams; this one gives them the names that people know."""

from __future__ import annotations

from collections import deque
from operator import getitem
from types import FunctionType, MethodType, ModuleType
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import LabelEvent
from rngtrace.format.notes import Occasion
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record import moments, step_limit
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_state
from rngtrace.inside.record.results import record_result
from rngtrace.inside.record.sources.sites import PASSING_ON
from rngtrace.inside.record.stacks import LiveStack, current_stack, program_frames, read_locals
from rngtrace.isolation.stdlib import weakref
from rngtrace.libraries.gymnasium.profile import ENV, ENV_SPACES, ENV_WITHOUT_SUPER, LONE_SPACE
from rngtrace.libraries.gymnasium.sources import watch_first_reset
from rngtrace.libraries.numpy.hooks import LIBRARY as NUMPY

_SPACES = [space.name for space in ENV_SPACES]
_RECENT_ENVS = 256


def _attribute(owner: object, name: str) -> Any:
    """An attribute as stored, without running the program's properties."""
    own = getattr(owner, "__dict__", {})
    return own[name] if name in own else next((vars(c)[name] for c in type(owner).__mro__ if name in vars(c)), None)


def _unwrapped(env: object) -> object:
    while (inner := getattr(env, "__dict__", {}).get("env")) is not None and hasattr(type(env), "wrapper_spec"):
        env = inner
    return env


def _env_name(env: object) -> str:
    env = _unwrapped(env)
    return str(getattr(_attribute(env, "spec"), "id", None) or type(env).__name__)


def _skips_super(env: object, base: type) -> bool:
    for cls in type(env).__mro__[: type(env).__mro__.index(base)]:
        reset = vars(cls).get("reset")
        code = getattr(getattr(reset, "__wrapped__", reset), "__code__", None)
        if code and {"super", "reset", "_np_random"}.isdisjoint(code.co_names):
            return True
    return False


def _resets_with_a_seed(owner: object) -> bool:
    code = getattr(_attribute(owner, "reset"), "__code__", None)
    takes_one = code is not None and "seed" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return takes_one and bool(type(owner).__weakrefoffset__)


class _Names:
    def __init__(self, gymnasium: ModuleType, patches: Patches) -> None:
        self._gymnasium, self._patches = gymnasium, patches
        self._envs: deque[weakref.ref[Any]] = deque(maxlen=_RECENT_ENVS)
        self._owners: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._built: dict[int, LiveStack] = {}  # by the number of each space that was built after one was seeded
        self._space_was_seeded = False
        self._watched: set[type] = set()

    def _number(self, owner: Any) -> int:
        """The same for all of one env's streams: each `reset(seed=...)` makes a new generator."""
        key = id(owner)
        if key not in self._owners:
            self._owners[key] = (weakref.ref(owner, lambda _: self._forget(key)), next(recorder.ids))
        return self._owners[key][1]

    def _forget(self, key: int) -> None:
        self._built.pop(self._owners.pop(key, (None, 0))[1], None)

    @guarded
    def note_new_space(self, space: Any, *arguments: Any) -> None:
        """It may take the place of one that has a seed."""
        if self._space_was_seeded:
            self._built[self._number(space)] = current_stack()

    @guarded
    def meet(self, env: Any, *arguments: Any) -> None:
        """A space does not know its env, so envs are remembered as they turn up."""
        if not isinstance(env, self._gymnasium.Env):
            return
        if id(env) not in self._owners:
            self._number(env)
            self._envs.append(weakref.ref(env))
        if not isinstance(env, self._gymnasium.Wrapper):
            self.watch(type(env))

    @guarded
    def watch(self, cls: type) -> None:
        if recorder.context.results and cls not in self._watched:
            self._watched.add(cls)
            for name in ("step", "reset"):
                if isinstance(vars(cls).get(name), FunctionType):
                    self._patches.wrap(cls, name, _Watched)

    def watch_vector_envs(self) -> None:
        """A native one steps no `Env`, and may call nothing of gymnasium's, so its class is caught as it is made."""
        vector = self._gymnasium.vector
        base: Any = vector.VectorEnv
        wrapper = getattr(vector, "VectorWrapper", None) or vector.VectorEnvWrapper

        def watch_if_native(cls: Any) -> None:
            if not issubclass(cls, wrapper | vector.SyncVectorEnv | vector.AsyncVectorEnv):
                if cls not in self._watched:
                    watch_first_reset(cls, self._patches)
                self.watch(cls)
            for subclass in cls.__subclasses__():
                watch_if_native(subclass)

        def __init_subclass__(cls: Any, /, **options: Any) -> None:
            super(base, cls).__init_subclass__(**options)
            watch_if_native(cls)

        for existing in base.__subclasses__():
            watch_if_native(existing)
        self._patches.add(base, "__init_subclass__", classmethod(__init_subclass__))

    def _space_name(self, space: Any) -> tuple[str, str, int | None]:
        for reference in reversed(self._envs):
            env = reference()
            for role in _SPACES if env is not None else ():
                if _attribute(env, role) is space or _attribute(env, f"_{role}") is space:
                    return f"{_env_name(env)}.{role}", role, self._number(_unwrapped(env))
        return f"a {type(space).__name__} space", LONE_SPACE.name, None

    @guarded
    def name_new_generator(self, made: Any, *seed: Any) -> None:
        owners: list[Any] = []
        for frame, code in program_frames():
            if not code.module.startswith("gymnasium.") and owners:
                break
            if code.code.co_varnames[:1] == ("self",):
                owners.append(read_locals(frame, ["self"]).get("self"))
            elif not code.module.startswith("gymnasium."):
                break
        spaces = [owner for owner in owners if isinstance(owner, self._gymnasium.Space)]
        if owners and isinstance(owners[0], self._gymnasium.Space):
            self._space_was_seeded |= any(each is not None for each in seed)
            self._label(made[0], spaces[0], *self._space_name(spaces[-1]))  # a part goes by the whole's name
        elif owners:
            self.name_env_generator(None, owners[0], made[0])

    @guarded
    def name_env_generator(self, result: None, env: Any, generator: Any) -> None:
        if isinstance(env, self._gymnasium.Env):
            self.meet(env)
            role = ENV_WITHOUT_SUPER.name if _skips_super(env, self._gymnasium.Env) else ENV.name
            self._label(generator, env, f"{_env_name(env)}.np_random", role)
        elif _resets_with_a_seed(env):  # as PettingZoo's envs do
            self._label(generator, env, f"{type(env).__name__}.np_random", ENV.name)

    def _label(self, generator: Any, owner: Any, name: str, role: str, holder: int | None = None) -> None:
        stream = NUMPY.streams.get(id(getattr(generator, "_bit_generator", None)))
        if stream is not None and stream.process == recorder.process_id:
            label = LabelEvent(stream=stream.event.id, label=plain(name), role=role, owner=self._number(owner))
            if holder is not None:
                built = self._built.get(self._number(owner))
                label.holder, label.built = holder, recorder.stack_id(built) if built else None
            # For files that open later.
            stream.event.label, stream.event.role, stream.event.owner = label.label, label.role, label.owner
            recorder.emit(label)


class _Watched:
    """An env's `step` or `reset`. An object, not a closure, so that cloudpickle sends the class as it was written."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__ = original

    def __reduce__(self) -> Any:
        return getitem, ([self.__wrapped__], 0)

    def __get__(self, env: Any, cls: Any = None) -> Any:
        return self if env is None else MethodType(self, env)

    def __call__(self, env: Any, /, *args: Any, **kwargs: Any) -> Any:
        outermost, thread_state.watching = not thread_state.watching, True
        try:
            if outermost and recorder.context.states and self.__wrapped__.__name__ == "step":
                moments.reach(Occasion.ENV)
            result = self.__wrapped__(env, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            thread_state.watching = not outermost
        if outermost and recorder.on and recorder.context.results and type(result) is tuple:
            # The last item is `info`, which often holds timings.
            record_result(f"what {type(env).__name__}.{self.__wrapped__.__name__} returned", result[:-1])
            if self.__wrapped__.__name__ == "step":
                step_limit.end_step(Occasion.ENV)
        return result


PASSING_ON.add(_Watched.__call__.__code__)


def install(gymnasium: ModuleType, patches: Patches, fresh: bool) -> None:
    names = _Names(gymnasium, patches)

    def meet_both(result: None, wrapper: Any, *args: Any) -> None:
        names.meet(vars(wrapper).get("env"))
        names.meet(wrapper)

    def trace_assignment(old: property) -> property:
        return old.setter(observe(after=names.name_env_generator)(old.fset))

    patches.wrap(gymnasium.utils.seeding, "np_random", observe(after=names.name_new_generator))
    patches.wrap(gymnasium.Env, "reset", observe(names.meet))
    patches.wrap(gymnasium.Wrapper, "__init__", observe(after=meet_both))
    patches.wrap(gymnasium.Space, "__init__", observe(names.note_new_space))
    patches.replace(gymnasium.Env, "np_random", trace_assignment)
    patches.once_results_count(names.watch_vector_envs)
