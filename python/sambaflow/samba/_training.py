"""What a training step differentiates and updates, and the optimizers' state on the device."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.optim import Optimizer

from openrdu import Error, Program
from sambaflow.samba.optim import SparseAdamW

# A subclass stands before its base.
_KINDS = (
    (SparseAdamW, "sparse_adamw"),
    (torch.optim.AdamW, "adamw"),
    (torch.optim.Adam, "adam"),
    (torch.optim.SGD, "sgd"),
)
_HYPERPARAMETERS: Sequence[str] = ("lr", "momentum", "weight_decay", "eps")
_UNSUPPORTED = ("amsgrad", "dampening", "maximize", "nesterov")
_LOSS_OPERATOR = re.compile(r"loss|cross_entropy|kl_div")
RANDOM_STATE = "random_state"


def find_losses(graph: fx.Graph, outputs: Sequence[fx.Node]) -> list[int]:
    """The outputs that come from a loss operator; or else the scalars; or else all floats."""
    after_loss: set[fx.Node] = set()
    for node in graph.nodes:
        is_loss = node.op == "call_function" and _LOSS_OPERATOR.search(node.target.__name__)
        if is_loss or not after_loss.isdisjoint(node.all_input_nodes):
            after_loss.add(node)
    floats = {i: node for i, node in enumerate(outputs) if node.meta["val"].is_floating_point()}
    return (
        [i for i, node in floats.items() if node in after_loss]
        or [i for i, node in floats.items() if node.meta["val"].dim() == 0]
        or list(floats)
    )


def _describe_group(
    optimizer: Optimizer, group: dict[str, Any], names: dict[Tensor, str]
) -> dict[str, Any]:
    title = type(optimizer).__name__
    kind = next((kind for base, kind in _KINDS if isinstance(optimizer, base)), None)
    if kind is None:
        raise Error(f"the optimizer {title} is not supported; use SGD, Adam, AdamW or SparseAdamW")
    if kind == "adam" and group.get("decoupled_weight_decay"):
        kind = "adamw"
    for option in filter(group.get, _UNSUPPORTED):
        raise Error(f"the option {option} of {title} is not supported")
    if any(parameter not in names for parameter in group["params"]):
        raise Error(f"{title} holds a parameter that is not the model's; make it after the model")
    values = {key: group[key] for key in _HYPERPARAMETERS if key in group}
    values |= zip(("beta1", "beta2"), group.get("betas", ()), strict=False)
    description = {
        "kind": kind,
        "parameters": [names[parameter] for parameter in group["params"]],
        "hyperparameters": {key: float(value) for key, value in values.items()},
        "prefix": group.get("argin_region_name", ""),
        # Only AdamW lets an app choose. Rounded to BF16, the small updates of SGD would be lost.
        "fp32_params": bool(group.get("fp32_params", group["params"][0].dtype == torch.float32)),
    }
    if group.get("max_grad_norm") is not None:
        description["max_grad_norm"] = float(group["max_grad_norm"])
    return description


class Optimizers:
    """An app's optimizers. Each of their groups is an optimizer of the PEF."""

    def __init__(self, given: Optimizer | Sequence[Optimizer] | None, model: nn.Module) -> None:
        listed = given if isinstance(given, Sequence) else [given]
        self._optimizers = [optimizer for optimizer in listed if optimizer is not None]
        self._names: dict[Tensor, str] = {value: name for name, value in model.named_parameters()}

    def __bool__(self) -> bool:
        return bool(self._optimizers)

    def describe(self) -> list[dict[str, Any]]:
        """The `optimizers` of a training configuration."""
        return [_describe_group(*pair, self._names) for pair in self._groups()]

    def attach(self, program: Program) -> list[Any]:
        """Moves the state to the device. Returns the handles of the hooks that keep it in step."""
        handles = []
        for optimizer in self._optimizers:
            self._push(optimizer, program)
            handles += [
                optimizer.register_state_dict_pre_hook(lambda own: self._pull(own, program)),
                optimizer.register_load_state_dict_post_hook(lambda own: self._push(own, program)),
            ]
        return handles

    def _groups(self) -> list[tuple[Optimizer, dict[str, Any]]]:
        return [
            (optimizer, group)
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            if group["params"]
        ]

    def _slots(self, optimizer: Optimizer, program: Program) -> Iterator[tuple[Any, str, str]]:
        """Each key of `optimizer.state`, with a key under it and the resident that holds that."""
        for index, (owner, group) in enumerate(self._groups()):
            for parameter in group["params"] if owner is optimizer else ():
                keys = ("momentum_buffer", "exp_avg", "exp_avg_sq", "residual")
                residents = {
                    key: f"optimizer/{index}/{key}/{self._names[parameter]}" for key in keys
                }
                if residents["exp_avg"] in program.residents:
                    residents["step"] = f"optimizer/{index}/step"
                for key, resident in residents.items():
                    if resident in program.residents:
                        yield parameter, key, resident
        # With this in a checkpoint, dropout goes on as it would have.
        if RANDOM_STATE in program.residents:
            yield "device", RANDOM_STATE, RANDOM_STATE

    def _push(self, optimizer: Optimizer, program: Program) -> None:
        for owner, key, resident in self._slots(optimizer, program):
            if (value := optimizer.state.get(owner, {}).get(key)) is not None:
                program.write(resident, torch.as_tensor(value))

    def _pull(self, optimizer: Optimizer, program: Program) -> None:
        for owner, key, resident in () if program.timing_only else self._slots(optimizer, program):
            value = program.read(resident)
            optimizer.state[owner][key] = value.float() if key == "step" else value
