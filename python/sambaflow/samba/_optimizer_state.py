"""The optimizers' state on the device, and updates that leave some weights alone."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from openrdu import Program
from openrdu.program import RANDOM_STATE
from sambaflow.samba._gradients import GRADIENT
from sambaflow.samba._training import Optimizers

_KEYS = ("momentum_buffer", "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "residual")


class OptimizerState:
    """PyTorch counts each weight's steps, and the device each optimizer's.

    The two differ by the updates that a weight has missed, while it was frozen.
    """

    def __init__(
        self, program: Program, optimizers: Optimizers, compiled: Sequence[Mapping[str, Any]]
    ) -> None:
        self._program = program
        self._optimizers = optimizers
        self.trained = {
            name: index
            for index, each in enumerate(compiled)
            for name in each["parameters"]
            if GRADIENT + name in program.residents
        }
        """The optimizer of each weight that the PEF updates."""
        counters = {name: f"optimizer/{index}/step" for name, index in self.trained.items()}
        self._counters = {name: at for name, at in counters.items() if at in program.residents}
        self._missed = dict.fromkeys(self._counters, 0)
        buffers = {name: self._residents_of(name).get("momentum_buffer") for name in self.trained}
        self._momenta = {name: resident for name, resident in buffers.items() if resident}
        self._set_aside: dict[str, Tensor] = {}
        # Each weight's dict in `optimizer.state`, even if empty. A reset removes or replaces it.
        self._entries: dict[str, dict[str, Any]] = {}
        for optimizer in optimizers.all:
            for parameter, name in self._weights_of(optimizer):
                self._entries[name] = optimizer.state.setdefault(parameter, {})

    @property
    def is_in_step(self) -> bool:
        return not any(self._missed.values())

    def attach(self) -> list[Any]:
        """Returns the handles of the hooks that tie `state_dict` to the device."""
        return [
            handle
            for optimizer in self._optimizers.all
            for handle in (
                optimizer.register_state_dict_pre_hook(self._pull),
                optimizer.register_load_state_dict_post_hook(self._push),
            )
        ]

    def transfer(self) -> None:
        for optimizer in self._optimizers.all:
            # The device's state starts at zero, and takes no memory until it is written.
            if any(optimizer.state.values()):
                self._push(optimizer)

    def on_host(self) -> dict[str, Tensor]:
        """By resident, the state that the optimizers hold, or zeros that take no memory."""
        state = {}
        for optimizer in self._optimizers.all:
            for parameter, name in self._weights_of(optimizer):
                own = optimizer.state.get(parameter, {})
                zeros = torch.zeros(()).expand(parameter.shape)
                for key, resident in self._residents_of(name).items():
                    state[resident] = zeros if own.get(key) is None else own[key]
        return state

    def follow_host(self) -> None:
        """Takes over the entries of `optimizer.state` that the app has removed or replaced."""
        for optimizer in self._optimizers.all:
            changed = [
                (parameter, name)
                for parameter, name in self._weights_of(optimizer)
                if optimizer.state.get(parameter) is not self._entries.get(name)
            ]
            if changed:
                self._write(optimizer, changed)

    def follow_momentum(self, has_momentum: Callable[[int], bool]) -> None:
        """Without momentum PyTorch leaves its buffer alone, but the device overwrites it."""
        is_on = {index: has_momentum(index) for index in set(self.trained.values())}
        for name, resident in self._momenta.items():
            if is_on[self.trained[name]]:
                if name in self._set_aside:
                    self._program.write(resident, self._set_aside.pop(name))
            elif name not in self._set_aside:
                value = self._program.read(resident)
                self._set_aside[name] = value if value.any() else torch.zeros(()).expand_as(value)

    def update(self, weights: Collection[str], run_optimizer: Callable[[], None]) -> None:
        """Updates only `weights`. The PEF updates all, so the others get their values back."""
        program = self._program
        steps = {counter: program.read(counter) for counter in set(self._counters.values())}
        for missed in sorted({self._missed.get(name, 0) for name in weights}):
            held = {
                resident: program.read(resident)
                for name in self.trained
                if name not in weights or self._missed.get(name, 0) != missed
                for resident in (name, *self._residents_of(name).values())
            }
            for counter, step in steps.items():
                program.write(counter, step - missed)
            run_optimizer()
            for resident, value in held.items():
                program.write(resident, value)
        self._set_steps(
            {
                name: int(steps[counter]) - self._missed[name] + (name in weights)
                for name, counter in self._counters.items()
            }
        )

    def _set_steps(self, steps: Mapping[str, int]) -> None:
        """Each optimizer's counter becomes the highest of its weights' steps."""
        highest: dict[str, int] = {}
        for name, step in steps.items():
            highest[self._counters[name]] = max(step, highest.get(self._counters[name], 0))
        for counter, step in highest.items():
            self._program.write(counter, torch.tensor(step))
        self._missed |= {name: highest[self._counters[name]] - x for name, x in steps.items()}

    def _residents_of(self, name: str) -> dict[str, str]:
        residents = {key: f"optimizer/{self.trained[name]}/{key}/{name}" for key in _KEYS}
        return {key: each for key, each in residents.items() if each in self._program.residents}

    def _weights_of(self, optimizer: Optimizer) -> Iterator[tuple[Any, str]]:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if (name := self._optimizers.names.get(id(parameter), "")) in self.trained:
                    yield parameter, name

    def _write(self, optimizer: Optimizer, weights: Iterable[tuple[Any, str]]) -> None:
        if self._program.timing_only:
            return
        counts = {at: int(self._program.read(at)) for at in set(self._counters.values())}
        steps = {name: counts[at] - self._missed[name] for name, at in self._counters.items()}
        for parameter, name in weights:
            own = self._entries[name] = optimizer.state.setdefault(parameter, {})
            self._set_aside.pop(name, None)
            for key, resident in self._residents_of(name).items():
                if own.get(key) is not None:
                    self._program.write(resident, torch.as_tensor(own[key]))
                elif key != "residual":
                    self._program.write(resident, torch.zeros(()).expand(parameter.shape))
            if name in self._counters:
                # PyTorch's SGD counts no steps, and tells the first by its lack of a buffer.
                steps[name] = int(own.get("step", own.get("momentum_buffer") is not None))
        self._set_steps(steps)

    def _push(self, optimizer: Optimizer) -> None:
        self._write(optimizer, self._weights_of(optimizer))
        state: dict[Any, Any] = optimizer.state
        saved = state.get("device", {}).get(RANDOM_STATE)
        if saved is not None and RANDOM_STATE in self._program.residents:
            self._program.write(RANDOM_STATE, torch.as_tensor(saved))

    def _pull(self, optimizer: Optimizer) -> None:
        program = self._program
        if program.timing_only:
            return
        self.follow_host()
        state: dict[Any, Any] = optimizer.state
        for parameter, name in self._weights_of(optimizer):
            own = self._entries[name] = state.setdefault(parameter, {})
            own |= {key: program.read(x) for key, x in self._residents_of(name).items()}
            if name in self._set_aside:
                own["momentum_buffer"] = self._set_aside[name].clone()
            if name in self._counters:
                step = program.read(self._counters[name]) - self._missed[name]
                own["step"] = step.float()
        # With this in a checkpoint, dropout goes on as it would have.
        if RANDOM_STATE in program.residents:
            state.setdefault("device", {})[RANDOM_STATE] = program.read(RANDOM_STATE)
