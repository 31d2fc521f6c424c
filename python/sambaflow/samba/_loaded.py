"""A traced model on the device."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from openrdu import Error, Program
from openrdu.errors import hint
from sambaflow.samba._gradients import GRADIENT
from sambaflow.samba._losses import Losses
from sambaflow.samba._names import sn_name_of
from sambaflow.samba._ranks.replica import Replica
from sambaflow.samba._stepping import Stepper
from sambaflow.samba._trace import Trace, weights_of
from sambaflow.samba._training import Optimizers
from sambaflow.samba._weights import seed_device
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambatensor import Placement, SambaTensor, placements


def _listed(tensors: Any) -> Sequence[Any]:
    return (tensors,) if isinstance(tensors, Tensor) else tensors


class LoadedModel:
    def __init__(
        self,
        program: Program,
        trace: Trace,
        optimizers: Optimizers,
        replica: Replica,
        metadata: Mapping[str, Any],
        is_inference: bool,
    ) -> None:
        self.program = program
        self.replica = replica
        self.model = trace.model
        self.stepper = Stepper(program, trace, optimizers, metadata, is_inference)
        # Zeros that take no memory: a traced output stands for a place, and has no value.
        self.outputs = tuple(
            SambaTensor(torch.zeros((), dtype=each.dtype).expand(each.shape), name=each.name)
            for each in program.outputs()
        )
        self._output_positions = {output.sn_name: i for i, output in enumerate(self.outputs)}
        self._input_positions = {name: i for i, name in enumerate(trace.input_names) if name}
        self.inputs = trace.inputs
        self._input_names = trace.input_names
        self._trace_weights = trace.weights()
        self.weight_names = self._trace_weights.keys()
        self._hooks = self.stepper.attach()
        self._place_all(trace)
        for each in program.session.program.graphs[0].side_outputs:
            if each.name.startswith("input/"):
                warnings.warn(
                    f"the model writes to its input {each.name.removeprefix('input/')!r}, of which "
                    "the RDU has a copy; return it too if its new value is needed",
                    stacklevel=2,
                )

    def _place(self, tensor: Tensor, value: str, gradient: str = "") -> None:
        value, gradient = (x if x in self.program.residents else "" for x in (value, gradient))
        placements[tensor] = Placement(
            self.stepper.weights, self.stepper.gradients, value, gradient
        )

    def _place_parameters(self) -> None:
        for name, parameter in self.model.named_parameters():
            # Its `.grad` must reach the device, even if the app has not converted the model.
            if type(parameter) is nn.Parameter:
                parameter.__class__ = SambaParameter
            self._place(parameter, name, GRADIENT + name)

    def _place_all(self, trace: Trace) -> None:
        self._place_parameters()
        for tensor, node in zip(trace.inputs, trace.input_nodes, strict=True):
            self._place(tensor, "", f"input_grad/{node.name}")
        for position, output in enumerate(self.outputs):
            self._place(output, "", f"seed/{position}")

    def buffers(self) -> dict[str, SambaTensor]:
        twins = {}
        for path, buffer in self.model.named_buffers():
            name = sn_name_of(self.model, path)
            twins[name] = SambaTensor(buffer, name=name)
            self._place(twins[name], path)
        return twins

    def transfer(self) -> None:
        """Puts the host's weights and optimizer state on the device."""
        self._write(self._trace_weights)
        seed_device(self.program)
        self.stepper.optimizer_state.transfer()
        if self.replica.replication():
            self.replica.start_equal(self.weight_names)
            self.stepper.weights.note_update(self.stepper.optimizer_state.trained)

    def release(self) -> None:
        self._hooks.close()

    def keep_only_seeds(self, loss_indices: Sequence[int]) -> None:
        for position in loss_indices:
            if f"seed/{position}" not in self.program.residents:
                raise Error(
                    f"{self.program.pef} does not differentiate output {position}; give "
                    "loss_indices to session.compile too"
                )
        for position, output in enumerate(self.outputs):
            if position not in loss_indices and f"seed/{position}" in self.program.residents:
                output.sn_grad = torch.zeros(output.shape)
        self.stepper.losses = Losses([])

    def to_rdu(self, part: nn.Module) -> None:
        self._write(self._weights_in(part))
        self.stepper.adopt_parameters()
        self._place_parameters()

    def to_cpu(self, part: nn.Module) -> None:
        for name, weight in self._weights_in(part).items():
            if name in self.program.residents:
                self.stepper.weights.fetch(name, weight)

    def _write(self, weights: dict[str, Tensor]) -> None:
        # Tied weights have one resident, and an unused constant has none.
        residents = self.program.residents
        distinct = {residents[name].name: x for name, x in weights.items() if name in residents}
        for name, weight in distinct.items():
            self.stepper.weights.write(name, weight)

    def _weights_in(self, part: nn.Module) -> dict[str, Tensor]:
        """The weights of the model, of a submodule or of a copy, under the PEF's names."""
        path = next((path for path, each in self.model.named_modules() if each is part), None)
        weights = {f"{path}.{n}" if path else n: x for n, x in weights_of(part).items()}
        for name, weight in weights.items() if path is None else ():
            traced = self._trace_weights.get(name)
            if traced is None or traced.shape != weight.shape:
                raise Error(
                    f"the traced model has no weight {name!r} of shape {list(weight.shape)}"
                )
        return weights

    def arrange_inputs(self, given: Any) -> list[Tensor]:
        """In the PEF's order and types: a tensor goes by its name, or without one by position."""
        declared = self.program.inputs()
        slots: dict[int, Tensor] = {}
        for position, tensor in enumerate(x for x in _listed(given) if x is not None):
            if not isinstance(tensor, Tensor):
                raise Error(f"input {position} is a {type(tensor).__name__}, and not a tensor")
            slot = self._slot_of(getattr(tensor, "sn_name", None), position)
            if slot in slots:
                raise Error(f"{self._input_title(slot)} is given twice")
            wanted = declared[slot]
            if tensor.shape != wanted.shape or tensor.dtype != wanted.dtype:
                tensor = self._convert(tensor, slot)  # noqa: PLW2901
            slots[slot] = tensor
        if len(slots) < len(declared):
            missing = min(set(range(len(declared))) - slots.keys())
            raise Error(f"{self._input_title(missing)} is missing; expected {declared[missing]}")
        return [slots[slot] for slot in range(len(declared))]

    def _slot_of(self, name: str | None, position: int) -> int:
        if name in self._input_positions:
            return self._input_positions[name]
        in_range = position < len(self._input_names)
        if in_range and not (name and self._input_names[position]):
            return position
        if name:
            raise Error(f"the graph has no input {name!r}{hint(name, self._input_positions)}")
        raise Error(f"the graph takes only {len(self._input_names)} input tensors")

    def _convert(self, tensor: Tensor, slot: int) -> Tensor:
        """Between floats, or between integers as long as the values stay the same."""
        wanted = self.program.inputs()[slot]
        if tensor.shape == wanted.shape:
            converted = tensor.to(wanted.dtype)
            if tensor.is_floating_point() == converted.is_floating_point() and (
                tensor.is_floating_point() or torch.equal(converted.to(tensor.dtype), tensor)
            ):
                return converted
        given = type(wanted)(wanted.name, tensor.dtype, tuple(tensor.shape))
        is_batch = given.shape[1:] == wanted.shape[1:] and given.shape != wanted.shape
        cure = "; the batch size is fixed, so drop or pad a short batch" if is_batch else ""
        raise Error(f"{self._input_title(slot)} is {given}, but the PEF expects {wanted}{cure}")

    def _input_title(self, slot: int) -> str:
        return f"input {self._input_names[slot] or slot!r}"

    def output_positions(self, wanted: Any) -> Sequence[int]:
        if wanted is None or wanted is self.outputs:
            return range(len(self.outputs))
        names = [getattr(tensor, "sn_name", None) for tensor in _listed(wanted)]
        if not self._output_positions.keys() >= set(names):
            raise Error("output_tensors may hold only what trace_graph returned")
        return [self._output_positions[name] for name in names]

    def read_output(self, position: int) -> SambaTensor:
        return SambaTensor(
            self.stepper.last_program.output(position), name=self.outputs[position].sn_name
        )

    def read_named(self, name: str) -> SambaTensor:
        if name in self._output_positions:
            return self.read_output(self._output_positions[name])
        parameters = self.model.named_parameters()
        paths = {
            getattr(parameter, "sn_name", None) or path: path for path, parameter in parameters
        }
        paths |= {sn_name_of(self.model, path): path for path, _ in self.model.named_buffers()}
        path = paths.get(name, name)
        if path in self._trace_weights and path in self.program.residents:
            return SambaTensor(
                self.stepper.weights.read(path, self._trace_weights[path]), name=name
            )
        return SambaTensor(self.program.read(path), name=name)
