"""Read an optimizer's weights and settings."""

from __future__ import annotations

from typing import Any

from rngtrace.libraries.torch import tensors

# The settings that are a part of the mathematics. Some count only while another is on.
_SETTINGS = dict.fromkeys("eps weight_decay momentum alpha rho lr_decay amsgrad maximize centered betas".split(), "lr")
_SETTINGS |= {"decoupled_weight_decay": "weight_decay", "nesterov": "momentum", "dampening": "momentum"}


def weights_of(optimizer: Any, first_group: int = 0) -> list[tuple[Any, int | None]]:
    """Return each with the number of its group."""
    groups = enumerate(optimizer.param_groups, first_group)
    return [(weight, number) for number, group in groups for weight in group["params"] if not tensors.is_lazy(weight)]


def has_a_closure(args: Any, kwargs: Any) -> bool:
    """Such a step computes its gradients itself, so they show only afterwards."""
    return any(each is not None for each in (*args[1:], kwargs.get("closure")))


def unscaling(optimizer: Any) -> float:
    """A fused optimizer is handed gradients that a scaler has not yet divided."""
    scale = vars(optimizer).get("grad_scale")
    return 1 / float(scale) if tensors.is_tensor(scale) else 1.0


def _number(value: Any) -> float | None:
    is_one = value.numel() == 1 if tensors.is_tensor(value) else isinstance(value, int | float)
    return float(value) if is_one and abs(float(value)) < 1e300 else None


class Rates:
    """The learning rates since the last step that was recorded, so that none of them goes unseen."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, int], list[float]] = {}

    def add(self, optimizer: Any) -> None:
        for number, group in enumerate(optimizer.param_groups):
            if (rate := _number(group.get("lr"))) is not None:
                self._seen.setdefault((id(optimizer), number), []).append(rate)

    def settings_of(self, optimizer: Any) -> list[dict[str, float | str]]:
        """Return each group's settings, with the mean of those rates."""
        found: list[dict[str, float | str]] = []
        for number, group in enumerate(optimizer.param_groups):
            given = {
                name: group.get(name) for name, needs in _SETTINGS.items() if needs == "lr" or _number(group.get(needs))
            }
            if isinstance(betas := given.pop("betas"), tuple | list):
                given |= {f"betas[{index}]": beta for index, beta in enumerate(betas)}
            if rates := self._seen.pop((id(optimizer), number), None):
                given["lr"] = sum(rates) / len(rates)
            settings = {name: value for name, each in given.items() if (value := _number(each)) is not None}
            found.append({"optimizer": type(optimizer).__name__, **settings})
        return found
