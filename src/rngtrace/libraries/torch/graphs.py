"""Keep the tracer out of the way of `torch.compile`, and of the graphs that it makes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def run_while_compiling(function: F) -> F:
    """Have the compiler call `function` at once, and take its answer as a constant."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def run_outside_graphs(function: F) -> F:
    """Have the compiler end its graph before a call of `function`, and not look inside."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def skip_only(torch: Any, code: CodeType) -> None:
    """Have the compiler pass this code by, and still look at what it calls."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT))
    else:  # torch 2.6
        frames.skip_code(code)


@run_while_compiling
def is_being_compiled() -> bool:
    """Like `is_compiling`, for code that the compiler may be reading."""
    return is_compiling()


def is_compiling() -> bool:
    """Whether this thread is making a graph. What runs then has made-up values, and does not run once it is cached."""
    context = getattr(sys.modules.get("torch._guards"), "TracingContext", None)
    return context is not None and context.try_get() is not None


def is_in_unbreakable_graph() -> bool:
    """Whether this thread is compiling code that must stay one graph: with `fullgraph`, or a branch of `torch.cond`."""
    state = getattr(sys.modules.get("torch._dynamo.symbolic_convert"), "tls", None)
    if (compiler := getattr(state, "current_tx", None)) is None:
        return False
    break_is_error = getattr(sys.modules.get("torch._dynamo.utils"), "_get_error_on_graph_break", lambda: False)
    try:
        return bool(compiler.one_graph or break_is_error() or compiler.output.current_tracer.parent is not None)
    except AttributeError:  # a version whose internals have moved
        return True


def is_being_captured() -> bool:
    """Whether a CUDA graph is being captured. Fetching any number from the device would spoil that."""
    cuda = sys.modules.get("torch.cuda")
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())
