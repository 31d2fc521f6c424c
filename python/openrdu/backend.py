"""The back end of `torch.compile(module, backend="openrdu", options=flags)`.

Dynamo passes weights as inputs, so they are read where they lie and are always current.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from openrdu.errors import Error
from openrdu.flags import flag_words
from openrdu.module import CompiledModule
from openrdu.tracing import export


def _written_operands(node: fx.Node) -> Iterator[object]:
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        return
    given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False))
    given |= node.kwargs
    for argument in schema.arguments:
        if argument.alias_info is not None and argument.alias_info.is_write:
            yield given.get(argument.name)
    # The norms update their statistics, though their schemas do not say so.
    if given.get("training") or given.get("use_input_stats"):
        yield from (given.get("running_mean"), given.get("running_var"))


def _written_inputs(exported: ExportedProgram, arguments: Sequence[Any]) -> list[int]:
    """The positions of the arguments that the graph changes in place."""
    graphs = [part.graph for part in exported.graph_module.modules() if hasattr(part, "graph")]
    written = {
        operand.meta["val"].untyped_storage()
        for graph in graphs
        for node in graph.nodes
        for operand in _written_operands(node)
        if isinstance(operand, fx.Node)
    }
    inputs = exported.graph.find_nodes(op="placeholder")[-len(arguments) :] if arguments else []
    return [
        position
        for position, node in enumerate(inputs)
        if isinstance(arguments[position], Tensor) and node.meta["val"].untyped_storage() in written
    ]


class _WithWrittenInputs(nn.Module):
    """A run leaves its inputs as they are, so their new values come back as results."""

    def __init__(self, graph: fx.GraphModule, written: Sequence[int]) -> None:
        super().__init__()
        self.model = graph
        self.written = written

    def forward(self, *inputs: Any) -> tuple[Any, list[Tensor]]:
        # The interpreter keeps each operator's place in the user's code.
        results = fx.Interpreter(self.model).run(*inputs)
        return results, [inputs[position] for position in self.written]


class _NoGradient(torch.autograd.Function):
    """Makes `backward` fail, where it would otherwise skip the graph in silence."""

    @staticmethod
    def forward(_context: Any, result: Tensor, _weight: Tensor) -> Tensor:
        return result.detach()

    @staticmethod
    def backward(_context: Any, *_gradients: Tensor) -> NoReturn:
        raise Error(
            "the openrdu back end computes no gradients; to train, use sambaflow, or "
            "openrdu.compile with optimizer="
        )


class _Specializations:
    """An RDU's sizes are fixed, so a graph is compiled once for each set of them."""

    def __init__(self, graph: fx.GraphModule, flags: Mapping[str, object]) -> None:
        self._graph = graph
        self._flags = flags
        self._compiled: dict[object, tuple[CompiledModule, list[int]]] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        key = tuple((a.dtype, a.shape) if isinstance(a, Tensor) else a for a in arguments)
        if key not in self._compiled:
            self._compiled[key] = self._compile(arguments)
        compiled, written = self._compiled[key]
        results, new_values = compiled(*arguments)
        with torch.no_grad():
            for position, value in zip(written, new_values, strict=True):
                arguments[position].copy_(value)
        weight = next((a for a in arguments if isinstance(a, Tensor) and a.requires_grad), None)
        return [
            _NoGradient.apply(result, weight) if isinstance(result, Tensor) else result
            for result in results
        ]

    def _compile(self, arguments: Sequence[Any]) -> tuple[CompiledModule, list[int]]:
        exported = export(_WithWrittenInputs(self._graph, ()), arguments)
        if written := _written_inputs(exported, arguments):
            exported = export(_WithWrittenInputs(self._graph, written), arguments)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the model writes to its input")
            return CompiledModule(exported, self._flags), written


def compile_graph(
    graph: fx.GraphModule, _examples: Sequence[Any], options: Mapping[str, object] | None = None
) -> Callable[..., Any]:
    flag_words(options or {})
    return _Specializations(graph, options or {}).__call__
