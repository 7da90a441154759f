"""Find the floating-point types that a program computes in, where the arrays between its modules don't show them."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from rngtrace.format.sketches import type_named
from rngtrace.libraries.torch import tensors

_MOST_NODES = 20_000
# How the backward nodes begin whose slope can jump. What was compiled may hold any of them.
_KINKS = (
    *("relu", "leakyrelu", "prelu", "threshold", "hard", "selu", "clamp", "abs", "max", "min", "amax", "amin"),
    *("adaptivemax", "where", "topk", "sort", "median", "compiled", "torch::jit"),
)


def autocast_types() -> list[str]:
    """It must be asked outside `tensors.Unobserved`, which switches autocast off."""
    torch = sys.modules["torch"]
    devices = ("cpu", "cuda", "mps", "xpu") if torch._C._is_any_autocast_enabled() else ()
    return [type_named(str(torch.get_autocast_dtype(each))) for each in devices if torch.is_autocast_enabled(each)]


def _is_tf32(new_switch: Any, old_switch: Any) -> bool:
    """Since 2.9 there is `fp32_precision`, and `allow_tf32` raises if a program has used both."""
    chosen = getattr(new_switch, "fp32_precision", None)
    return bool(chosen == "tf32" if chosen else old_switch.allow_tf32)


def types_inside(module: Any) -> Iterator[str]:
    """Yield what its kernels round float32 to. For convolutions on a recent GPU, that is TF32 by default."""
    torch = sys.modules["torch"]
    weights, backends = [weight for _, weight in tensors.parameters_of(module)], torch.backends
    with suppress(RuntimeError, AttributeError):
        if any(weight.is_cuda for weight in weights):
            uses_cudnn = isinstance(module, torch.nn.RNNBase) or any(weight.dim() > 2 for weight in weights)
            convolutions = getattr(backends.cudnn, "conv", None), backends.cudnn
            if _is_tf32(backends.cuda.matmul, backends.cuda.matmul) or (uses_cudnn and _is_tf32(*convolutions)):
                yield "tf32"
        elif torch.get_float32_matmul_precision() == "medium" and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            yield "bfloat16"


def survey_graph(roots: Iterable[Any]) -> tuple[set[str], bool]:
    """Return the types that the backward pass goes through, such as a cast inside a function; and if it has kinks."""
    seen, dtypes = set[Any](), set[str]()
    waiting = [root.grad_fn for root in roots if root.grad_fn is not None]
    while waiting and len(seen) < _MOST_NODES:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            dtypes.update(str(each.dtype) for each in getattr(node, "_input_metadata", ()))
            waiting += (following for following, _ in node.next_functions if following is not None)
    names = {node.name().lower() for node in seen}
    return set(map(type_named, dtypes)), any(name.startswith(_KINKS) for name in names)
