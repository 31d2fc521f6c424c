"""An app's optimizers, as a training configuration describes them."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from openrdu import Error
from sambaflow.samba.optim import SparseAdamW

# A subclass stands before its base.
_KINDS = (
    (SparseAdamW, "sparse_adamw"),
    (torch.optim.AdamW, "adamw"),
    (torch.optim.Adam, "adam"),
    (torch.optim.SGD, "sgd"),
)
_HYPERPARAMETERS: Sequence[str] = ("lr", "momentum", "weight_decay", "eps")
OPTIONS = ("amsgrad", "dampening", "maximize", "nesterov")
"""Unlike hyperparameters, these are fixed when compiling."""


def _describe_group(
    optimizer: Optimizer, group: dict[str, Any], names: dict[int, str]
) -> dict[str, Any]:
    title = type(optimizer).__name__
    kind = next((kind for base, kind in _KINDS if isinstance(optimizer, base)), None)
    if kind is None:
        raise Error(f"the optimizer {title} is not supported; use SGD, Adam, AdamW or SparseAdamW")
    if not inspect.unwrap(type(optimizer).step).__module__.startswith("torch.optim."):
        raise Error(
            f"{title} has a step of its own, which cannot run on an RDU; use its base class"
        )
    if kind == "adam" and group.get("decoupled_weight_decay"):
        kind = "adamw"
    parameters = list(map(names.get, map(id, group["params"])))
    if None in parameters:
        raise Error(f"{title} holds a parameter that is not the model's; make it after the model")
    values = {key: group[key] for key in _HYPERPARAMETERS if key in group}
    values |= zip(("beta1", "beta2"), group.get("betas", ()), strict=False)
    # A preset may store a weight in BF16, which would round small updates away.
    is_wide = any(parameter.element_size() >= 4 for parameter in group["params"])
    chosen = group.get("fp32_params")
    description = {
        "kind": kind,
        "parameters": parameters,
        "hyperparameters": {key: float(value) for key, value in values.items()},
        "prefix": group.get("argin_region_name", ""),
        "fp32_params": bool(is_wide if chosen is None else chosen),
    }
    description |= {option: group[option] for option in OPTIONS if group.get(option)}
    if group.get("max_grad_norm") is not None:
        description["max_grad_norm"] = float(group["max_grad_norm"])
    return description


class Optimizers:
    """An app's optimizers. Each of their groups is an optimizer of the PEF."""

    def __init__(self, given: Optimizer | Sequence[Optimizer] | None, model: nn.Module) -> None:
        listed = given if isinstance(given, Sequence) else [given]
        self.all = [optimizer for optimizer in listed if optimizer is not None]
        # Held, so that no other object can take a parameter's `id`.
        self._parameters = dict(model.named_parameters())
        self.names = {id(parameter): name for name, parameter in self._parameters.items()}
        """By the parameters' `id`."""

    def __bool__(self) -> bool:
        return bool(self.all)

    def describe(self) -> list[dict[str, Any]]:
        """The `optimizers` of a training configuration."""
        return [
            _describe_group(optimizer, group, self.names)
            for optimizer in self.all
            for group in optimizer.param_groups
            if group["params"]
        ]
