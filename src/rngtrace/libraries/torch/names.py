"""Name modules and tensors as the user would, by the variables that lead to them."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from rngtrace.format.codec import plain
from rngtrace.inside.record.reachable import Variable, reachable
from rngtrace.libraries.torch import tensors


class UsersName(NamedTuple):
    name: str
    holder: str  # the name of its model, or its own
    root: Variable


def modules_of(model: Any) -> list[tuple[str, Any]]:
    """Return it and all the modules in it, whatever its class has made of `named_modules`."""
    return list(sys.modules["torch"].nn.Module.named_modules(model))


def names_in_reach() -> dict[int, UsersName]:
    """Return the name of each module and tensor by its id. It goes by the largest model that has it."""
    models, loose = [], dict[int, UsersName]()
    for name, value, root, *_ in reachable():
        if tensors.is_a(value, "torch.nn", "Module"):
            models.append((plain(name), root, tensors.parameters_of(value), modules_of(value)))
        elif tensors.is_tensor(value):
            loose.setdefault(id(value), UsersName(plain(name), plain(name), root))
    in_models: dict[int, UsersName] = {}
    for model, root, parameters, modules in sorted(models, key=lambda each: -len(each[2])):
        for name, part in (*parameters, *modules):
            in_models.setdefault(id(part), UsersName(plain(f"{model}.{name}".rstrip(".")), model, root))
    return loose | in_models
