"""Optimizers that `trace_graph` was not given. They step on the host, with the RDU's gradients."""

import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any
from unittest import mock

from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook as after_any_step
from torch.optim.optimizer import register_optimizer_step_pre_hook as before_any_step

from openrdu import Error
from sambaflow.logging import samba_logger
from sambaflow.samba._copies import Copies
from sambaflow.samba._gradients import GRADIENT, Gradients, host_gradient
from sambaflow.samba._loading import compiled_optimizers
from sambaflow.samba._training import Optimizers
from sambaflow.samba.optim import SparseAdamW

_CURE = "call samba.session.to_cpu(model), and then trace_graph with this optimizer"


class HostOptimizers:
    def __init__(
        self,
        parameters: Mapping[str, nn.Parameter],
        traced: Optimizers,
        weights: Copies,
        gradients: Gradients,
        metadata: Mapping[str, Any],
    ) -> None:
        self._parameters = parameters
        self._traced = traced
        self._weights = weights
        self._gradients = gradients
        self._never_stepped: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        compiled = compiled_optimizers(metadata)
        listed = {name for each in compiled for name in each["parameters"]}
        unlisted = parameters.keys() - listed if compiled else ()
        self._without_gradient = {
            name
            for name in (*metadata["frozen"], *unlisted)
            if GRADIENT + name not in weights.program.residents
        }

    def attach(self, hooks: ExitStack) -> None:
        add_param_group = Optimizer.add_param_group

        # PyTorch has no hook for a new optimizer, but each one adds its groups.
        def note(optimizer: Optimizer, param_group: dict[str, Any]) -> None:
            add_param_group(optimizer, param_group)
            self._never_stepped.add(optimizer)

        hooks.enter_context(mock.patch.object(Optimizer, "add_param_group", note))
        hooks.enter_context(before_any_step(self._before_step))
        hooks.enter_context(after_any_step(self._after_step))

    def note_update(self) -> None:
        """A new optimizer may be meant for this update, or for a comparison on the CPU."""
        for optimizer in filter(self._weights_of, list(self._never_stepped)):
            samba_logger.warning(
                f"opt runs the traced optimizer, and not the {type(optimizer).__name__} that was "
                f"made since; to use that one, {_CURE}",
                log_limit=1,
            )
        self._never_stepped.clear()

    def _weights_of(self, optimizer: Optimizer) -> dict[str, nn.Parameter]:
        """The weights that this optimizer is to train on the host, with the device's gradients."""
        if optimizer in self._traced.all:
            return {}
        held = {id(each) for group in optimizer.param_groups for each in group["params"]}
        own = {n: x for n, x in self._parameters.items() if id(x) in held and x.requires_grad}
        return {} if any(host_gradient(each) is not None for each in own.values()) else own

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self._never_stepped.discard(optimizer)
        if not (own := self._weights_of(optimizer)):
            return
        title = f"this {type(optimizer).__name__} is not the optimizer that trace_graph was given"
        has_closure = any(args[1:]) or kwargs.get("closure")
        if not has_closure and any(GRADIENT + name in self._gradients.spent for name in own):
            message = f"{title}, and session.run has done the update without it; {_CURE}"
            if self._traced:
                raise Error(f'{message}, or run only section_types=["fwd", "bckwd"]')
            # The PEF's optimizer may well be this one.
            samba_logger.warning(message, log_limit=1)
            self._gradients.spend(())
        if not has_closure and not self._gradients.are_waiting:
            return
        clips = any(group.get("max_grad_norm") is not None for group in optimizer.param_groups)
        if clips or isinstance(optimizer, SparseAdamW):
            raise Error(f"{title}, and only the RDU clips or updates sparsely; {_CURE}")
        if lacking := self._without_gradient.intersection(own):
            raise Error(
                f"the PEF computes no gradient for {min(lacking)!r}; compile again with that "
                "weight unfrozen, and in the optimizer if there is one"
            )
        self._weights.follow_host()
        self._weights.follow_device(filter(self._weights.program.residents.__contains__, own))
        for name, parameter in own.items():
            self._gradients.convert(GRADIENT + name, parameter.dtype)

    def _after_step(self, optimizer: Optimizer, _args: Any, _kwargs: Any) -> None:
        residents = self._weights.program.residents
        for name, parameter in self._weights_of(optimizer).items():
            # A fused step does not count as a version of the tensor.
            if name in residents and self._gradients.is_waiting(GRADIENT + name):
                self._weights.write(name, parameter)
