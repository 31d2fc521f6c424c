"""Forward and backward passes, in the order in which PyTorch's may come."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from openrdu import Error, Program, _native
from openrdu.memory import have_equal_bits
from openrdu.program import RANDOM_STATE


@dataclass
class _Forward:
    """What a later backward pass needs of a forward one."""

    inputs: list[Tensor]
    state_before: dict[str, Tensor]
    random_state_after: int = 0
    has_activations: bool = True


class Passes:
    """Runs a program's sections.

    The program stores the next random state only after the last section that reads it, so a
    forward pass alone would repeat its masks. Here each one that draws moves the state on.
    """

    def __init__(self, program: Program, buffers: Collection[str], trains: bool) -> None:
        self._program = program
        self._trains = trains
        self._state = [name for name in (*buffers, RANDOM_STATE) if name in program.residents]
        self._forward: _Forward | None = None

    def forget(self) -> None:
        self._forward = None

    def run(
        self,
        inputs: Sequence[Tensor],
        sections: Sequence[str],
        replication: _native.Replication | None,
        draws: bool = True,
    ) -> None:
        """`draws` says whether the forward pass uses random numbers."""
        if not self._trains or ("fwd" in sections and "opt" in sections):
            self._forward = None
            self._program.run(inputs, sections, _replication=replication)
            return
        following = self._random_state()
        if "fwd" in sections:
            following += draws or "bckwd" in sections
            self._forward = self._remember(inputs)
        elif "bckwd" in sections:
            following += self._rewind(inputs) == following
            if self._forward and not self._forward.has_activations:
                sections = ["fwd", *sections]
        self._program.run(inputs, sections, _replication=replication)
        if "opt" in sections:
            self._forward = None
        elif self._forward:
            self._forward.random_state_after = self._random_state()
            self._forward.has_activations = list(sections) == ["fwd"]
        self._set_random_state(following)

    def _remember(self, inputs: Sequence[Tensor]) -> _Forward:
        state = {name: self._program.read(name) for name in self._state}
        return _Forward([tensor.detach().clone() for tensor in inputs], state)

    def _rewind(self, inputs: Sequence[Tensor]) -> int | None:
        """Goes back to the end of the forward pass, or to its start if a backward pass used it up.

        Returns the random state that the forward pass drew from.
        """
        forward = self._forward
        if forward is None or not all(map(have_equal_bits, inputs, forward.inputs)):
            raise Error(
                "bckwd needs the last forward pass to be on the same inputs, with no update and "
                "no change of the model's mode since; run fwd again"
            )
        self._set_random_state(forward.random_state_after)
        if not forward.has_activations:
            for name, value in forward.state_before.items():
                self._program.write(name, value)
        start = forward.state_before.get(RANDOM_STATE)
        return None if start is None else int(start)

    def _random_state(self) -> int:
        return int(self._program.read(RANDOM_STATE)) if RANDOM_STATE in self._state else 0

    def _set_random_state(self, value: int) -> None:
        if RANDOM_STATE in self._state:
            self._program.write(RANDOM_STATE, torch.tensor(value))
