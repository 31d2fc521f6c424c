"""A PEF on the simulator, with PyTorch's tensors going in and out."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from openrdu import _native, profiling
from openrdu.errors import Error, hint
from openrdu.files import PathLike

RANDOM_STATE = "random_state"
_CPU = torch.device("cpu")
_HYPERPARAMETERS = "hyperparam/"


def format_type(dtype: torch.dtype, shape: Sequence[int]) -> str:
    """`float32[2, 3]`."""
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


@dataclass(frozen=True)
class DeviceTensor:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: _native.DeviceTensor) -> "DeviceTensor":
        return DeviceTensor(tensor.name, getattr(torch, tensor.dtype), tuple(tensor.shape))

    def __str__(self) -> str:
        return format_type(self.dtype, self.shape)

    def empty(self) -> Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device=_CPU)


class _Signature(NamedTuple):
    inputs: tuple[DeviceTensor, ...] = ()
    outputs: tuple[DeviceTensor, ...] = ()
    side_outputs: tuple[DeviceTensor, ...] = ()


def lend(tensor: Tensor) -> object:
    """The tensor's own memory if that is row-major, and otherwise a copy."""
    if not tensor.is_cpu:
        raise Error(f"a tensor is on the device '{tensor.device}'; move it to the CPU")
    return to_dlpack(tensor.resolve_neg().contiguous())


