"""Divides a graph between the RDU, which computes, and the host, which only makes views.

A result that is a view must share memory with its base, as it does in eager mode. So the RDU gives
the bases, and the host takes the views of them.
"""

import collections
import operator
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, fx

from openrdu.memory import may_overlap_itself

aten = torch.ops.aten


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(source_of(node))
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def source_of(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def base_of(node: fx.Node) -> fx.Node:
    while is_view(node):
        node = source_of(node)
    return node


def _reached(starts: Iterable[fx.Node], passes: Callable[[fx.Node], bool]) -> set[fx.Node]:
    """These nodes, and the operands of each that `passes`."""
    pending = list(starts)
    found = set(pending)
    while pending:
        if passes(node := pending.pop()):
            pending += (fresh := set(node.all_input_nodes) - found)
            found |= fresh
    return found


def _python_arithmetic(graph: fx.Graph, floats: Collection[str]) -> set[fx.Node]:
    """What Dynamo has made of the arithmetic on Python's floats, which needs all their digits."""
    found = {node for node in graph.find_nodes(op="placeholder") if node.name in floats}
    for node in graph.nodes:
        value = node.meta["val"]
        operands = {
            each for each in node.all_input_nodes if each.target is not aten.scalar_tensor.default
        }
        if (
            isinstance(value, Tensor)
            and value.dim() == 0
            and operands
            and operands <= found
            and all(each.meta["val"].dtype == torch.float64 for each in operands)
        ):
            found |= {node, *node.all_input_nodes}
    return found


def _parts_of_bases(results: Collection[fx.Node], bases: Collection[fx.Node]) -> set[fx.Node]:
    """The results that are the host's only view of a larger base. The RDU gives just the view."""
    seen_by = collections.Counter(map(base_of, results))
    return {
        result
        for result in results
        if (base := base_of(result)) in bases
        and seen_by[base] == 1
        and result.meta["val"].numel() < base.meta["val"].numel()
        and not may_overlap_itself(result.meta["val"])
    }


@dataclass(frozen=True)
class Split:
    inputs: list[fx.Node]
    """What the host gives to the RDU."""
    computed: list[fx.Node]
    outputs: list[fx.Node]
    """What the RDU gives back."""
    before: list[fx.Node]
    after: list[fx.Node]
    """These two are the host's nodes, around the RDU's step."""


def split(graph: fx.Graph, floats: Collection[str]) -> Split:
    given = _python_arithmetic(graph, floats) | set(graph.find_nodes(op="placeholder"))
    # Only `set_` changes a tensor, and no element.
    rebindings = graph.find_nodes(op="call_function", target=aten.set_.source_Tensor)
    ends = [graph.output_node(), *rebindings]
    results = {node for end in ends for node in end.all_input_nodes}

    def on_host(node: fx.Node) -> bool:
        is_number = isinstance(node.meta["val"], torch.SymInt | torch.SymFloat | torch.SymBool)
        return node in given or node in ends or is_view(node) or is_number

    bases = {node for node in _reached(ends, on_host) if not on_host(node)}
    parts = _parts_of_bases(results, bases)
    hosted = _reached(ends, lambda node: on_host(node) and node not in parts)
    outputs = {node for node in hosted if node in parts or not on_host(node)}
    effects = [
        node
        for node in graph.nodes
        if node.op == "call_function" and node not in ends and node.is_impure(impure_random=False)
    ]
    on_device = _reached([*outputs, *effects], lambda node: node not in given)

    def in_order(nodes: set[fx.Node]) -> list[fx.Node]:
        return [node for node in graph.nodes if node in nodes]

    return Split(
        inputs=in_order(on_device & given),
        computed=in_order(on_device - given),
        outputs=in_order(outputs),
        before=in_order(given),
        after=in_order(hosted - outputs - given),
    )
