"""What Dynamo knows of a graph's arguments, and AOTAutograd's graphs no longer say."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, SubclassGetAttrAOTInput
from torch._ops import OpOverload

from openrdu.program import RANDOM_STATE

_GRADIENT_OF = "openrdu_gradient_of"
_WEIGHT, _IS_FLOAT = "openrdu_weight", "openrdu_is_float"
_ROOT = re.compile(r"^[LG]\['(self|fn)'\]")
_CONTAINERS = {"L", "G", "_modules", "_parameters", "_buffers", "getattr"}


def _plain_path(source: str) -> str:
    """`L['self']._modules['layers'][0].weight` is `layers.0.weight`."""
    return ".".join(w for w in re.findall(r"\w+", _ROOT.sub("", source)) if w not in _CONTAINERS)


def name_gradients(joint: fx.Graph) -> None:
    """Overrides and reports know the parts of a gradient by the name of their forward operator."""
    names: dict[int, str] = {}
    for node in joint.nodes:
        if "seq_nr" not in node.meta or not isinstance(node.target, OpOverload):
            continue
        if node.meta.get("partitioner_tag") != "is_backward":
            names.setdefault(node.meta["seq_nr"], node.target.overloadpacket.__name__)
        elif "fwd_source_fn_stack" in node.meta and node.target.namespace == "aten":
            node.meta[_GRADIENT_OF] = names.get(node.meta["seq_nr"])


def place_of(node: fx.Node) -> dict[str, Any]:
    """The user's line and module, as a `.pt2` has them. A gradient's are its forward operator's."""
    place = {"stack_trace": node.meta.get("stack_trace")}
    if modules := node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack"):
        source, _ = next(reversed(modules.values()))
        place["nn_module_stack"] = {"module": (_plain_path(source), "")}
    if name := node.meta.get(_GRADIENT_OF):
        place["custom"] = {"gradient_of": name}
    return place


def layer_of(node: fx.Node) -> str | None:
    """The outermost module around a forward operator that has a number for a name."""
    paths = (_plain_path(source) for source, _ in node.meta.get("nn_module_stack", {}).values())
    return next((path for path in paths if path.rpartition(".")[2].isdigit()), None)


def _position_of(description: Any) -> int | None:
    """The position of Dynamo's argument, even if it was merged with others that overlap it."""
    while hasattr(description, "base_of"):
        description = description.base_of
    return description.idx if isinstance(description, PlainAOTInput) else None


def _within_subclass(description: Any) -> tuple[Any, str]:
    """A tensor subclass, such as a weight of torchao's, is passed as the tensors that it holds."""
    path = ""
    while isinstance(description, SubclassGetAttrAOTInput):
        description, path = description.base, f".{description.attr}{path}"
    return description, path


def mark_arguments(graph: fx.Graph, examples: Sequence[Any]) -> None:
    """Notes the weights and Python's floats on Dynamo's placeholders, while Dynamo knows them."""
    taken = {"", RANDOM_STATE}
    for node, example in zip(graph.find_nodes(op="placeholder"), examples, strict=True):
        argument = node.meta["grapharg"]
        node.meta[_IS_FLOAT] = argument.pass_arg_as_tensor
        if isinstance(example, nn.Parameter):
            name = _plain_path(argument.source.name)
            node.meta[_WEIGHT] = node.name if name in taken else name
            taken.add(name)


class Origins:
    """Facts about a graph's arguments, by placeholder name, which both passes' graphs share."""

    def __init__(self, marked: fx.Graph) -> None:
        self._marks = [node.meta for node in marked.find_nodes(op="placeholder")]
        self.weights: dict[str, str] = {}
        """The parameters, with their names in the model."""
        self.floats: set[str] = set()
        """Python's floats, which Dynamo passes as tensors."""
        self.written: set[int] = set()
        """The positions of Dynamo's arguments that the graph writes to."""
        self.gradients: dict[int, str] = {}
        """If several results have gradients, their placeholders, by the results' positions."""

    def read_forward(self, graph: fx.Graph) -> None:
        for node in graph.find_nodes(op="placeholder"):
            whole, part = _within_subclass(node.meta.get("desc"))
            position = _position_of(whole)
            marks = {} if position is None else self._marks[position]
            if _WEIGHT in marks:
                self.weights[node.name] = marks[_WEIGHT] + part
            elif marks.get(_IS_FLOAT):
                self.floats.add(node.name)
        writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        written = [node.args[0].meta.get("desc") for node in writes]
        # A write that autograd must see is a result, and is made outside the graph.
        results = graph.output_node().meta.get("desc", ())
        written += [getattr(result, "mutated_input", None) for result in results]
        self.written |= {each for each in map(_position_of, written) if each is not None}