def draw_seed(generator: torch.Generator | None = None) -> Tensor:
    """A value for `RANDOM_STATE` from PyTorch's generator, which `torch.manual_seed` sets."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)


class Program:
    """A PEF that is loaded on simulated chips. One thread at a time may use it.

    `threads` defaults to PyTorch's number. With `timing_only` no values are computed or stored.
    `arch_set` lists `KEY=VALUE` changes to the chip's rates and latencies. A PEF that was compiled
    from the meta device has no weights: it loads with `awaits_weights`, and runs once `write` has
    given them all.
    """

    def __init__(
        self,
        pef: PathLike,
        *,
        threads: int | None = None,
        timing_only: bool = False,
        arch_set: Sequence[str] = (),
        awaits_weights: bool = False,
    ) -> None:
        self.pef = os.fspath(pef)
        self.timing_only = timing_only
        self.session = _native.Session(
            self.pef,
            threads or torch.get_num_threads(),
            timing_only,
            list(arch_set),
            awaits_weights,
        )
        program = self.session.program
        self.arch, self.tiles, self.chips = program.arch, program.tiles, program.chips
        self.min_replicas = program.min_replicas
        self.residents = {
            name: DeviceTensor.of(resident.tensor)
            for resident in program.residents
            for name in (resident.tensor.name, *resident.aliases)
        }
        self._returned: list[Tensor] = []
        self._graphs = {
            graph.name: _Signature(
                tuple(map(DeviceTensor.of, graph.inputs)),
                tuple(map(DeviceTensor.of, graph.outputs)),
                tuple(map(DeviceTensor.of, graph.side_outputs)),
            )
            for graph in program.graphs
        }
        self._graphs[""] = next(iter(self._graphs.values()), _Signature())

    def inputs(self, graph: str = "") -> tuple[DeviceTensor, ...]:
        """The inputs of `graph`, by default the first graph, in the model's order.

        Each has a `name`, a `dtype` and a `shape`.
        """
        return self._signature(graph).inputs

    def outputs(self, graph: str = "") -> tuple[DeviceTensor, ...]:
        """The outputs of `graph`, described as `inputs` describes the inputs."""
        return self._signature(graph).outputs

    def run(
        self,
        inputs: Sequence[Tensor],
        section_types: Sequence[str] = (),
        graph: str = "",
        *,
        _replication: _native.Replication | None = None,
    ) -> None:
        """Runs one step, or only its sections of `section_types`, such as `["fwd"]`.

        Contiguous inputs are not copied. `output` reads the results.
        """
        start = time.perf_counter()
        if not self.timing_only:
            self.session.run([lend(each) for each in inputs], section_types, graph, _replication)
        seconds = time.perf_counter() - start
        self._returned = []
        profiling.count_step(self.session, seconds, section_types, graph, _replication)

    def call(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Runs one step of the first graph, and returns the outputs as new tensors.

        The step writes straight to those tensors, which saves the copy that `output` makes.
        """
        _, declared, sides = self._graphs[""]
        if self.timing_only or sides:
            # Only `run` keeps the side outputs.
            self.run(inputs)
            return [self._read_output(each, "") for each in declared]
        start = time.perf_counter()
        self._returned = []
        outputs = list(map(DeviceTensor.empty, declared))
        self.session.call(list(map(lend, inputs)), (), (), list(map(to_dlpack, outputs)))
        profiling.count_step(self.session, time.perf_counter() - start)
        self._returned = outputs
        return outputs.copy()

    def output(self, position: int, graph: str = "") -> Tensor:
        """A copy of an output of the last step, or zeros with `timing_only`.

        After `call`, the copy may be made from the tensor that `call` returned, and so show any
        change that was made to that tensor since. An output that is a buffer which some graph
        writes must be read before another graph runs.
        """
        if self._returned and self.outputs(graph) is self.outputs():
            return self._returned[position].detach().clone()
        return self._read_output(self.outputs(graph)[position], graph)

    def side_outputs(self, graph: str = "") -> dict[str, Tensor]:
        """Copies of the last step's results that are not among `outputs`, by name.

        One kind is a Python number that the model returns. The other, `input/NAME`, is the new
        value of an input that the model writes to, since `run` never changes the caller's tensor.
        """
        declared = self._signature(graph).side_outputs
        return {each.name: self._read_output(each, graph) for each in declared}

    def _read_output(self, declared: DeviceTensor, graph: str) -> Tensor:
        tensor = declared.empty()
        if self.timing_only:
            return tensor.zero_()
        self.session.read_output(declared.name, to_dlpack(tensor), graph)
        return tensor

    def read(self, name: str) -> Tensor:
        """A copy of a resident: a tensor that stays on the device, such as a weight or a buffer."""
        tensor = self._resident(name).empty()
        self.session.read_resident(name, to_dlpack(tensor))
        return tensor

    def write(self, name: str, value: Tensor) -> None:
        """Copies `value` to a resident, in the resident's type."""
        dtype = self._resident(name).dtype
        if not self.timing_only:
            self.session.write_resident(name, lend(value.detach().to(dtype)))

    def hyperparameters(self) -> dict[str, float]:
        """The hyperparameters' values, by name. `0/lr` is the first optimizer's learning rate."""
        names = [] if self.timing_only else self.residents
        return {
            name.removeprefix(_HYPERPARAMETERS): self.read(name).item()
            for name in names
            if name.startswith(_HYPERPARAMETERS)
        }

    def set_hyperparameter(self, key: str, value: float) -> None:
        """Sets a hyperparameter: `lr` for every optimizer, or `1/lr` for only the second."""
        if not self.timing_only:
            self.session.set_hyperparameter(key, value)

    def save_state(self, path: PathLike) -> None:
        """Writes the weights and all other state, as `sn-run --save-state` does."""
        self.session.save_state(os.fspath(path))

    def load_state(self, path: PathLike) -> None:
        """Reads what `save_state` wrote, or a plain `state_dict` in safetensors."""
        self.session.load_state(os.fspath(path))

    def report(
        self,
        section_types: Sequence[str] = (),
        graph: str = "",
        *,
        _replication: _native.Replication | None = None,
    ) -> dict[str, Any]:
        """One step's predicted time and counters, as `sn-run --report` writes them."""
        report: dict[str, Any] = json.loads(
            self.session.report_json(section_types, graph, _replication)
        )
        return report

    def _signature(self, graph: str) -> _Signature:
        if graph not in self._graphs:
            raise Error(
                f"{self.pef} has no graph {graph!r}{hint(graph, filter(None, self._graphs))}"
            )
        return self._graphs[graph]

    def _resident(self, name: str) -> DeviceTensor:
        if name not in self.residents:
            raise Error(f"{self.pef} has no tensor {name!r}{hint(name, self.residents)}")
        return self.residents[name]
