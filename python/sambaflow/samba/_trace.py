"""An app's model as a graph, and the record of it that a PEF keeps."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from openrdu import Error, tracing
from openrdu.program import format_type
from sambaflow.samba import directives
from sambaflow.samba._dropout import Dropout
from sambaflow.samba._mixed_types import MixedTypes
from sambaflow.samba._observing import Observer
from sambaflow.samba._source_lines import lead_to_app
from sambaflow.samba._values import has_data, meta_if_blank
from sambaflow.samba.nn.parameter import SambaParameter
from sambaflow.samba.sambatensor import plain

_MOST_DIFFERENCES_LISTED = 6


@contextlib.contextmanager
def _plain_parameters(model: nn.Module) -> Iterator[None]:
    """The exporter takes a subclass for a tensor that behaves differently, and pickles it."""
    converted = {p: type(p) for p in model.parameters() if isinstance(p, SambaParameter)}
    for parameter in converted:
        parameter.__class__ = nn.Parameter  # type: ignore[assignment]
    try:
        yield
    finally:
        for parameter, kind in converted.items():
            parameter.__class__ = kind


@contextlib.contextmanager
def _noting_attributes(names: set[str]) -> Iterator[None]:
    """Collects the names that are read from any module."""

    def read(module: nn.Module, name: str) -> Any:
        names.add(name)
        return object.__getattribute__(module, name)

    with mock.patch.object(nn.Module, "__getattribute__", read):
        yield


def _refill(original: Any, copy: Any) -> Any:
    """Gives a dict or list the items of its copy, and returns what should stand for both."""
    if original is copy or type(original) is not type(copy):
        return copy
    if isinstance(original, dict):
        items = {key: _refill(original.get(key), value) for key, value in copy.items()}
        original.clear()
        original.update(items)
    elif isinstance(original, list):
        original[:] = [*map(_refill, original, copy), *copy[len(original) :]]
    else:
        return copy
    return original


@contextlib.contextmanager
def _keeping_containers(model: nn.Module) -> Iterator[None]:
    """The exporter leaves copies of the model's dicts and lists, but the app may hold them too."""
    held = [
        (vars(module), name, value)
        for module in model.modules()
        for name, value in vars(module).items()
        if type(value) in (dict, list)
    ]
    try:
        yield
    finally:
        for attributes, name, value in held:
            attributes[name] = _refill(value, attributes.get(name, value))


def _example(tensor: Tensor) -> Tensor:
    """Apps give positions and labels as int16, which PyTorch's operators refuse."""
    tensor = meta_if_blank(tensor)
    return plain(tensor).long() if tensor.dtype == torch.int16 else tensor


