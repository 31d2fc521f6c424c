"""What Dynamo knows of a graph's arguments, and AOTAutograd's graphs no longer say."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn

_ROOT = re.compile(r"^[LG]\['(self|fn)'\]")
_CONTAINERS = {"L", "G", "_modules", "_parameters", "_buffers", "getattr"}


def plain_path(source: str) -> str:
    """`L['self']._modules['layers'][0].weight` is `layers.0.weight`."""
    return ".".join(w for w in re.findall(r"\w+", _ROOT.sub("", source)) if w not in _CONTAINERS)


def _position_of(description: Any) -> int | None:
    """Of Dynamo's argument, which may have been merged with others that overlap it."""
    while hasattr(description, "base_of"):
        description = description.base_of
    position: int | None = getattr(description, "idx", None)
    return position


class Origins:
    """By the names of AOTAutograd's placeholders, which forward and backward graphs share."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[Any]) -> None:
        self.weights: dict[str, str] = {}
        """The parameters, with their names in the model."""
        self.floats: set[str] = set()
        """Python's floats, which Dynamo passes as tensors."""
        self.written: set[int] = set()
        """The positions of Dynamo's arguments that the graph writes to."""
        self._weights: dict[int | None, str] = {}
        self._floats: set[int | None] = set()
        taken = {"", "random_state"}
        for position, node in enumerate(graph.graph.find_nodes(op="placeholder")):
            if isinstance(examples[position], nn.Parameter):
                source = getattr(node, "_dynamo_source", None)
                name = plain_path(source.name) if source else ""
                self._weights[position] = name = node.name if name in taken else name
                taken.add(name)
            elif getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False):
                self._floats.add(position)

    def read_forward(self, graph: fx.Graph) -> None:
        for node in graph.find_nodes(op="placeholder"):
            position = _position_of(node.meta.get("desc"))
            if position in self._weights:
                self.weights[node.name] = self._weights[position]
            elif position in self._floats:
                self.floats.add(node.name)
        writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        written = [node.args[0].meta.get("desc") for node in writes]
        # A write that autograd must see is a result, and is made outside the graph.
        results = graph.output_node().meta.get("desc", ())
        written += [getattr(result, "mutated_input", None) for result in results]
        self.written |= {each for each in map(_position_of, written) if each is not None}
