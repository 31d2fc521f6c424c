"""The RDU's part of a graph as an exported program, which names its weights and holds none.

The RDU's tensors are row-major and real. So the program takes and gives each tensor as it lies in
the host's memory, and permutes it itself.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._export.verifier import TrainingIRVerifier
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)

from openrdu.backend.splitting import Split, base_of, source_of
from openrdu.errors import Error
from openrdu.memory import expanded_dims, is_dense, memory_order

aten = torch.ops.aten


def as_stored(tensor: Tensor, like: Tensor) -> Tensor:
    """A view of the elements in the order of `like`'s memory, without those that `expand` made."""
    for dim in expanded_dims(like):
        tensor = tensor.narrow(dim, 0, 1)
    tensor = tensor.permute(memory_order(like))
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _row_major(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, device="meta")


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class _Exporter:
    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._attributes = attributes
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}
        self._specs: list[InputSpec] = []
        self._state: dict[str, Tensor] = {}
        self._constants: dict[str, Any] = {}

    def _call(self, op: Any, *args: Any, like: Tensor | None = None) -> fx.Node:
        node = self._graph.call_function(op, args)
        if like is None:
            like = _row_major(op(*fx.map_arg(args, lambda each: _row_major(each.meta["val"]))))
        node.meta["val"] = like
        return node

    def _permuted(self, node: fx.Node, order: Sequence[int]) -> fx.Node:
        if order == sorted(order):
            return node
        return self._call(aten.permute.default, node, order)

    def _declare(self, node: fx.Node, kind: InputKind, target: str | None, like: Tensor) -> fx.Node:
        declared = self._graph.placeholder(node.name)
        declared.meta["val"] = like
        persistent = True if kind == InputKind.BUFFER else None
        self._specs.append(InputSpec(kind, TensorArgument(declared.name), target, persistent))
        return declared

    def _declare_input(self, node: fx.Node, resident: str | None, is_written: bool) -> fx.Node:
        stored = _row_major(as_stored(node.meta["val"], node.meta["val"]))
        if resident is None:
            return self._declare(node, InputKind.USER_INPUT, None, stored)
        self._state[resident] = stored if is_written else nn.Parameter(stored, requires_grad=False)
        kind = InputKind.BUFFER if is_written else InputKind.PARAMETER
        return self._declare(node, kind, resident, stored)

    def _from_stored(self, node: fx.Node, like: Tensor) -> fx.Node:
        if like.is_complex():
            node = self._call(aten.view_as_complex.default, node)
        node = self._permuted(node, _inverse(memory_order(like)))
        if node.meta["val"].shape != like.shape:
            node = self._call(aten.expand.default, node, list(like.shape), like=like)
        return node

    def _to_stored(self, node: fx.Node) -> fx.Node:
        like = node.meta["val"]
        copy = self._copies[node]
        for dim in expanded_dims(like):
            copy = self._call(aten.slice.Tensor, copy, dim, 0, 1)
        copy = self._permuted(copy, memory_order(like))
        return self._call(aten.view_as_real.default, copy) if like.is_complex() else copy

    def _copy_strided(self, node: fx.Node) -> fx.Node:
        """`as_strided` and its scatter address memory, so they get the base in memory's order."""
        reads = node.target is aten.as_strided.default
        base = base_of(node) if reads else source_of(node)
        like = base.meta["val"]
        # PyTorch loses the offset in a write.
        if not is_dense(like) or (like.storage_offset() and not reads):
            raise Error("as_strided is not supported on a part of a tensor; clone the part first")
        operands = 1 if reads else 2
        sizes, strides, offset, *_ = (*node.args[operands:], node.kwargs.get("storage_offset"))
        if offset is None:
            offset = source_of(node).meta["val"].storage_offset()
        place = sizes, strides, offset - like.storage_offset()
        memory = self._call(aten.permute.default, self._copies[base], memory_order(like))
        if reads:
            return self._call(node.target, memory, *place, like=node.meta["val"])
        update = fx.map_arg(node.args[1], self._copies.__getitem__)
        written = self._call(node.target, memory, update, *place, like=memory.meta["val"])
        return self._permuted(written, _inverse(memory_order(like)))

    def _copy(self, node: fx.Node) -> fx.Node:
        if node.target in (aten.as_strided.default, aten.as_strided_scatter.default):
            return self._copy_strided(node)
        copy = self._graph.node_copy(node, self._copies.__getitem__)
        if copy.target is torch.ops.prims.convert_element_type.default:
            copy.target = aten._to_copy.default
            copy.args, copy.kwargs = copy.args[:1], {"dtype": copy.args[1]}
        return copy

    def export(
        self, split: Split, residents: Mapping[fx.Node, str], written: Sequence[fx.Node]
    ) -> ExportedProgram:
        declared = [self._declare_input(n, residents.get(n), n in written) for n in split.inputs]
        for node in split.computed:
            if node.op == "get_attr" and isinstance(
                value := self._attributes[str(node.target)], Tensor
            ):
                self._constants[node.name] = value.detach().resolve_conj().resolve_neg()
                kind = InputKind.CONSTANT_TENSOR
                self._copies[node] = self._declare(node, kind, node.name, node.meta["val"])
        for node, stored in zip(split.inputs, declared, strict=True):
            self._copies[node] = self._from_stored(stored, node.meta["val"])
        for node in split.computed:
            if node not in self._copies:
                self._copies[node] = self._copy(node)
        outputs = [self._to_stored(node) for node in split.outputs]
        self._graph.output(tuple(outputs))
        specs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(n.name), None) for n in outputs]
        program = ExportedProgram(
            root=dict(self._attributes),
            graph=self._graph,
            graph_signature=ExportGraphSignature(self._specs, specs),
            state_dict=self._state,
            range_constraints={},
            module_call_graph=[],
            constants=self._constants,
            verifiers=[TrainingIRVerifier],
        )
        # The guards name Dynamo's variables, and Dynamo checks them itself.
        program._guards_code = []
        return program


def export(
    split: Split,
    attributes: Mapping[str, Any],
    residents: Mapping[fx.Node, str],
    written: Sequence[fx.Node],
) -> ExportedProgram:
    """`residents` names the inputs that stay on the device, which include those in `written`."""
    return _Exporter(attributes).export(split, residents, written)
