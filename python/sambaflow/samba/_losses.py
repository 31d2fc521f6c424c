"""Which of a model's outputs are differentiated."""

import operator
import re
from collections.abc import Collection
from dataclasses import dataclass

from torch import fx

from openrdu import Error
from sambaflow.samba._trace import Trace, operator_name

_LOSS_OPERATOR = re.compile(r"loss|cross_entropy|kl_div")
_VIEWS = ("broadcast_tensors", "contiguous", "flatten", "reshape", "squeeze", "to", "view")


@dataclass(frozen=True)
class Losses:
    """The outputs that may be losses."""

    positions: list[int]
    may_be_metrics: bool = False
    """Some may be metrics, or parts of another, so that their sum is not what the app means."""
    are_on_host: bool = False
    """None looks like a loss, so that the host may seed them."""

    def check(self, seeded: Collection[int]) -> None:
        """`seeded` are the outputs whose `sn_grad` the app has assigned."""
        unseeded = set(self.positions).difference(seeded)
        if unseeded and (self.may_be_metrics or (self.are_on_host and seeded)):
            raise Error(
                f"the loss is ambiguous: gradients could start from any of the outputs "
                f"{self.positions}; name the losses in trace_graph's loss_indices, or detach() the "
                "other outputs and compile again"
            )


def _before_views(node: fx.Node) -> fx.Node:
    while True:
        if node.target is operator.getitem and operator_name(node.all_input_nodes[0]) in _VIEWS:
            node = node.all_input_nodes[0]
        if operator_name(node) not in _VIEWS or node.op != "call_function":
            return node
        node = node.all_input_nodes[0]


def _judged_by_loss_operators(graph: fx.Graph) -> dict[fx.Node, frozenset[fx.Node]]:
    """For each node, the predictions that loss operators have judged on the way to it."""
    judged: dict[fx.Node, frozenset[fx.Node]] = {}
    for node in graph.nodes:
        operands = node.all_input_nodes
        is_loss = node.op == "call_function" and _LOSS_OPERATOR.search(operator_name(node))
        own = frozenset([_before_views(operands[0])] if is_loss and operands else ())
        judged[node] = own.union(*(judged[operand] for operand in operands))
    return judged


def find_losses(trace: Trace) -> Losses:
    """The outputs that come from a loss operator, and the scalars; or else all floats.

    Outputs without a gradient do not count.
    """
    outputs = dict(enumerate(trace.output_nodes))
    floats = {i: node for i, node in outputs.items() if node.meta["val"].is_floating_point()}
    floats = {i: floats[i] for i in trace.differentiable_outputs if i in floats} or floats
    judged = _judged_by_loss_operators(trace.exported.graph)
    losses = {i: judged[n] for i, n in floats.items() if judged[n] or n.meta["val"].dim() == 0}
    if not losses:
        return Losses(list(floats), are_on_host=True)
    # Loss operators on different predictions are those of a model with several heads.
    predictions = [prediction for each in losses.values() for prediction in each]
    are_heads = all(losses.values()) and len(predictions) == len(set(predictions))
    return Losses(list(losses), may_be_metrics=len(losses) > 1 and not are_heads)
