"""Optimizers, which become sections of the PEF. Apps need not call `step`.

Those of `torch.optim` with the same names are accepted too. Once a graph is traced, `state_dict`
reads the state from the device, `load_state_dict` writes it there, and each update takes the
hyperparameters from `param_groups`. One that `trace_graph` was not given steps on the host.
"""

from collections.abc import Iterable
from typing import Any

import torch

SGD = torch.optim.SGD
Adam = torch.optim.Adam


class AdamW(torch.optim.AdamW):
    """AdamW with the vendor's defaults, whose `betas` and `weight_decay` are not PyTorch's.

    `max_grad_norm` clips the gradients. With `fp32_params`, weights that are stored in BF16 train
    as FP32 copies would. That is the default for a group with a weight that is FP32 in the model.
    `argin_region_name` is a prefix for this optimizer's keys in `hyperparam_dict`.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.997),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        max_grad_norm: float | None = None,
        fp32_params: bool | None = None,
        argin_region_name: str = "",
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(list(params), lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
        extras = {
            "max_grad_norm": max_grad_norm,
            "fp32_params": fp32_params,
            "argin_region_name": argin_region_name,
        }
        self.defaults |= extras
        for group in self.param_groups:
            group.update(extras | group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # PyTorch rounds the state to each parameter's type, but on the device it is FP32.
        def restore(_self: object) -> None:
            numbers = (n for group in state_dict["param_groups"] for n in group["params"])
            parameters = (p for group in self.param_groups for p in group["params"])
            for number, parameter in zip(numbers, parameters, strict=True):
                self.state[parameter].update(state_dict["state"].get(number, {}))

        with self.register_load_state_dict_post_hook(restore, prepend=True):
            super().load_state_dict(state_dict)


class SparseAdamW(AdamW):
    """`AdamW` for embeddings: rows without a gradient keep their weights and moments."""
