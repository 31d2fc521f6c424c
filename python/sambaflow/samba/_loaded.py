"""A traced model on the device."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from openrdu import Error, Program, _native
from sambaflow.samba._gradients import GRADIENT
from sambaflow.samba._inputs import Inputs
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
            for each in program.outputs()[: len(trace.output_nodes)]
        )
        self._output_positions = {output.sn_name: i for i, output in enumerate(self.outputs)}
        self._named_outputs = trace.named_outputs
        self._auxiliary = trace.auxiliary
        self.inputs = trace.inputs
        self._slots = Inputs(trace, may_resize=not program.timing_only)
        self._trace_weights = trace.weights()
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

    def traced_tensors(self) -> list[SambaTensor]:
        """The parameters, and a twin of every other tensor that the PEF keeps."""
        tensors: list[Any] = list(self.model.parameters())
        for path, tensor in self._trace_weights.items():
            if not isinstance(tensor, nn.Parameter):
                tensors.append(SambaTensor(tensor, name=sn_name_of(self.model, path)))
                self._place(tensors[-1], path)
        return tensors

    def optimizer_tensors(self) -> dict[str, SambaTensor]:
        twins = {}
        for name, value in self.stepper.optimizer_state.on_host().items():
            twins[name] = SambaTensor(value, name=name)
            self._place(twins[name], name)
        return twins

    def transfer(self, source: nn.Module | None = None) -> None:
        """Puts the host's weights, or those of a copy, and the optimizer state on the device."""
        self._write(self._trace_weights | ({} if source is None else self._weights_in(source)))
        seed_device(self.program)
        self.stepper.optimizer_state.transfer()
        # Where weights are still to come, the first step makes the ranks equal.
        is_whole = source is not None or not any(x.is_meta for x in self._trace_weights.values())
        if self.replica.replication() and is_whole:
            self.replica.start_equal(self._trace_weights.keys())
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

    def weight_writer(self, part: nn.Module) -> Callable[[Tensor, Tensor], None]:
        """`write(weight, value)` sets a weight of `part` on the device, and not on the host."""
        names: dict[Tensor, list[str]] = {}
        for name, weight in self._weights_in(part).items():
            names.setdefault(weight, []).append(name)
        return lambda weight, value: self._write(dict.fromkeys(names[weight], value))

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
        """The app's tensors, in the PEF's order and types."""
        return self._slots.take(self._slots.place(given), range(len(self.inputs)))

    def step(
        self,
        inputs: Sequence[Tensor],
        sections: Sequence[str],
        hyperparameters: Mapping[str, Any],
        replication: _native.Replication | None,
    ) -> None:
        # A backward pass belongs to the weights of its forward pass.
        if "fwd" in sections or "bckwd" not in sections:
            self.stepper.weights.follow_host()
        if replication:
            self.replica.prepare_step(self._trace_weights.keys(), sections)
        if self._slots.are_resized(inputs):
            self.stepper.run_resized(inputs, sections)
        else:
            self.stepper.run(inputs, sections, hyperparameters, replication)

    def output_positions(self, wanted: Any) -> Sequence[int]:
        if wanted is None or wanted is self.outputs:
            return range(len(self.outputs))
        names = [getattr(tensor, "sn_name", None) for tensor in _listed(wanted)]
        if not self._output_positions.keys() >= set(names):
            raise Error("output_tensors may hold only what trace_graph returned")
        return [self._output_positions[name] for name in names]

    def read_output(self, position: int) -> SambaTensor:
        name = self.program.outputs()[position].name
        return SambaTensor(self.stepper.last_program.output(position), name=name)

    def read_named(self, names: Sequence[str]) -> list[SambaTensor]:
        # An app may rename a parameter at any time, so the paths last for only this call.
        paths = functools.cache(self._paths_by_sn_name)
        return [self._read_one(name, paths) for name in names]

    def _paths_by_sn_name(self) -> dict[str, str]:
        parameters = self.model.named_parameters()
        paths = {
            getattr(parameter, "sn_name", None) or path: path for path, parameter in parameters
        }
        buffers = self.model.named_buffers()
        return paths | {sn_name_of(self.model, path): path for path, _ in buffers}

    def _read_one(self, name: str, paths: Callable[[], dict[str, str]]) -> SambaTensor:
        if name in self._output_positions:
            return self.read_output(self._output_positions[name])
        if name in self._named_outputs:
            return SambaTensor(self.read_output(self._named_outputs[name]), name=name)
        if name in self._auxiliary and name not in self.program.residents:
            return SambaTensor(self._auxiliary[name].clone(), name=name)
        path = paths().get(name, name)
        if path in self._trace_weights and path in self.program.residents:
            return SambaTensor(
                self.stepper.weights.read(path, self._trace_weights[path]), name=name
            )
        return SambaTensor(self.program.read(path), name=name)
