"""A forward pass that the loaded PEF lacks, such as BatchNorm's in evaluation, or a shorter one."""

import shlex
import tempfile
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from openrdu import Error, Program
from sambaflow.logging import samba_logger
from sambaflow.samba._loading import simulator_threads
from sambaflow.samba._trace import Trace, weights_of
from sambaflow.samba._weights import DeviceWeights, seed_device

# These are about the training step.
_LEFT_OUT = {"data_parallel", "world_size", "mac_human_decision", "weight_grad_reduce"}


class Evaluator:
    """A second program, for the same chip and precision, on the weights of the first."""

    def __init__(
        self,
        trace: Trace,
        source: DeviceWeights,
        metadata: Mapping[str, Any],
        followed: Collection[str],
        is_resized: bool = False,
    ) -> None:
        """`source` gives the weights and buffers, and the constants that `followed` names."""
        case = "these sizes of the inputs" if is_resized else "the model's present mode"
        samba_logger.info(f"Compiling a forward pass for {case}")
        flags = {key: x for key, x in metadata["flags"].items() if key not in _LEFT_OUT}
        words = [*trace.apply_directives(), *shlex.split(metadata["compiler_flags"])]
        with tempfile.TemporaryDirectory(prefix="openrdu-") as folder:
            flags |= {"output_folder": folder, "pef_name": "forward"}
            try:
                pef = trace.compile(flags, {}, words, on_warning=samba_logger.debug)
            except Error as error:
                raise Error(
                    f"{source.program.pef} lacks the forward pass for {case}, and "
                    f"compiling one failed; make a PEF for it with --inference: {error}"
                ) from None
            self.program = Program(pef, threads=simulator_threads(), awaits_weights=True)
        types = [
            [(each.dtype, is_resized or each.shape) for each in program.outputs()]
            for program in (self.program, source.program)
        ]
        if types[0] != types[1]:
            raise Error(
                f"in its present mode the model has other outputs than {source.program.pef}; make "
                "a PEF for it with --inference"
            )
        seed_device(self.program)
        self._source, self._own = source, DeviceWeights(self.program)
        shared = source.program.residents.keys() & self.program.residents.keys()
        constants = {n: x for n, x in trace.constants().items() if n in followed}
        weights = constants | weights_of(trace.model)
        self._weights = {n: x for n, x in weights.items() if n in shared}
        self._buffers = [name for name, _ in trace.model.named_buffers() if name in shared]
        self._changes_seen: int | None = None

    def run(self, inputs: Sequence[Tensor]) -> None:
        if self._changes_seen != self._source.changes:
            for name, host in self._weights.items():
                self._own.write(name, self._source.read(name, host))
        before = [self.program.read(name) for name in self._buffers]
        self.program.run(inputs)
        # Only a part of the model may be in evaluation.
        for name, old in zip(self._buffers, before, strict=True):
            if not torch.equal(old, self.program.read(name)):
                self._source.write(name, self._own.read(name, self._weights[name]))
        self._changes_seen = self._source.changes
