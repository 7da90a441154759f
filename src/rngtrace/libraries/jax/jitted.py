"""Calls of jitted functions that draw.

Such a function runs no Python after its first call, and the same key may be right every time, as when a step number is
folded into it. So its jaxpr is read once, for the arguments on which its random bits depend. A call whose values for
those were all seen before gives the same numbers again.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Hashable, Iterator
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from rngtrace.format.events import Level
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import recorder, thread_state, unlocked
from rngtrace.isolation.stdlib import weakref
from rngtrace.libraries.jax import keys
from rngtrace.libraries.jax.profile import JITTED_KEY

_DRAWING = {"random_bits": 1, "random_gamma": 1, "threefry2x32": 4, "rng_bit_generator": 1}  # and their key's operands
_PLAIN_CALLS = ("jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_READING_A_REF = ("get", "swap")
_REF = -1  # the mask with every bit set, for what depends on a `Ref`. That may hold another value at each call


class _Flow(NamedTuple):
    """Sets of a jaxpr's inputs, as bit masks."""

    outputs: list[int]  # those that each output depends on
    random: int | None  # those that its random bits depend on; None if it has none


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for each in value if isinstance(value, tuple | list) else [value]:
            if hasattr(jaxpr := getattr(each, "jaxpr", each), "eqns"):
                yield jaxpr


def _may_hold_a_key(variable: Any) -> bool:
    return "float" not in str(getattr(variable.aval, "dtype", "float"))


def _union(masks: Any) -> int:
    return reduce(or_, masks, 0)


def _of_equation(equation: Any, given: list[int], known: dict[int, _Flow]) -> _Flow:
    def from_given(mask: int) -> int:
        return _REF if mask == _REF else _union(each for index, each in enumerate(given) if mask >> index & 1)

    name, jaxprs = equation.primitive.name, list(_inner_jaxprs(equation))
    inner = [_flow(jaxpr, known) for jaxpr in jaxprs]
    if name in _READING_A_REF:
        return _Flow([_REF] * len(equation.outvars), None)
    if name in _PLAIN_CALLS and len(inner) == 1 and len(jaxprs[0].invars) == len(given):
        random = inner[0].random
        return _Flow(list(map(from_given, inner[0].outputs)), None if random is None else from_given(random))
    if any(flow.random is not None for flow in inner):  # a loop or a branch: any of its integers may count
        mask = _union(each for each, variable in zip(given, equation.invars, strict=True) if _may_hold_a_key(variable))
        mask = _REF if any(flow.random == _REF for flow in inner) else mask
        return _Flow([mask if _may_hold_a_key(output) else _union(given) for output in equation.outvars], mask)
    return _Flow([_union(given)] * len(equation.outvars), _union(given[: _DRAWING[name]]) if name in _DRAWING else None)


def _flow(jaxpr: Any, known: dict[int, _Flow]) -> _Flow:
    if id(jaxpr) not in known:
        masks, random = {id(variable): 1 << index for index, variable in enumerate(jaxpr.invars)}, None
        for equation in jaxpr.eqns:
            flow = _of_equation(equation, [masks.get(id(variable), 0) for variable in equation.invars], known)
            masks.update(zip(map(id, equation.outvars), flow.outputs, strict=True))
            random = random if flow.random is None else flow.random | (random or 0)
        known[id(jaxpr)] = _Flow([masks.get(id(variable), 0) for variable in jaxpr.outvars], random)
    return known[id(jaxpr)]


class _Inputs(NamedTuple):
    positions: list[int]  # among the leaves, counted from the end: JAX puts constants first
    values: list[Any]  # read before the call, which may donate them


_drawing: dict[int, dict[Hashable, list[int]]] = {}  # for each function that draws and each form of its arguments
_alive: dict[int, weakref.ref[Any]] = {}
_just_compiled: dict[tuple[int, int], _Inputs] = {}  # by thread and function


def _call_of(jitted: Any) -> tuple[int, int]:
    return get_ident(), id(getattr(jitted, "_fun", None))


def _is_eager() -> bool:
    return not thread_state.sampling and bool(sys.modules["jax._src.core"].trace_state_clean())


@unlocked
def before_first_run(parameters: Any, leaves: list[Any], function: Any, *arguments: Any) -> None:
    wanted = _is_eager() and recorder.context.level is not Level.SEEDS
    mask = _flow(parameters.params["jaxpr"].jaxpr, {}).random if wanted else None
    if mask not in (None, _REF):
        positions = [index - len(leaves) for index in range(len(leaves)) if (mask or 0) >> index & 1]
        _just_compiled[get_ident(), id(function)] = _Inputs(
            positions, [keys.on_the_host(leaves[at]) for at in positions]
        )


def _flatten(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], Hashable]:
    numbers, names = jitted._jit_info.static_argnums, jitted._jit_info.static_argnames
    is_static = [index in numbers or index - len(args) in numbers for index in range(len(args))]
    given = [*zip(args, is_static, strict=True), *((kwargs[name], name in names) for name in sorted(kwargs))]
    leaves, form = sys.modules["jax"].tree_util.tree_flatten([value for value, static in given if not static])
    form = form, tuple(sorted(kwargs)), *(value for value, static in given if static)
    try:
        hash(form)
    except (TypeError, ValueError):  # JAX is about to say so
        return [], None
    return leaves, form


@unlocked
def _read(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
    leaves, form = _flatten(jitted, args, kwargs) if _is_eager() else ([], None)
    positions = _drawing[id(jitted._fun)].get(form)
    return None if positions is None else [keys.on_the_host(leaves[at]) for at in positions]


@unlocked
def _record(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any], values: list[Any] | None) -> None:
    inputs = _just_compiled.pop(_call_of(jitted), None)
    if inputs and type(function := jitted._fun).__weakrefoffset__:
        leaves, form = _flatten(jitted, args, kwargs)
        own = [(at, value) for at, value in zip(*inputs, strict=True) if at >= -len(leaves)]
        _drawing.setdefault(id(function), {})[form], values = [at for at, _ in own], [value for _, value in own]
        _alive[id(function)] = weakref.ref(function, partial(_drawing.pop, id(function)))
    if values is not None and all(value is not None for value in values):
        name = str(getattr(jitted, "__name__", "a jitted function"))
        bits = [value.tobytes() for value in values if value.dtype == "uint32" and value.ndim]
        # The first call has a Python number as JAX converts it, so only the values count.
        state = xxh3_64_hexdigest(repr([name, *(value.tolist() for value in values)]).encode())
        keys.record_use(bits[0] if bits else state.encode(), state, JITTED_KEY, name)


def wrap_call(original: Any) -> Any:
    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        values = _read(self, args, kwargs) if _drawing and id(getattr(self, "_fun", 0)) in _drawing else None
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            _just_compiled.pop(_call_of(self), None)
            hide_frame(error)
            raise
        if (values is not None or _just_compiled) and recorder.on:
            _record(self, args, kwargs, values)
        return result

    return __call__
