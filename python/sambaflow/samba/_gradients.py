"""The gradients on the device, with PyTorch's meaning.

A backward pass replaces the residents, where PyTorch's adds to `.grad`. So gradients that the
optimizer does not take at once wait on the host, which sums them and lets the app change them.
"""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor

from openrdu import Error, Program

GRADIENT = "grad/"
_HOST_GRADIENT: Any = Tensor.grad


def host_gradient(parameter: Tensor) -> Tensor | None:
    """What a backward pass on the CPU has left."""
    gradient: Tensor | None = _HOST_GRADIENT.__get__(parameter) if parameter.is_leaf else None
    return gradient


class _Spent(Tensor):
    """A gradient that the optimizer has used, so that a change to it would come too late."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        writes = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        target = args[0][0] if writes and isinstance(args[0], list) else args and args[0]
        if writes and isinstance(target, cls) and not name.endswith(("zero_", "requires_grad_")):
            raise Error(
                "the optimizer has used this gradient already; to clip or change gradients, run "
                'section_types=["fwd", "bckwd"] before, and ["opt"] after'
            )
        if name == "detach" or func == Tensor.data.__get__:  # type: ignore[attr-defined]
            return super().__torch_function__(func, types, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class Gradients:
    """Names are those of residents: `grad/NAME`, `input_grad/INPUT` and `seed/K`."""

    def __init__(self, program: Program, has_optimizer: bool) -> None:
        self._program = program
        self._has_optimizer = has_optimizer
        self.assigned: set[str] = set()
        self._sums: dict[str, Tensor] = {}
        self.spent: set[str] = set()
        # Apps that add up `sn_grad` themselves must get each pass once.
        self._seen: set[str] = set()
        self._unseen: dict[str, Tensor] = {}

    @property
    def are_waiting(self) -> bool:
        return bool(self._sums)

    def read(self, name: str) -> Tensor:
        """For `sn_grad`: the sum of the passes since an earlier one was read."""
        self._seen.add(name)
        value = self._unseen.get(name, self._sums.get(name))
        return self._program.read(name) if value is None else value.clone()

    def write(self, name: str, value: Tensor) -> None:
        self._program.write(name, value)
        self.assigned.add(name)
        if name.startswith(GRADIENT) and not self._program.timing_only:
            self._sums[name] = self._program.read(name)
            self._unseen.pop(name, None)

    def total(self, name: str) -> Tensor | None:
        """For `.grad`: all passes since the last update. The optimizer sees changes to it."""
        if name in self.spent:
            return self._program.read(name).as_subclass(_Spent)
        return self._sums.get(name)

    def is_waiting(self, name: str) -> bool:
        return name in self._sums

    def convert(self, name: str, dtype: torch.dtype) -> None:
        """PyTorch's optimizers want a gradient in the type of its weight."""
        if name in self._sums:
            self._sums[name] = self._sums[name].to(dtype)

    def drop(self, name: str) -> None:
        self._sums.pop(name, None)
        self._unseen.pop(name, None)
        self.spent.discard(name)

    def collect(self, names: Iterable[str]) -> None:
        """After a backward pass that the optimizer did not follow."""
        self.spent.clear()
        for name in names:
            latest = self._program.read(name)
            if name not in self._sums:
                self._sums[name] = latest
            else:
                self._sums[name] += latest
                if name in self._seen or not self._has_optimizer:
                    self._unseen[name] = latest
                elif name in self._unseen:
                    self._unseen[name] += latest
            self._seen.discard(name)

    def hand_over(self, names: Collection[str]) -> set[str]:
        """Puts these gradients on the device, as zeros if absent. Returns the present ones."""
        present = set(self._sums or self.spent).intersection(names)
        if not present:
            raise Error(
                "the optimizer has no gradients; run bckwd before opt, with no zero_grad() between"
            )
        for name in names:
            if name not in present:
                self._program.write(name, self._program.residents[name].empty().zero_())
            elif name in self._sums:
                self._program.write(name, self._sums[name])
        return present

    def spend(self, names: Iterable[str]) -> None:
        """After an update. The gradients that are named stay readable."""
        self._sums.clear()
        self._unseen.clear()
        self.spent = set(names)
