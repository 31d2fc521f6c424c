"""Weights, buffers and the random state, between the host and the device."""

import hashlib
import re

import torch
from torch import Tensor

from openrdu.memory import as_real
from openrdu.program import RANDOM_STATE, Program
from sambaflow.samba._values import fill, has_data, materialize

_RESIDUAL = re.compile(r"optimizer/\d+/residual/(.*)")


def seed_device(program: Program) -> None:
    """Seeds from PyTorch's seed, hashed: the state counts up, so seed 1 would repeat seed 0."""
    if RANDOM_STATE in program.residents:
        digest = hashlib.sha256(str(torch.initial_seed()).encode()).digest()
        program.write(RANDOM_STATE, torch.tensor(int.from_bytes(digest) % 2**62))


class DeviceWeights:
    """A narrow weight that trains in FP32 is two residents: its rounded value, and the rest."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.changes = 0
        """Grows whenever a weight or buffer may have changed."""
        self._ever_written: set[str] = set()
        matches = filter(None, map(_RESIDUAL.fullmatch, program.residents))
        self._residuals = {match[1]: match[0] for match in matches}

    def read(self, name: str, host: Tensor) -> Tensor:
        """The device's value, with as many of its digits as `host` can hold."""
        value = self.program.read(name)
        residual = self._residuals.get(self.program.residents[name].name)
        if residual and host.element_size() > value.element_size():
            return (value + self.program.read(residual)).to(host.dtype)
        return torch.view_as_complex(value.to(host.real.dtype)) if host.is_complex() else value

    def fetch(self, name: str, host: Tensor) -> None:
        """Copies to `host`, unless the device has only rounded what that holds."""
        if not self.program.timing_only:
            value = self.read(name, host)
            if not (has_data(host) and torch.equal(host.to(value.dtype), value)):
                fill(host, value)

    def write(self, name: str, host: Tensor) -> None:
        """A meta tensor has nothing to give, so the device keeps what it has."""
        if self.program.timing_only:
            return
        materialize(host)
        if host.is_meta:
            return
        self.changes += 1
        value = as_real(host.detach())
        resident = self.program.residents[name]
        if residual := self._residuals.get(resident.name):
            stored = value.to(resident.dtype)
            # A narrow weight that comes back as it left says nothing about the rest.
            is_first = resident.name not in self._ever_written
            if (
                is_first
                or value.dtype != stored.dtype
                or not torch.equal(stored, self.read(name, stored))
            ):
                self.program.write(residual, (value.float() - stored).nan_to_num(0, 0, 0))
        self.program.write(name, value)
        self._ever_written.add(resident.name)
