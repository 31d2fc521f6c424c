"""Leaves out of a backward pass the results that the loss does not use.

AOTAutograd gives those zeros as their gradients. A weight behind one would then get zeros and not
`None`, and so decay; an infinite derivative would make NaN; and the prediction would count it all.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch._aot_autograd.descriptors import ForwardTokenAOTOutput, TangentAOTInput
from torch.autograd.function import BackwardCFunction

aten = torch.ops.aten
_ABSENT = "openrdu_absent_gradients"


def noting_absent_gradients(call: Callable[..., Any]) -> Callable[..., Any]:
    """Has the autograd node of each call note which gradients did not come."""

    def noting(*arguments: Any) -> Any:
        first = torch._C._autograd._get_sequence_nr()
        results = call(*arguments)
        for tensor in itertools.chain(results, arguments):
            node = tensor.grad_fn if isinstance(tensor, Tensor) else None
            # A view, or a write to an argument, stands between a tensor and the call's own node.
            while node is not None and node.next_functions and node._sequence_nr() >= first:
                if isinstance(node, BackwardCFunction):
                    absent = node.metadata[_ABSENT] = []
                    node.register_prehook(lambda given, into=absent: _note(given, into))
                    return results
                node = node.next_functions[-1][0]
        return results

    return noting


def _note(gradients: Sequence[Tensor | None], absent: list[int]) -> None:
    absent[:] = [position for position, gradient in enumerate(gradients) if gradient is None]


def absent_gradients() -> tuple[int, ...]:
    """During a backward pass, the positions of the forward results that got no gradient."""
    node: Any = torch._C._current_autograd_node()
    return tuple(node.metadata.get(_ABSENT, ())) if node else ()


def gradient_names(forward: fx.Graph, backward: fx.Graph) -> dict[int, str]:
    """The backward graph's placeholder for the gradient of each result."""
    results = forward.output_node().meta.get("desc", ())
    results = [each for each in results if not isinstance(each, ForwardTokenAOTOutput)]
    return {
        results.index(role.output): node.name
        for node in backward.find_nodes(op="placeholder")
        if isinstance(role := node.meta.get("desc"), TangentAOTInput) and role.output in results
    }


def _supply_zeros(reader: fx.Node, lacking: set[fx.Node]) -> None:
    """A backward function that gets one gradient runs whole, with zeros for the others."""
    for operand in reader.all_input_nodes:
        if operand not in lacking:
            continue
        function = operand.meta.get("seq_nr")
        is_sum = reader.meta.get("is_gradient_acc") or operand.meta.get("is_gradient_acc")
        if operand.op != "placeholder" and function == reader.meta.get("seq_nr") and not is_sum:
            lacking.remove(operand)
            _supply_zeros(operand, lacking)
            continue
        like = operand.meta["val"]
        with reader.graph.inserting_before(reader):
            zeros = reader.graph.call_function(
                aten.zeros.default, (list(like.shape),), {"dtype": like.dtype}
            )
        zeros.meta = operand.meta
        reader.replace_input_with(operand, zeros)


def drop_absent(graph: fx.Graph, gradients: Collection[str], absent: Collection[str]) -> None:
    """What follows from absent gradients alone is absent too, as in autograd's engine."""
    present: set[fx.Node] = set()
    lacking: set[fx.Node] = set()
    for node in list(graph.nodes):
        operands = node.all_input_nodes
        if node.op == "placeholder":
            if node.name in gradients:
                (lacking if node.name in absent else present).add(node)
        elif node.op == "output":
            node.args = fx.map_arg(node.args, lambda each: None if each in lacking else each)
        elif not present.isdisjoint(operands):
            present.add(node)
            _supply_zeros(node, lacking)
        elif not lacking.isdisjoint(operands):
            lacking.add(node)
    for node in reversed(list(graph.nodes)):
        if node in lacking and node.op != "placeholder":
            graph.erase_node(node)