def operator_name(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _is_dropout(node: fx.Node) -> bool:
    return node.op == "call_function" and operator_name(node).rstrip("_").endswith("dropout")


def _keeps_values(node: fx.Node) -> bool:
    """Whether a trace has `contiguous` depends on strides, which attention's dropout changes."""
    return _is_dropout(node) or node.target is torch.ops.aten.contiguous.default


def _named_arguments(node: fx.Node) -> dict[str, Any]:
    """A node's arguments by name, with all defaults, since the exporter writes out only some."""
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        return {str(position): value for position, value in enumerate(node.args)} | node.kwargs
    defaults = {argument.name: argument.default_value for argument in schema.arguments}
    return defaults | dict(zip(defaults, node.args, strict=False)) | node.kwargs


def _place_of(node: fx.Node) -> str:
    stack = list(node.meta.get("nn_module_stack", {}).values())
    return f" in {stack[-1][0]}" if stack and stack[-1][0] else ""


def _rate_argument(node: fx.Node) -> str | None:
    """The argument that holds the operator's rate of dropout, if it has one."""
    names = ("p",) if _is_dropout(node) else ("dropout_p", "dropout")
    return next(filter(_named_arguments(node).__contains__, names), None)


class Trace:
    """`inputs` is one tensor, a sequence that may have holes, or a dict of keyword arguments.

    For `training`, it includes the model's custom backward functions and gradient hooks.
    """

    def __init__(self, model: nn.Module, inputs: Any, training: bool = False) -> None:
        if not isinstance(model, nn.Module):
            raise Error(f"expected a torch.nn.Module, but got a {type(model).__name__}")
        call = tracing.as_call(inputs)
        self.model = model
        self._given = inputs
        self._training = training
        self.inputs = tracing.tensors_in(call)
        self.input_names: list[str | None] = [getattr(x, "sn_name", None) for x in self.inputs]
        for name in filter(None, self.input_names):
            if self.input_names.count(name) > 1:
                raise Error(f"two inputs have the name {name!r}; give each its own")
        self.attributes_read: set[str] = set()
        self.differentiable_outputs: list[int] = []
        self.named_outputs: dict[str, int] = {}
        """The position among the outputs of each tensor that the model gave an `sn_name`."""
        self._output_count = 0
        self._is_in_training_mode = model.training
        self._observer = Observer(model)
        args, kwargs = pytree.tree_map_only(Tensor, _example, call)
        with (
            _plain_parameters(model),
            tracing.replacing_tensors(model, meta_if_blank),
            _keeping_containers(model),
            directives.recording(model),
            _noting_attributes(self.attributes_read),
            model.register_forward_hook(self._note_outputs),
            MixedTypes(),
            self._observer.watching(model),
        ):
            self.exported = tracing.export(model, args, kwargs, training=training)

        lead_to_app(self.exported, model)
        signature = self.exported.graph_signature
        nodes = {node.name: node for node in self.exported.graph.nodes}
        described = tracing.tensors_in([node.meta.get("val") for node in nodes.values()])
        self._observer.settle_leftovers(set(map(id, described)))
        self.auxiliary = self._observer.auxiliary
        self._make_buffers_of_auxiliary()
        self.input_nodes = [
            nodes[name]
            for name in signature.user_inputs
            if name in nodes and isinstance(nodes[name].meta.get("val"), Tensor)
        ]
        self.output_nodes = [
            nodes[spec.arg.name]
            for spec in signature.output_specs
            if spec.kind == OutputKind.USER_OUTPUT and isinstance(spec.arg, TensorArgument)
        ][: self._output_count]

    def again(self, tensors: Sequence[Tensor] | None = None) -> "Trace":
        """A trace of the model as it is now, on `tensors` or else on the same inputs."""
        given = iter(self.inputs if tensors is None else tensors)
        inputs = pytree.tree_map_only(Tensor, lambda _: next(given), self._given)
        return Trace(self.model, inputs, self._training)

    def _note_outputs(self, _model: nn.Module, _inputs: object, outputs: object) -> object:
        """Named tensors must reach memory to be read, so they follow the model's own outputs."""
        tensors = tracing.tensors_in(outputs)
        self.differentiable_outputs = [i for i, x in enumerate(tensors) if x.requires_grad]
        self._output_count = len(tensors)
        positions = {id(tensor): position for position, tensor in enumerate(tensors)}
        more: dict[str, Tensor] = {}
        for name, tensor in self._observer.named_results().items():
            self.named_outputs[name] = positions.get(id(tensor), len(tensors) + len(more))
            if id(tensor) not in positions:
                more[name] = tensor.detach()
        return {"output": outputs, "named": more} if more else outputs

    def _make_buffers_of_auxiliary(self) -> None:
        """Unlike constants, buffers have their names in the PEF, and graphs share them."""
        names = {value.data_ptr(): name for name, value in self.auxiliary.items()}
        constants = self.exported.constants
        for spec in self.exported.graph_signature.input_specs:
            value = constants.get(spec.target or "")
            if isinstance(value, Tensor) and (name := names.get(value.data_ptr())):
                constants[name] = constants.pop(spec.target or "")
                spec.kind, spec.target, spec.persistent = InputKind.BUFFER, name, False

    def weights(self) -> dict[str, Tensor]:
        """The model's own parameters, buffers and constant tensors, under all their names."""
        return self.constants() | weights_of(self.model)

    def constants(self) -> dict[str, Tensor]:
        return {n: c for n, c in self.exported.constants.items() if isinstance(c, Tensor)}

    def names_for_compiler(self, parameters: Sequence[str]) -> list[str]:
        """Of parameters without values, the compiler knows only those that the graph reads."""
        weights = self.weights()
        read = {weights[name] for name, node in self._parameter_nodes().items() if node.users}
        return [name for name in parameters if weights[name] in read or has_data(weights[name])]

    def _parameter_nodes(self) -> dict[str, fx.Node]:
        names = self.exported.graph_signature.inputs_to_parameters
        return {names[node.name]: node for node in self.exported.graph.nodes if node.name in names}

    def _read_first_names(self) -> None:
        """Without values the compiler sees no tie, and knows a weight by the name that is read."""
        weights = self.weights()
        first: dict[Tensor, fx.Node] = {}
        for name, node in self._parameter_nodes().items():
            if first.setdefault(weights[name], node) is not node and not has_data(weights[name]):
                node.replace_all_uses_with(first[weights[name]])

    def compile(self, *arguments: Any, **options: Any) -> Path:
        self._read_first_names()
        with _plain_parameters(self.model):
            return tracing.compile_exported(self.exported, *arguments, **options)

    def apply_directives(self) -> list[str]:
        return directives.apply(self.exported)

    def turn_dropout_off(self) -> None:
        for node in filter(_rate_argument, tracing.calls_in(self.exported.graph_module)):
            names = list(_named_arguments(node))
            name, value = ("train", False) if "train" in names else ("dropout_p", 0.0)
            if name in node.kwargs:
                node.update_kwarg(name, value)
            elif name in names[: len(node.args)]:
                node.update_arg(names.index(name), value)

    def dropouts(self) -> dict[str, Dropout]:
        """The dropouts that are switched on, by their place among the signature's operators."""
        found: dict[str, Dropout] = {}
        operators, since = 0, 0
        for node in tracing.calls_in(self.exported.graph_module):
            if key := _rate_argument(node):
                name, arguments = operator_name(node), _named_arguments(node)
                since += 1
                # Attention has no switch: models give it the rate 0 in evaluation.
                is_on = arguments.get("train", arguments[key] or self._is_in_training_mode)
                if is_on and isinstance(rate := arguments[key], int | float):
                    found[f"{operators}.{since}.{name}"] = Dropout(name + _place_of(node), rate)
            if not _keeps_values(node):
                operators, since = operators + 1, 0
        return found

    def draws_besides_dropout(self) -> bool:
        return any(
            torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            and ("alpha" in operator_name(node) or not _rate_argument(node))
            and _named_arguments(node).get("train", True)
            for node in tracing.calls_in(self.exported.graph_module)
        )

    def signature(self) -> dict[str, Any]:
        """What a later trace must repeat. Rates of dropout are left out, as hyperparameters."""
        tensors = {
            f"input {repr(name) if name else position}": node.meta["val"]
            for position, (name, node) in enumerate(
                zip(self.input_names, self.input_nodes, strict=True)
            )
        }
        tensors |= {f"weight {name!r}": value for name, value in self.weights().items()}
        return {
            "tensors": {name: format_type(x.dtype, x.shape) for name, x in tensors.items()},
            "operators": list(self._operators(self.exported.graph_module)),
        }

    def differences(self, compiled: dict[str, Any]) -> list[str]:
        if "graphs" in compiled:
            return ["the PEF has several graphs; load it with session.init_multigraph_runtime"]
        return find_differences(self.signature(), compiled)

    def _operators(self, module: fx.GraphModule) -> Iterator[list[str]]:
        """For each operator, its description and a digest of its arguments."""
        numbers: dict[fx.Node, int] = {}
        serial = itertools.count()
        for node in module.graph.nodes:
            if _keeps_values(node):
                numbers[node] = numbers[node.all_input_nodes[0]]
                continue
            numbers[node] = next(serial)
            if node.op == "get_attr":
                yield from self._operators(getattr(module, node.target))
            elif node.op != "placeholder":
                arguments = _named_arguments(node)
                for ignored in ("dropout_p", "device"):
                    arguments.pop(ignored, None)
                # It only stops a gradient, and apps learn it from a tokenizer that `compile` lacks.
                if "padding_idx" in arguments and not self._training:
                    arguments["padding_idx"] = -1
                text = repr(fx.node.map_arg(list(arguments.values()), lambda n: f"%{numbers[n]}"))
                digest = hashlib.sha256(text.encode()).hexdigest()[:8]
                yield [operator_name(node) + _place_of(node), digest]


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = dict(model.named_parameters(remove_duplicate=False))
    return weights | dict(model.named_buffers(remove_duplicate=False))


def find_differences(traced: dict[str, Any], compiled: dict[str, Any]) -> list[str]:
    """How two signatures differ. Operators are compared only once the tensors agree."""
    here, there = traced["tensors"], compiled["tensors"]
    differences = [
        f"{name} is {here.get(name, 'absent')} here, but {there.get(name, 'absent')} in the PEF"
        for name in here | there
        if here.get(name) != there.get(name)
    ]
    if len(differences) > _MOST_DIFFERENCES_LISTED:
        more = len(differences) - _MOST_DIFFERENCES_LISTED
        return [*differences[:_MOST_DIFFERENCES_LISTED], f"and {more} more tensors differ"]
    if differences:
        return differences
    pairs = itertools.zip_longest(traced["operators"], compiled["operators"], fillvalue=["absent"])
    for number, (ours, theirs) in enumerate(pairs, 1):
        if ours[0] != theirs[0]:
            return [f"operator {number} is {ours[0]} here, but {theirs[0]} in the PEF"]
        if ours != theirs:
            return [f"operator {number}, {ours[0]}, has other operands or options in the PEF"]
    return []
